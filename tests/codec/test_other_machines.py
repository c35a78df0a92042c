"""A decoder whose BLAS rounds differently keeps the guarantees."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from encoder.cases import EFFORTS, Case, compress, errors_of
from encoder.clips import codings, panning

DECODE = """
import pathlib, sys, numpy, tensorzip
for path in pathlib.Path(sys.argv[1]).glob("*.tzp"):
    numpy.save(path.with_suffix(".npy"), tensorzip.decompress(path, threads=3))
"""


@pytest.fixture(scope="module")
def files():
    """Arrays, their targets and their bytes."""
    found = []
    for seed, (dtype, scale) in enumerate(
        [("u1", 0), ("i2", 1), ("u4", 4), ("f2", 0), ("f4", 3), ("f8", 1)]
    ):
        shape = [(30, 40, 50), (200, 250), (12, 14, 16, 18)][seed % 3]
        array, _ = Case(shape, dtype, scale=scale, holes="nan", seed=seed).build()
        span = errors_of(array, array).range
        for target in (
            {"psnr": 45},
            {"psnr": 110},
            {"max_error": span / 100},
            {"max_error": span / 3000},
            {"max_error": span / 1e6},
            {"max_error": span / 200, "ranks": 5},
            {"lossless": True},
        ):
            effort = EFFORTS[len(found) % len(EFFORTS)]
            found.append((array, target, compress(array, effort=effort, **target)))
    for array, bound in (panning((33, 48, 64)), 0.02), (6e4 * panning((17, 48, 64)), 300):
        array = array.astype("f4" if bound < 1 else "u2")
        found.append((array, {"max_error": bound}, compress(array, max_error=bound)))
        assert codings(found[-1][2])[0].levels
    return found


@pytest.mark.parametrize("kernel", ["Nehalem", "Sandybridge"])
def test_the_guarantees_hold_with_another_kernel_and_thread_count(kernel, files, tmp_path):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    if platform.machine() in ("x86_64", "AMD64"):
        environment["OPENBLAS_CORETYPE"] = kernel
    for number, (_, _, data) in enumerate(files):
        (tmp_path / f"{number}.tzp").write_bytes(data)
    subprocess.run([sys.executable, "-c", DECODE, tmp_path], env=environment, check=True)
    for number, (array, target, _) in enumerate(files):
        errors = errors_of(array, np.load(tmp_path / f"{number}.npy"))
        assert errors.psnr >= target.get("psnr", 0)
        assert errors.largest <= target.get("max_error", 0 if "lossless" in target else np.inf)
