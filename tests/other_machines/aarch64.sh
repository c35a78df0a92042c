#!/bin/bash
# Usage: tests/other_machines/aarch64.sh SCRATCH
# Cross-compiles the kernels, decodes the golden files under qemu, and trades files with this machine.
# On Debian: apt install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user rsync.
# It needs no root, and installs nothing outside SCRATCH.
source "$(dirname "$0")/wheel.sh"
root=$scratch/root

unpack_debians_python() {
    mkdir -p "$scratch"/apt/{lists/partial,archives/partial} "$root.partial"
    touch "$scratch/apt/status"
    local apt=(
        apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$scratch/apt" -o Dir::State::status="$scratch/apt/status"
        -o Dir::Cache="$scratch/apt" -o APT::Sandbox::User="$(id -un)"
    )
    "${apt[@]}" update
    "${apt[@]}" install --yes --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$scratch"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root.partial"; done
    mv "$root.partial" "$root"
}

arm_python() {
    PYTHONPATH=$scratch/site:$scratch/libraries:tests \
        qemu-aarch64 -L "$root" "$root/usr/bin/python3" -P "$@"
}

[ -d "$root" ] || unpack_debians_python
version=$(arm_python -c 'import sysconfig; print(sysconfig.get_python_version())')

# The build reads the compiler and its flags from the settings of the Arm Python.
settings=_sysconfigdata__aarch64-linux-gnu
mkdir -p "$scratch/settings"
cp "$root/usr/lib/python$version/$settings.py" "$scratch/settings"
build_wheel PYTHONPATH="$scratch/settings" _PYTHON_SYSCONFIGDATA_NAME=$settings \
    _PYTHON_HOST_PLATFORM=linux-aarch64 \
    CPPFLAGS="-I$root/usr/include/python$version -idirafter $root/usr/include"

if [ ! "$scratch/libraries" -nt "$scratch/source/pyproject.toml" ]; then
    rm -rf "$scratch/libraries"
    sed -n '/^dependencies/,/^]/p' pyproject.toml | grep -oE '[^"]+>=[^"]+' > "$scratch/libraries.txt"
    "$python" -m pip install --quiet --target "$scratch/libraries" --only-binary :all: --no-compile \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        --python-version "$version" --requirement "$scratch/libraries.txt" pytest hypothesis
fi

# `verify` would start an Arm ffmpeg, which qemu does not follow, and needs the formats' extras.
arm_python -m pytest -q tests/golden/test_golden.py -k 'not teaching_results and not verifies'
rm -rf "$scratch/files"
PYTHONPATH=.:tests "$python" tests/other_machines/trade.py encode "$scratch/files/native"
arm_python tests/other_machines/trade.py encode "$scratch/files/aarch64"
PYTHONPATH=.:tests "$python" tests/other_machines/trade.py check "$scratch"/files/*
arm_python tests/other_machines/trade.py check "$scratch"/files/*
