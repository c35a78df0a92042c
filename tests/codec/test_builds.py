"""Each build of the kernels that this CPU can run keeps the promises of the others' files."""

import itertools
import json
import os
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import pytest
from encoder.cases import Case, errors_of
from encoder.clips import codings

from tensorzip.codec import kernels

FOLDER = Path(kernels.__file__).parent
FOUND = np.show_config("dicts")["SIMD Extensions"].get("found", [])
"""The CPU's features that NumPy can be told to ignore, from the oldest to the newest."""

WRITE = """
import json, pathlib, sys, numpy, tensorzip
from tensorzip.codec.kernels import ans, diagonals, errors, lanes, passes
folder, build = pathlib.Path(sys.argv[1]), sys.argv[2]
for number, options in enumerate(json.loads((folder / "options.json").read_text())):
    data = tensorzip.compress(numpy.load(folder / f"{number}.npy"), threads=1, **options)
    (folder / f"{number}.{build}.tzp").write_bytes(data)
print(json.dumps([module.__file__ for module in (ans, diagonals, errors, lanes, passes)]))
"""
READ = """
import pathlib, sys, numpy, tensorzip
for path in pathlib.Path(sys.argv[1]).glob("*.tzp"):
    numpy.save(path.with_suffix(f".{sys.argv[2]}.npy"), tensorzip.decompress(path, threads=1))
"""


def ignored_features():
    """For each build that can run here, the features without which it is the widest."""
    builds, ignored = {}, []
    for build, names in reversed(kernels.WIDE_BUILDS.items()):
        if places := [FOUND.index(name) for name in names if name in FOUND]:
            builds[build], ignored = ignored, FOUND[min(places) :]
    return builds | {"kernels": ignored}


BUILDS = ignored_features()
pytestmark = pytest.mark.skipif(len(BUILDS) < 2, reason="this CPU has no wider vectors to ignore")


def run(script, folder, build):
    ignored = " ".join([*BUILDS[build], os.environ.get("NPY_DISABLE_CPU_FEATURES", "")]).strip()
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": ignored}
    return subprocess.check_output([sys.executable, "-c", script, folder, build], env=environment)


def cases():
    shapes = itertools.cycle([(18, 33, 40), (90, 130), (17, 5, 18, 20), (40, 50, 3)])
    for seed, (dtype, scale) in enumerate([("u1", 0), ("i2", 1), ("u4", 4), ("f4", 3), ("f8", 1)]):
        array, _ = Case(next(shapes), dtype, scale=scale, holes="nan", seed=seed).build()
        span = errors_of(array, array).range
        for target in {"psnr": 45}, {"psnr": 100}, {"max_error": span / 100}:
            yield array, {"effort": "fastest", **target}
        yield array, {"effort": "fastest", "max_error": span / 3000}
        yield array, {"effort": "fast", "max_error": span / 100}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A folder with every build's files, and the kernels that each run loaded."""
    folder = tmp_path_factory.mktemp("builds")
    for number, (array, _) in enumerate(cases()):
        np.save(folder / f"{number}.npy", array)
    (folder / "options.json").write_text(json.dumps([options for _, options in cases()]))
    return folder, {build: json.loads(run(WRITE, folder, build)) for build in BUILDS}


@pytest.mark.parametrize("build", BUILDS)
def test_a_cpu_gets_the_widest_build_of_each_kernel_that_it_can_run(build, written):
    order = [*reversed(kernels.WIDE_BUILDS), "kernels"]
    allowed = [
        FOLDER / name if name != "kernels" else FOLDER for name in order[order.index(build) :]
    ]
    loaded = list(map(Path, written[1][build]))
    for path in loaded:
        assert path.name.endswith(tuple(EXTENSION_SUFFIXES))
        assert path.parent == next(each for each in allowed if (each / path.name).exists())
    assert allowed[0] in {path.parent for path in loaded}, "the compiler left this build out"


def test_every_build_decodes_every_builds_files(written):
    folder, grids = written[0], 0
    for build in BUILDS:
        run(READ, folder, build)
    for (number, (array, options)), writer in itertools.product(enumerate(cases()), BUILDS):
        decoded = [np.load(folder / f"{number}.{writer}.{reader}.npy") for reader in BUILDS]
        for errors in (errors_of(array, each) for each in decoded):
            assert errors.psnr >= options.get("psnr", 0)
            assert errors.largest <= options.get("max_error", np.inf)
        (coding,) = codings((folder / f"{number}.{writer}.tzp").read_bytes())
        grids += coding.method == 7
        share = 2.0**-44 if coding.header and coding.header.double else 2.0**-18
        is_data = np.isfinite(array)
        largest = float(np.abs(array[is_data].astype(float)).max())
        rounding = 5 * np.finfo(array.dtype).eps * largest if array.dtype.kind == "f" else 1
        spread = np.ptp(np.array(decoded)[:, is_data].astype(float), axis=0)
        assert spread.max() <= share * errors.range + rounding
    assert grids >= 12 * len(BUILDS)
