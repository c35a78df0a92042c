# Sourced by the scripts beside it, which run in the checkout's root and take a scratch folder.
# PYTHON is an interpreter that has tensorzip installed with its `dev` extra.
set -euo pipefail
mkdir -p "$1"
scratch=$(realpath "$1")
python=${PYTHON:-python3}

# Builds the sdist, then a wheel from it with the given VARIABLE=VALUE settings, and unpacks that
# in $scratch/site. Sources that are unchanged keep their dates, and are not compiled again.
build_wheel() {
    local tools=$scratch/tools/bin/python
    [ -e "$tools" ] || "$python" -m venv --without-pip "$scratch/tools"
    "$python" -m pip --python "$tools" install --quiet --no-compile build setuptools Cython
    rm -rf "$scratch"/{dist,sdist,site}
    logged "$scratch/sdist.log" "$tools" -m build --no-isolation --sdist --outdir "$scratch/dist"
    mkdir "$scratch/sdist"
    tar -xf "$scratch"/dist/*.tar.gz -C "$scratch/sdist" --strip-components 1
    rsync --recursive --checksum --delete --exclude /build --exclude '*.c' \
        "$scratch/sdist/" "$scratch/source"
    # setuptools would pack modules that have since been removed.
    find "$scratch/source" -path "$scratch/source/build/lib.*" -type f ! -name '*.so' -delete
    logged "$scratch/wheel.log" env "$@" \
        "$tools" -m build --no-isolation --wheel --outdir "$scratch/dist" "$scratch/source"
    "$tools" -m zipfile --extract "$scratch"/dist/*.whl "$scratch/site"
}

# Runs a command with its output in a file, whose end is shown if the command fails.
logged() {
    "${@:2}" > "$1" 2>&1 || { tail -n 40 "$1"; return 1; }
}

fail() {
    echo "$1" >&2
    exit 1
}
