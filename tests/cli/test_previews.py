"""Regions by name, downsampling that keeps channels and labels apart, and preview pictures."""

import os
import threading
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
import xarray
from PIL import Image

import tensorzip
from tensorzip.formats.images import plain, png

RNG = np.random.default_rng(0)


def halved(array, axes):
    for axis in axes:
        shape = (*array.shape[:axis], -1, 2, *array.shape[axis + 1 :])
        array = array.reshape(shape).mean(axis + 1)
    return array


@pytest.fixture
def climate(run):
    sizes = {"time": 12, "depth": 5, "lat": 16, "lon": 20}
    kinds = {"air": "time lat lon", "height": "lat lon", "soil": "depth lon lat"}
    fields = {
        name: (axes.split(), RNG.normal(size=[sizes[axis] for axis in axes.split()]))
        for name, axes in kinds.items()
    }
    data = xarray.Dataset(fields, {name: np.arange(n) * 1.5 for name, n in sizes.items()})
    data.to_netcdf("run.nc")
    run("encode run.nc --lossless")
    return data


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--region time=0:10", {"time": slice(10)}),
        ("--region depth=-2:", {"depth": slice(3, 5)}),
        ("--region lat=4,depth=1:3 --region time=2:", {
            "lat": [4], "depth": slice(1, 3), "time": slice(2, None),
        }),
    ],
)  # fmt: skip
def test_a_region_by_name_cuts_the_variables_that_have_the_axis(run, climate, flags, expected):
    run(f"decode run.tzp {flags} -o part.nc")
    xarray.testing.assert_equal(xarray.load_dataset("part.nc"), climate.isel(expected))


def test_a_region_by_name_from_python_and_under_another_formats_names(run, climate):
    part = tensorzip.decompress("run.tzp", variable="soil", region={"lat": slice(2, 5)})
    np.testing.assert_array_equal(part, climate.soil[:, :, 2:5])
    series = RNG.normal(size=(5, 6, 7, 8))
    nibabel.save(nibabel.Nifti1Image(series, np.eye(4)), "series.nii")
    run("encode series.nii --lossless")
    part = tensorzip.decompress("series.tzp", region={"time": slice(3), "Z": 1})
    np.testing.assert_array_equal(part, series[:, :, 1:2, :3])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--region level=1", "time, lat, lon, depth"),
        ("--region time=1,2:3", "each of its axes once"),
        ("--region time=1,time=2", "each of its axes once"),
        ("--region time=1,t=2", "twice"),
        ("--region depth=9", "holds nothing of depth"),
        ("--region time=1 --frames 2", "give only one"),
        ("--window 3:1 -o a.png", "a low and a high value"),
        ("--window 1:3", "pictures only"),
    ],
)
def test_a_wrong_region_or_window_names_its_cause(run, climate, flags, words):
    assert words in run(f"decode run.tzp {flags}", 2).stderr


def ome(values):
    tifffile.imwrite("a.ome.tif", values, metadata={"axes": "ZCYX"}, photometric="minisblack")
    return "a.ome.tif", (0, 2, 3)


def nrrd_vectors(values):
    nrrd.write("a.nrrd", values, {"kinds": ["covariant-vector", "domain", "domain", "domain"]})
    return "a.nrrd", (1, 2, 3)


def nifti_vectors(values):
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), "a.nii")
    return "a.nii", (0, 1, 2)


def bare_colours(values):
    np.save("a.npy", values)
    return "a.npy", (0, 1)


