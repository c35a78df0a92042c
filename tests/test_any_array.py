"""Arrays of fewer than two axes or more than five, which the kernels see folded."""

import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from formats.test_arrays_come_back import run
from golden.files import FOLDER

import tensorzip

SHAPES = [(1,), (5000,), (3, 2, 4, 1, 9, 16), (2,) * 12, (1,) * 29 + (12, 1, 50)]


def smooth(shape):
    random, count = np.random.default_rng(0), np.prod(shape)
    values = 100 * np.sin(np.arange(count) / 40) + random.normal(size=count)
    values[5:9] = np.nan
    return values.reshape(shape).astype("f4")


@pytest.mark.parametrize("shape", SHAPES, ids=len)
@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({}, 9),
        ({"lossless": True}, 0),
        ({"max_error": 0.5}, 0.5),
        ({"rmse": 1, "effort": "max"}, 9),
    ],
)
def test_any_shape_meets_any_target(shape, options, bound):
    array = smooth(shape)
    data = tensorzip.compress(array, **options)
    np.testing.assert_allclose(tensorzip.decompress(data), array, 0, bound, strict=True)
    assert tuple(tensorzip.stats(data)["shape"]) == shape
    assert not tensorzip.verify(data)
    if max(shape) > 1000 and bound:
        assert len(data) < array.nbytes / 4


@pytest.mark.parametrize("shape", [*SHAPES[1:], (600_000,), (6, 5, 4, 3, 40, 50)], ids=len)
def test_parts_have_the_true_axes(shape):
    data = tensorzip.compress(np.nan_to_num(smooth(shape)), max_error=0.5)
    whole, lazy = tensorzip.decompress(data), tensorzip.open(data)
    region = tuple(slice(side // 3, side) for side in shape)
    np.testing.assert_array_equal(tensorzip.decompress(data, region=region), whole[region])
    np.testing.assert_array_equal(lazy[..., -1], whole[..., -1])
    halved = tensorzip.decompress(data, downsample=(1,) * (len(shape) - 1) + (2,))
    np.testing.assert_allclose(halved, (whole[..., ::2] + whole[..., 1::2]) / 2, atol=1e-4)


def test_the_quiet_stretch_of_a_series_keeps_its_detail():
    series = np.random.default_rng(0).normal(size=20_000) * np.repeat([100, 1, 100, 100], 5000)
    errors = tensorzip.decompress(tensorzip.compress(series)) - series
    assert 0 < errors[5000:10_000].std() < 0.3


@pytest.mark.parametrize("array", [np.int8(3), 2.5, np.zeros(0), np.zeros((3, 0), "f4")])
def test_a_scalar_or_an_empty_array(array):
    data = tensorzip.compress(array, psnr=30)
    for found in (tensorzip.decompress(data), tensorzip.open(data)):
        np.testing.assert_array_equal(found, np.asarray(array), strict=True)
    assert tensorzip.stats(data)["bytes"] == len(data)
    assert not tensorzip.verify(data)


@pytest.mark.parametrize("shape", SHAPES[1:3], ids=len)
def test_every_command_takes_it_or_says_why_not(tmp_path, monkeypatch, shape):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", smooth(shape))
    assert "2 to 5 axes" in run("encode", "a.npy", "--ranks", "2", status=1).stderr
    run("encode", "a.npy", "-o", "a.tzp")
    run("stats", "a.tzp", "--original", "a.npy")
    run("stats", "a.tzp", "--original", "a.npy", "--plot", "a.png")
    run("sweep", "a.npy")
    array = tensorzip.decompress("a.tzp")
    readers = {
        "b.nii": lambda name: np.asarray(nibabel.load(name).dataobj).T,
        "b.nrrd": lambda name: nrrd.read(name, index_order="C")[0],
        "b.npz": lambda name: np.load(name)["arr_0"],
        "b.raw": lambda name: np.fromfile(name, "f4").reshape(shape),
    }
    for name, read in readers.items():
        run("decode", "a.tzp", "-o", name)
        np.testing.assert_array_equal(read(name), array, strict=True)


@pytest.mark.parametrize("suffix", ["tif", "nrrd", "nii"])
def test_one_rgb_picture_of_version_1_opens(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    run("decode", FOLDER / "valid" / f"picture_rgb_{suffix}.tzp", "-o", path)
    found = {
        "tif": tifffile.imread,
        "nrrd": lambda path: nrrd.read(str(path), index_order="C")[0],
        "nii": lambda path: np.asarray(nibabel.load(path).dataobj).T.copy().view("3u1"),
    }[suffix](path)
    np.testing.assert_array_equal(found, np.arange(6 * 8 * 3).reshape(6, 8, 3))
    run("encode", path, "-o", tmp_path / "a.tzp", "--psnr", "30")
    run("stats", tmp_path / "a.tzp", "--original", path, "--plot", tmp_path / "a.png")
