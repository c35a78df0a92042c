"""What can be told about an input from its path, without its format's library."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

Packing = Literal["raw", "gzip", "bzip2"]

TIFF_SUFFIXES = (".tif", ".tiff", ".ome.tif", ".ome.tiff", ".btf", ".tf8")
JPEG_SUFFIXES = (".jpg", ".jpeg")
PICTURE_SUFFIXES = (".png", ".pgm", ".ppm", ".pnm", ".pbm", *JPEG_SUFFIXES, ".bmp")
SLICE_SUFFIXES = (*PICTURE_SUFFIXES, ".tif", ".tiff")
PAIR_SUFFIXES = (".hdr", ".img", ".hdr.gz", ".img.gz")
ZARR_DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
ZARR_GROUP, OME_ZARR = ZARR_GROUP_FORMATS = ("zarr-group", "ome-zarr")
SIZES_IN_NAME = re.compile(r"(?<!\d)\d+(?:x\d+){1,4}", re.IGNORECASE)
GZIP_MAGIC = b"\x1f\x8b"


def matching_suffix(name: str, suffixes: Iterable[str]) -> str:
    """The longest of `suffixes` that ends `name` in any letter case, or nothing."""
    return max(filter(name.lower().endswith, suffixes), key=len, default="")


def packing_of(name: str) -> Packing:
    if name.lower().endswith((".gz", ".mgz")):
        return "gzip"
    return "bzip2" if name.lower().endswith(".bz2") else "raw"


def has_dicom_magic(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(132).startswith(b"DICM", 128)


def is_glob(path: Path) -> bool:
    return any(mark in str(path) for mark in "*?[") and not os.path.lexists(path)


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ZARR_DOCUMENTS)


def is_inside(name: str) -> bool:
    """Whether a stored path, with / between its parts, stays inside the folder that it is from."""
    parts = name.split("/")
    is_plain = not {"", ".", ".."} & set(parts) and "\0" not in name
    return is_plain and all(Path(part).name == part for part in parts)


def is_tiff(name: str) -> bool:
    return name.lower().endswith(TIFF_SUFFIXES)


def is_slice(name: str) -> bool:
    """Hidden files are stray ones, such as the `._1.png` that macOS leaves beside `1.png`."""
    return name.lower().endswith(SLICE_SUFFIXES) and not name.startswith(".")


def folder_name(path: Path) -> str:
    """The name of a folder, or of the innermost folder of a glob that has no wildcard."""
    path = Path(os.path.abspath(path))
    while is_glob(path):
        path = path.parent
    return path.name or "slices"
