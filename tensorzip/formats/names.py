"""Which format a name or a file's first bytes stand for."""

import importlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

# The key is both Description.format and the module's name. The first suffix is the default.
SUFFIXES = {
    "npy": (".npy",),
    "npz": (".npz",),
    "raw": (".raw", ".bin", ".dat", ".f32", ".f64", ".yuv"),
    "nifti": (".nii.gz", ".nii"),
    "nrrd": (".nrrd", ".nhdr"),
    "tiff": (".tif", ".tiff", ".ome.tif", ".ome.tiff", ".btf", ".tf8"),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".mat"),
    "netcdf": (".nc", ".nc4", ".cdf", ".netcdf"),
    "zarr": (".zarr",),
    "images": (".png", ".pgm", ".ppm", ".pnm", ".pbm", ".jpg", ".jpeg", ".bmp"),
}
SLICE_SUFFIXES = (*SUFFIXES["images"], ".tif", ".tiff")
ZARR_DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
SIZES_IN_NAME = re.compile(r"(?<!\d)\d+(?:x\d+){1,4}", re.IGNORECASE)

SNIFF_BYTES = 4096
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_MAGIC = (
    ("npy", 0, (b"\x93NUMPY",)),
    ("npz", 0, (b"PK\x03\x04",)),
    ("nrrd", 0, (b"NRRD000",)),
    ("tiff", 0, (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    ("netcdf", 0, (b"CDF\x01", b"CDF\x02", b"CDF\x05")),
    ("hdf5", 0, (_HDF5_MAGIC,)),
    ("hdf5", 512, (_HDF5_MAGIC,)),
    ("nifti", 344, (b"n+1\0",)),
    ("nifti", 4, (b"n+2\0",)),
    ("dicom", 128, (b"DICM",)),
)
GZIP_MAGIC = b"\x1f\x8b"


def module(kind: str) -> ModuleType:
    """The module of a format, imported on first use."""
    return importlib.import_module(f"tensorzip.formats.{kind}")


def matching_suffix(name: str, suffixes: Iterable[str]) -> str:
    """The longest of `suffixes` that ends `name` in any letter case, or nothing."""
    return max(filter(name.lower().endswith, suffixes), key=len, default="")


def kind_by_name(name: str) -> str | None:
    for kind, suffixes in SUFFIXES.items():
        if matching_suffix(name, suffixes):
            return kind
    return "video" if matching_suffix(name, module("video").SUFFIXES) else None


def kind_by_content(path: Path) -> str | None:
    import zlib

    with open(path, "rb") as file:
        head = file.read(SNIFF_BYTES)
    if head.startswith(GZIP_MAGIC):
        try:
            inner = _kind_by_magic(zlib.decompressobj(wbits=31).decompress(head, SNIFF_BYTES))
        except zlib.error:
            return None
        return inner if inner == "nifti" else None
    kind = _kind_by_magic(head)
    marked = b"_NCProperties" in head or b"_Netcdf4" in head
    return "netcdf" if kind == "hdf5" and marked else kind


def _kind_by_magic(head: bytes) -> str | None:
    return next((kind for kind, at, magic in _MAGIC if head.startswith(magic, at)), None)


def is_glob(path: Path) -> bool:
    return any(mark in str(path) for mark in "*?[") and not os.path.lexists(path)


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ZARR_DOCUMENTS)


def is_slice(name: str) -> bool:
    """Hidden files are stray ones, such as the `._1.png` that macOS leaves beside `1.png`."""
    return name.lower().endswith(SLICE_SUFFIXES) and not name.startswith(".")


def folder_name(path: Path) -> str:
    """The name of a folder, or of the innermost folder of a glob that has no wildcard."""
    path = Path(os.path.abspath(path))
    while is_glob(path):
        path = path.parent
    return path.name or "slices"
