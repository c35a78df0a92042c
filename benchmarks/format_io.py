"""Times reading and writing each format through tensorzip, beside its library alone.

python benchmarks/format_io.py [--side 256] [--repeats 5] [FORMAT ...]
"""

import argparse
import shutil
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import imageio.v3 as imageio
import netCDF4
import nibabel
import nrrd
import numpy as np
import tifffile
import zarr
from measuring import timed_in_turns

from tensorzip import formats
from tensorzip.core.dataset import ArraySource


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["v"][...]


def write_hdf5(path, array, **settings):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=array, **settings)


def read_netcdf(path):
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        return file["v"][...]


def write_netcdf(path, array, model, **settings):
    with netCDF4.Dataset(path, "w", format=model) as file:
        axes = [file.createDimension(*axis) for axis in zip("zyx", array.shape, strict=True)]
        file.createVariable("v", array.dtype, axes, **settings)[...] = array


def read_slices(path):
    return np.stack([imageio.imread(name) for name in sorted(path.iterdir())])


def write_slices(path, array, suffix):
    path.mkdir()
    for index, picture in enumerate(array.view(np.uint16)):
        imageio.imwrite(path / f"{index:04}{suffix}", picture)


def read_nifti(path):
    return np.asarray(nibabel.load(path, mmap=False).dataobj)


def write_nifti(path, array):
    nibabel.save(nibabel.Nifti1Image(array.T, np.eye(4)), path)


def read_nrrd(path):
    return nrrd.read(str(path))


def write_nrrd(path, array, encoding):
    nrrd.write(str(path), array, {"encoding": encoding}, compression_level=6, index_order="C")


def write_zarr(path, array):
    zarr.create_array(path, data=array, chunks=(64, 64, 64))


# For each case: the suffix, the library's reader, its writer, and the writer's settings.
CASES = {
    "raw": (".raw", lambda path: np.fromfile(path, "i2"), lambda path, a: a.tofile(path), {}),
    "npy": (".npy", np.load, np.save, {}),
    "npz": (".npz", lambda path: np.load(path)["arr_0"], np.savez, {}),
    "npz-deflate": (".npz", lambda path: np.load(path)["arr_0"], np.savez_compressed, {}),
    "png-slices": ("", read_slices, write_slices, {"suffix": ".png"}),
    "tiff-slices": ("", read_slices, write_slices, {"suffix": ".tif"}),
    "tiff": (".tif", tifffile.imread, tifffile.imwrite, {}),
    "tiff-lzw": (".tif", tifffile.imread, tifffile.imwrite, {"compression": "lzw"}),
    "nifti": (".nii", read_nifti, write_nifti, {}),
    "nifti-gzip": (".nii.gz", read_nifti, write_nifti, {}),
    "nrrd": (".nrrd", read_nrrd, write_nrrd, {"encoding": "raw"}),
    "nrrd-gzip": (".nrrd", read_nrrd, write_nrrd, {"encoding": "gzip"}),
    "hdf5": (".h5", read_hdf5, write_hdf5, {}),
    "hdf5-gzip": (".h5", read_hdf5, write_hdf5, {"compression": "gzip"}),
    "netcdf3": (".nc", read_netcdf, write_netcdf, {"model": "NETCDF3_CLASSIC"}),
    "netcdf4-zlib": (".nc", read_netcdf, write_netcdf, {"model": "NETCDF4", "zlib": True}),
    "zarr": (".zarr", lambda path: zarr.open_array(path)[...], write_zarr, {}),
}


def make_volume(side):
    z, y, x = np.ogrid[:side, :side, :side]
    smooth = 900 + 300 * (np.sin(x / 23) + np.cos(y / 17) + np.sin(z / 29))
    return (smooth + np.random.default_rng(0).uniform(0, 16, smooth.shape)).astype(np.int16)


def read_through_us(path):
    with formats.open_source(path) as source:
        for _ in source.slabs(0):
            pass


def in_memory(source, array):
    """Offer the source as a decoder would, with no file to read."""
    held = ArraySource(source.description, (array.view(source.description.variables[0].dtype),))
    held.attachments = source.attachments
    return held


@contextmanager
def empty_folder(path):
    path.mkdir()
    yield
    shutil.rmtree(path)


def measure(case, array, repeats, folder):
    suffix, read, write, settings = CASES[case]
    sizes = "x".join(map(str, array.shape))
    path, output = folder / f"in_{sizes}_int16{suffix}", folder / "scratch" / f"out{suffix}"
    write(path, array, **settings)
    with formats.open_source(path) as source:
        held = in_memory(source, array)
        actions = [
            lambda: read_through_us(path),
            lambda: read(path),
            lambda: formats.write_source(held, output),
            lambda: write(output, array, **settings),
        ]
        scratch = partial(empty_folder, output.parent)
        return [seconds for seconds, _ in timed_in_turns(actions, repeats, around=scratch)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="FORMAT", help=", ".join(CASES))
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    array = make_volume(arguments.side)
    print(f"{'ms, ours / library':<19}{'read':^22}{'write':^22}")
    for case in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            times = measure(case, array, arguments.repeats, Path(folder))
        pairs = (times[:2], times[2:])
        print(
            f"{case:<19}"
            + "".join(f"{a * 1e3:7.0f} /{b * 1e3:5.0f} ={a / b:5.2f} " for a, b in pairs)
        )


if __name__ == "__main__":
    main()
