"""What can be told about an input from its path, without its format's library."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

Packing = Literal["raw", "gzip", "bzip2"]

TIFF_SUFFIXES = (".tif", ".tiff", ".ome.tif", ".ome.tiff", ".btf", ".tf8")
JPEG_SUFFIXES = (".jpg", ".jpeg")
PICTURE_SUFFIXES = (".png", ".pgm", ".ppm", ".pnm", ".pbm", *JPEG_SUFFIXES, ".bmp")
SLICE_SUFFIXES = (*PICTURE_SUFFIXES, ".tif", ".tiff")
PAIR_SUFFIXES = (".hdr", ".img", ".hdr.gz", ".img.gz")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
ZARR_DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
ZARR_GROUP, OME_ZARR = ZARR_GROUP_FORMATS = ("zarr-group", "ome-zarr")
SIZES_IN_NAME = re.compile(r"(?<!\d)\d+(?:x\d+){1,4}", re.IGNORECASE)
GZIP_MAGIC = b"\x1f\x8b"
DICOM_START_BYTES = 288
_EXPLICIT_DICOM = re.compile(
    rb"(\x02\0[\0-\x10]\0|\x08\0[\0-\x20]\0|\0\x08\0[\0-\x20])(UL|OB|CS|DA|UI)"
)
ARCHIVE_SUFFIX, STAGING_PREFIX = ".tzp", ".tensorzip-"
_LONGEST_NAME = 255


def matching_suffix(name: str, suffixes: Iterable[str]) -> str:
    """The longest of `suffixes` that ends `name` in any letter case, or nothing."""
    return max(filter(name.lower().endswith, suffixes), key=len, default="")


def packing_of(name: str) -> Packing:
    if name.lower().endswith((".gz", ".mgz")):
        return "gzip"
    return "bzip2" if name.lower().endswith(".bz2") else "raw"


def is_dicom(path: Path) -> bool:
    with open(path, "rb") as file:
        return starts_as_dicom(file.read(DICOM_START_BYTES))


def starts_as_dicom(head: bytes) -> bool:
    """Without its preamble and signature, a file starts with the low tags of group 2 or 8."""
    if head.startswith(b"DICM", 128) or _EXPLICIT_DICOM.match(head):
        return True
    length = int.from_bytes(head[4:8], "little")
    first, second = head[:4], head[8 + length : 12 + length]
    is_known = b"1.2.840.10008." in head or (first, length) == (b"\x08\0\0\0", 4)
    return first[:2] == second[:2] == b"\x08\0" and first < second and is_known


def is_glob(path: Path) -> bool:
    return any(mark in str(path) for mark in "*?[") and not os.path.lexists(path)


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ZARR_DOCUMENTS)


def is_inside(name: str) -> bool:
    """Whether a stored path, with / between its parts, stays inside the folder that it is from."""
    parts = name.split("/")
    is_plain = not {"", ".", ".."} & set(parts) and "\0" not in name
    return is_plain and all(Path(p).name == p and len(p) <= _LONGEST_NAME for p in parts)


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


def archives(path: Path) -> list[str]:
    return sorted(each.name for each in path.glob(f"*{ARCHIVE_SUFFIX}")) if path.is_dir() else []


def walk(folder: Path, is_top: bool = True) -> Iterator[Path]:
    """All that is in a folder, but for this program's own outputs."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(STAGING_PREFIX) or (is_top and entry.suffix == ARCHIVE_SUFFIX):
            continue
        yield entry
        if entry.is_dir():
            yield from walk(entry, is_top=False)


def entries(path: Path) -> list[str]:
    if path.is_dir():
        return [entry.path for entry in os.scandir(path)]
    # Brackets in the name of a folder that exists are not wildcards.
    root = next(parent for parent in path.parents if parent.is_dir())
    matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)
    return [os.path.join(root, match) for match in matches]
