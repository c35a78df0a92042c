"""Which format a file has, by its name or by its first bytes."""

from pathlib import Path

from tensorzip.formats.common import names
from tensorzip.formats.common.record import Format
from tensorzip.formats.registry import DICOM, FORMATS, HDF5, NETCDF, by_suffix

_SNIFF_BYTES = 4096
_NETCDF4_MARKS = (b"_NCProperties", b"_Netcdf4")


def by_name(path: Path) -> Format | None:
    """The format of a file's suffix, unless the file is of another kind that has it too."""
    found = by_suffix(path.name)
    # DICOM files are often named by a UID, whose last number may look like a video's suffix.
    if path.suffix[1:].isdigit() and path.is_file() and names.is_dicom(path):
        return DICOM
    recognises = found.functions().recognises if found and found.shares_suffixes else None
    return found if recognises is None or recognises(path) else None


def by_content(path: Path) -> Format | None:
    import zlib

    with open(path, "rb") as file:
        head = file.read(_SNIFF_BYTES)
    if head.startswith(names.GZIP_MAGIC):
        try:
            found = _by_magic(zlib.decompressobj(wbits=31).decompress(head, _SNIFF_BYTES))
        except zlib.error:
            return None
        return found if found and found.may_be_gzipped else None
    if names.starts_as_dicom(head):
        return DICOM  # Its preamble may be another format's header.
    found = _by_magic(head)
    return NETCDF if found is HDF5 and any(mark in head for mark in _NETCDF4_MARKS) else found


def _by_magic(head: bytes) -> Format | None:
    matches = (each for each in FORMATS for at, magic in each.magic if head.startswith(magic, at))
    return next(matches, None)
