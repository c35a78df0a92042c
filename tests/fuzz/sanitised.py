"""Copies the package to FOLDER, compiles its kernels there with sanitisers, and fuzzes that copy.

    python tests/fuzz/sanitised.py FOLDER [arguments of campaign.py]

It needs Linux and GCC. With `--grid`, only the kernels of the grid method get the sanitisers.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNELS = Path("tensorzip/codec/kernels")
ENCODER_ONLY = {"fibres", "fit", "learn", "matching", "motion_search", "search", "sizes"}
"""These only make the seeds, so their ordinary builds serve."""
GRID = {"ans", "diagonals", "grid_coding", "lanes", "memory", "passes", "pool", "scratch"}
PLAIN_PYTHON = {"__init__", "building", "gemm"}
# "bounds" sees overruns from one field of a struct into the next, which "address" cannot.
FLAGS = [
    *("-shared", "-fPIC", "-w", "-O1", "-g1", "-fno-sanitize-recover=all"),
    "-DVECTOR_BYTES=64",  # The kernels then take their own products, which are instrumented.
    "-fsanitize=address,bounds,signed-integer-overflow,integer-divide-by-zero",
    f"-I{sysconfig.get_paths()['include']}",
]
PATCHES = {
    # A reused or aligned buffer is larger than was asked for, which would hide an overrun.
    KERNELS / "scratch.py": {
        '_spare.__dict__.pop("buffers", None) or ': "",
        "itemsize + CACHE_LINE": "itemsize",
        "% CACHE_LINE": "% 1",
    },
    KERNELS / "pool.py": {
        "capacity + CACHE_LINE": "capacity",
        "// CACHE_LINE * CACHE_LINE": "",
        "1 << 16": "1 << 40",
        "cast(SetHandler, _numpy[SET_HANDLER])(handler)": "handler",
    },
    # BLAS is not instrumented, so its operands go through the sanitiser's memcpy first.
    KERNELS / "linear.py": {
        "    _gemm[cython.floating is cython.double](\n": (
            "    memcpy(left, left, m * k * cython.sizeof(one))\n"
            "    memcpy(right, right, k * n * cython.sizeof(one))\n"
            "    memcpy(out, out, m * n * cython.sizeof(one))\n"
            "    _gemm[cython.floating is cython.double](\n"
        )
    },
}
OPTIONS = {
    "detect_leaks": 0,
    "max_allocation_size_mb": 2048,
    "malloc_context_size": 0,
    "quarantine_size_mb": 16,
    "redzone": 32,
}


def copy_sources(folder):
    """Files that have not changed keep their times, so that they are not compiled again."""
    for source in (ROOT / "tensorzip").rglob("*"):
        if source.suffix not in (".py", ".pxd", ".txt"):
            continue
        text, target = source.read_text("utf-8"), folder / source.relative_to(ROOT)
        for old, new in PATCHES.get(source.relative_to(ROOT), {}).items():
            assert text.count(old) == 1, f"{source.name} has changed: update PATCHES"
            text = text.replace(old, new)
        if not target.exists() or target.read_text("utf-8") != text:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text, "utf-8")


def compile_kernels(folder, only_grid):
    """An ordinary build is linked to. The copy has no builds for wider vectors to prefer."""
    declarations = list((folder / KERNELS).glob("*.pxd"))
    for source in sorted((folder / KERNELS).glob("*.py")):
        module = source.with_suffix(sysconfig.get_config_var("EXT_SUFFIX"))
        changed = max(path.stat().st_mtime for path in (source, *declarations))
        is_built = module.exists() and not module.is_symlink() and module.stat().st_mtime > changed
        if is_built or source.stem in PLAIN_PYTHON:
            continue
        module.unlink(missing_ok=True)
        if source.stem in ENCODER_ONLY or (only_grid and source.stem not in GRID):
            module.symlink_to(ROOT / KERNELS / module.name)
            continue
        print("compiling", source.stem, flush=True)
        cython = [sys.executable, "-m", "cython", "-3", "-I", folder, source]
        done = subprocess.run(cython, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        kept_calls = ["-fno-builtin-memcpy"] if KERNELS / source.name in PATCHES else []
        subprocess.run(
            ["gcc", *FLAGS, *kept_calls, source.with_suffix(".c"), "-o", module], check=True
        )


def main(folder, *arguments):
    folder = Path(folder).resolve()
    assert folder != ROOT, "the copy needs a folder of its own"
    copy_sources(folder)
    compile_kernels(folder, "--grid" in arguments)
    runtimes = (
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    environment = os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": ":".join(f"{name}={value}" for name, value in OPTIONS.items()),
        "PYTHONMALLOC": "malloc",  # Small bytes objects get red zones too.
        "PYTHONPATH": f"{folder}{os.pathsep}{ROOT / 'tests'}",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-P", "-m", "fuzz.campaign", str(folder), *arguments]
    os.execve(sys.executable, command, environment)


if __name__ == "__main__":
    main(*sys.argv[1:])
