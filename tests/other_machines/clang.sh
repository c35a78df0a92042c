#!/bin/bash
# Usage: tests/other_machines/clang.sh SCRATCH
# Builds a wheel with clang on x86-64, and tests each of its builds that this CPU can run.
# On Debian: apt install clang rsync. CLANG names another version, such as clang-19.
source "$(dirname "$0")/wheel.sh"
clang=${CLANG:-clang}

build_wheel CC="$clang" LDSHARED="$clang -shared"
if grep -E '^(clang.*: (warning|error):|warning: .*\[-W)' "$scratch/wheel.log"; then
    fail "clang complained of its flags in $scratch/wheel.log"
fi
if find "$scratch/site" "$scratch/sdist" -name '*.c' | grep .; then fail "C files were packed"; fi
for build in x86_v3 x86_v4; do
    ls "$scratch/site/tensorzip/codec/kernels/$build"/*.so > /dev/null
done

# The safe path leaves out the checkout's own package, in the tests' subprocesses too.
export PYTHONPATH=$scratch/site PYTHONSAFEPATH=1
"$python" -m pytest -q tests/golden tests/codec tests/test_promises.py
for disabled in X86_V4 X86_V3; do
    export NPY_DISABLE_CPU_FEATURES="${NPY_DISABLE_CPU_FEATURES:-} $disabled"
    "$python" -c 'from tensorzip.codec.kernels import lanes; print(lanes.__file__)'
    "$python" -m pytest -q tests/golden/test_golden.py -k tensorzip_results
done
