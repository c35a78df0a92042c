"""Files that hold several variables."""

import h5py
import numpy as np
import pytest
from cli.files import volume

import tensorzip

LARGE, SMALL = volume((12, 20, 28)), volume((8, 10, 16), seed=1)


@pytest.fixture
def archive(run):
    with h5py.File("model.h5", "w") as file:
        file["air/wind"], file["ocean/temp"] = LARGE, SMALL
    run("encode model.h5 --lossless")
    return "model.tzp"


@pytest.mark.parametrize(
    ("flags", "options", "expected"),
    [
        ("--region 2:6,:,4:9", {"region": np.s_[2:6, :, 4:9]}, SMALL[2:6, :, 4:9]),
        ("--downsample 2", {"downsample": 2}, SMALL.reshape(4, 2, 5, 2, 8, 2).mean((1, 3, 5))),
    ],
)
def test_a_region_cuts_the_variable_that_is_named(run, archive, flags, options, expected):
    run(f"decode {archive} --variable ocean/temp {flags} -o part.npy")
    np.testing.assert_allclose(np.load("part.npy"), expected, rtol=1e-6)
    found = tensorzip.decompress(archive, variable="ocean/temp", **options)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_variable_is_found_without_its_group(run, archive):
    run(f"decode {archive} --variable temp -o temp.npy")
    np.testing.assert_array_equal(np.load("temp.npy"), SMALL)
    np.testing.assert_array_equal(tensorzip.open(archive, variable="temp")[...], SMALL)
    assert "air/wind, ocean/temp" in run(f"decode {archive} --variable salt", status=2).stderr