@pytest.mark.parametrize(
    ("write", "shape"),
    [
        (ome, (4, 2, 8, 10)),
        (nrrd_vectors, (3, 4, 6, 8)),
        (nifti_vectors, (4, 6, 8, 1, 3)),
        (bare_colours, (16, 20, 3)),
    ],
)
def test_one_factor_leaves_channels_apart_and_a_factor_for_each_does_not(run, write, shape):
    values = RNG.normal(size=shape).astype("f4")
    name, axes = write(values)
    run(f"encode {name} --lossless")
    np.testing.assert_allclose(
        tensorzip.decompress("a.tzp", downsample=2), halved(values, axes), atol=1e-6
    )
    each = tensorzip.decompress("a.tzp", downsample=(2,) * len(shape))
    assert each.shape == tuple(-(-n // 2) for n in shape)


@pytest.mark.parametrize(
    ("flags", "dtype", "intent"),
    [("", "u2", 0), ("--lossless", "f4", 0), ("--psnr 40", "i2", "label")],
)
def test_downsampled_labels_are_the_middle_samples(run, flags, dtype, intent):
    blocks = np.random.default_rng(1).choice([0, 2, 17, 41, 53, 1024], (20, 6, 5))
    labels = np.kron(blocks, np.ones((7, 7, 7))).astype(dtype)
    image = nibabel.Nifti1Image(labels.T, np.eye(4))
    image.header.set_intent(intent)
    nibabel.save(image, "a.nii")
    run(f"encode a.nii {flags}")
    middles = np.ix_([*range(1, 138, 3), 139], range(1, 42, 3), [*range(1, 33, 3), 34])
    np.testing.assert_array_equal(tensorzip.decompress("a.tzp", downsample=3).T, labels[middles])


@pytest.fixture
def scan(run):
    """A CT volume in Hounsfield units, with padding at one side and a speck of metal."""
    units = np.random.default_rng(2).integers(-1000, 1001, (40, 50, 30))
    units[:10], units[20, 20] = -3024, 30_000
    image = nibabel.Nifti1Image((units + 1024).astype("i2"), np.eye(4))
    image.header.set_slope_inter(1, -1024)
    nibabel.save(image, "ct.nii")
    run("encode ct.nii --lossless")
    return units


def shown(values, low, high):
    return np.rint(255 * np.clip((values - low) / (high - low), 0, 1))


def test_a_signed_slice_is_shown_through_the_window_that_is_stated(run, scan):
    note = run("decode ct.tzp --region z=3 -o a.png").stderr
    low, high = (
        int(note.split(f"{end} at ")[1].split()[0].strip(";")) for end in ("black", "white")
    )
    assert -1000 <= low < -950 and 950 < high <= 1000
    np.testing.assert_array_equal(Image.open("a.png"), shown(scan[:, :, 3].T, low, high))


def test_a_given_window_serves_a_slice_across_any_axis_and_a_folder(run, scan):
    run("decode ct.tzp --region y=7 --window -160:240 -o a.png")
    np.testing.assert_array_equal(Image.open("a.png"), shown(scan[:, 7].T, -160, 240))
    run("decode ct.tzp --frames 4:6 --window -160:240 -o slices")
    np.testing.assert_array_equal(
        Image.open("slices/slice_0005.png"), shown(scan[:, :, 5].T, -160, 240)
    )
    assert "one slice" in run("decode ct.tzp -o b.png", 1).stderr


@pytest.mark.parametrize(
    ("values", "expected"),
    [([np.nan, 0.5, 1.0, 3.0], [0, 0, 51, 255]), ([7.0] * 4, [0] * 4), ([np.nan] * 4, [0] * 4)],
)
def test_a_float_slice_with_missing_or_equal_samples(run, values, expected):
    np.save("a.npy", np.reshape(values, (2, 2)))
    run("encode a.npy --lossless")
    run("decode a.tzp -o a.png")
    assert np.ravel(Image.open("a.png")).tolist() == expected


@pytest.mark.parametrize("source", ["slices", "stack.npy"])
def test_the_pictures_of_a_folder_are_packed_side_by_side(run, monkeypatch, source):
    stack = np.random.default_rng(0).integers(0, 256, (6, 20, 24), "u1")
    np.save("stack.npy", stack)
    os.mkdir("slices")
    for number, plane in enumerate(stack):
        Image.fromarray(plane).save(f"slices/{number}.png")
    run(f"encode {source} --lossless -o a.tzp")
    pairs, module = threading.Barrier(2, timeout=10), png if source == "slices" else plain
    write = module.write
    monkeypatch.setattr(module, "write", lambda *given: (pairs.wait(), write(*given)))
    run("decode a.tzp -o back --threads 2")
    assert np.array_equal([Image.open(each) for each in sorted(Path("back").iterdir())], stack)
