"""Each format through every command with no flags, as its own library sees the result."""

import json
from fractions import Fraction
from pathlib import Path

import h5py
import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
import xarray
import zarr
from cli.files import psnr, read_slices, volume, write_slices
from formats import video_clips

AFFINE = np.array([[0, -2, 0, 5], [1.5, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]])


def write_netcdf(path, array):
    array = np.where(array < 60, np.nan, array)
    data = {"t": (("z", "y", "x"), array, {"units": "K"})}
    dataset = xarray.Dataset(data, {"z": np.arange(len(array)) / 7})
    dataset.to_netcdf(path, encoding={"t": {"_FillValue": -1e34}})


def read_netcdf(path):
    dataset = xarray.load_dataset(path)
    return dataset.t.values, (dataset.t.attrs, dataset.z.values.tolist())


def write_hdf5(path, array):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/t", data=array).attrs["units"] = "K"


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["group/t"][...], dict(file["group/t"].attrs)


def read_nifti(path):
    image = nibabel.load(path)
    return image.get_fdata(), image.header.binaryblock


def read_tiff(path):
    with tifffile.TiffFile(path) as file:
        return file.asarray(), (file.imagej_metadata, file.pages[0].resolution)


def read_nrrd(path):
    array, header = nrrd.read(path)
    return array, header["spacings"].tolist()


def write_nrrd(path, array):
    nrrd.write(path, array, {"spacings": [1, 2, 3]})


def read_video(path):
    seen = video_clips.view(Path(path))
    samples = np.concatenate([plane.ravel() for plane in seen.planes])
    return samples, (seen.format, seen.times, seen.rate, seen.kinds, seen.planes[0].shape)


FORMATS = {
    "a.npy": (np.save, lambda path: (np.load(path), None)),
    "a.npz": (lambda p, a: np.savez(p, t=a, n=3), lambda p: (np.load(p)["t"], np.load(p)["n"])),
    "a_28x20x12_float32.raw": (lambda p, a: a.tofile(p), lambda p: (np.fromfile(p, "f4"), None)),
    "a.nii.gz": (lambda p, a: nibabel.save(nibabel.Nifti1Image(a, AFFINE), p), read_nifti),
    "a.nrrd": (write_nrrd, read_nrrd),
    "a.nhdr": (write_nrrd, read_nrrd),
    "a.tif": (lambda p, a: tifffile.imwrite(p, a, imagej=True, resolution=(2, 4)), read_tiff),
    "a.h5": (write_hdf5, read_hdf5),
    "a.nc": (write_netcdf, read_netcdf),
    "a.zarr": (
        lambda p, a: zarr.create_array(p, data=a, attributes={"units": "K"}),
        lambda p: (zarr.open_array(p)[...], dict(zarr.open_array(p).attrs)),
    ),
    "a": (lambda p, a: write_slices(p, a.astype("u1")), lambda p: (read_slices(p), None)),
    "a.mp4": (
        lambda p, a: video_clips.make(Path(p), "-pix_fmt yuv420p", inputs=video_clips.TONE),
        read_video,
    ),
    "a.mov": (
        lambda p, a: video_clips.make_timed(Path(p), [0, 3, 4, 11], Fraction(1, 30), codec="mpeg4"),
        read_video,
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_metadata_and_reported_psnr_hold(run, name):
    write, read = FORMATS[name]
    stem, dot, suffix = name.partition(".")
    write(name, volume())
    reported = json.loads(run(f"encode {name} --json").stdout)
    run(f"verify {stem}.tzp")
    run(f"decode {stem}.tzp")
    (original, before), (decoded, after) = read(name), read(f"{stem}.decoded{dot}{suffix}")
    assert before == after
    np.testing.assert_array_equal(np.isnan(original), np.isnan(decoded))
    measured = psnr(original, decoded, 255 if original.dtype == "u1" else None)
    assert reported["psnr"] == pytest.approx(measured, abs=0.01)
    for line in (f"stats {stem}.tzp --json", f"stats {stem}.tzp {name} --json"):
        values = json.loads(run(line).stdout)
        assert values["psnr"] == pytest.approx(measured, abs=0.01)
        assert values["bytes"] == Path(f"{stem}.tzp").stat().st_size


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("part", ["--region 2:10,4:12,1:3", "--frames 1:3", "--downsample 2"])
def test_a_part_is_the_same_in_the_own_format_and_in_npy(run, name, part):
    write, read = FORMATS[name]
    write(name, volume())
    run(f"encode {name} -o a.tzp")
    own = "part" + "".join(name.partition(".")[1:])
    run(f"decode a.tzp {part} -o {own}")
    run(f"decode a.tzp {part} -o plain.npy")
    expected = np.load("plain.npy")
    if own == "part":
        assert len(list(Path(own).iterdir())) == len(expected)
    elif name in ("a.mp4", "a.mov"):
        np.testing.assert_array_equal(video_clips.view(Path(own)).planes[0], expected[..., 0])
    else:
        found = read(own)[0].ravel()
        np.testing.assert_array_equal(
            np.nan_to_num(found, nan=-1e34).astype("f4"), expected.ravel()
        )


@pytest.mark.parametrize(
    "suffix", [".npz", ".raw", ".nii", ".nhdr", ".tif", ".h5", ".nc", ".zarr", ".mkv", ""]
)
def test_conversions_keep_the_samples(run, suffix):
    array = volume(dtype="u1")
    np.save("a.npy", array)
    run("encode a.npy --lossless")
    run(f"decode a.tzp -o b{suffix}")
    run(f"encode b{suffix} --lossless" + " --shape 12,20,28 --dtype uint8" * (suffix == ".raw"))
    run("decode b.tzp -o c.raw")
    assert Path("c.raw").read_bytes() == array.tobytes()


@pytest.mark.parametrize("name", ["two.npz", "two.nc", "two.h5"])
def test_one_variable_of_several(run, name):
    arrays = {"u": volume(), "v": volume(seed=1) * 50}
    if name == "two.npz":
        np.savez(name, **arrays)
    else:
        xarray.Dataset({key: (("z", "y", "x"), a) for key, a in arrays.items()}).to_netcdf(name)
    assert "--rmse NAME=E" in run(f"encode {name} --rmse 1", 2).stderr
    assert "the worst of 2 variables" in run(f"encode {name} --psnr 60").stderr
    assert "--variable" in run("decode two.tzp -o v.npy", 1).stderr
    assert "u, v" in run("decode two.tzp --variable w", 2).stderr
    run("decode two.tzp --variable v")
    run("decode two.tzp --variable v -o v.npy")
    assert psnr(arrays["v"], np.load("v.npy")) >= 60
    run(f"encode {name} --variable v --rmse 1 -o v.tzp")
    assert json.loads(run(f"stats v.tzp {name} --json").stdout)["rmse"] <= 1


@pytest.mark.parametrize("name", ["three.npz", "three.nc", "three.h5"])
def test_a_repeated_variable_option_keeps_each(run, name):
    arrays = {key: volume(seed=seed) for seed, key in enumerate("TUV")}
    if name == "three.npz":
        np.savez(name, **arrays)
    else:
        xarray.Dataset({key: (("z", "y", "x"), a) for key, a in arrays.items()}).to_netcdf(name)
    assert "--variable: V" in run(f"encode {name} --variable T --variable U").stderr
    run("decode three.tzp -o back.npz")
    with np.load("back.npz") as back:
        assert back.files == ["T", "U"]
        assert all(psnr(arrays[key], back[key]) >= 40 for key in back.files)
    assert json.loads(run(f"stats three.tzp {name} --json").stdout)["measured"]
