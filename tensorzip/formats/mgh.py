"""FreeSurfer's MGH, and MGZ, which is MGH in gzip. All but the samples is kept, tags included."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, footer_dtype, header_dtype

from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.core.regions import Shape
from tensorzip.errors import OutputError
from tensorzip.formats import opaque
from tensorzip.formats.common import checks, skeleton
from tensorzip.formats.common.content import Content, created
from tensorzip.formats.common.geometry import MILLIMETRES, region_grid
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import HEADER_BYTES, write_samples
from tensorzip.formats.common.sources import FileSource

_AXES = ("t", "z", "y", "x")
_TYPES = ("u1", "i2", "i4", "f4")
_LABEL_INTENT = 1
"""The intent is in the bytes of the version above the lowest."""
_COLOUR_TABLES, _OLD_TRANSFORM, _FRAMES = {1, 5}, 30, 42
"""Tags."""
_LABEL_NAMES = re.compile(r"aseg|parc|ribbon|label|(^|[._-])(seg|filled|wm)[._]", re.IGNORECASE)
"""FreeSurfer's own segmentations, which older releases mark by their names alone."""


def read(path: Path, options: ReadOptions) -> FileSource:
    content = Content.of(path)
    with checks.reading("the MGH header"), content.open() as stream:
        header = _parse(stream.read(DATA_OFFSET))
    try:
        shape, dtype = _shape(header), header.get_data_dtype()
    except KeyError:
        return opaque.carried(path, "its samples are of a rare type")
    variable = Variable(
        shape, checks.native(dtype), _AXES[-len(shape) :], fastest_first=True, transposed=True
    )
    source = content.source(Description("mgh", (variable,)), DATA_OFFSET, dtype)
    stored = skeleton.load(source)
    assert stored is not None
    if (
        header["version"] >> 8 == _LABEL_INTENT
        or _LABEL_NAMES.search(path.name)
        or _COLOUR_TABLES.intersection(_tags(_ending(stored, variable)))
    ):
        source.description = Description("mgh", (replace(variable, exact=True),))
        source.notes = ["it is kept exactly, as its header or its name marks it as labels"]
    return source


def has_header(path: Path) -> bool:
    """For a file of any name. MGH has no signature but the number 1."""
    try:
        header = _parse(Content.of(path).head(DATA_OFFSET))
        return header["goodRASFlag"] == 1 and bool(header.get_data_dtype().itemsize)
    except (ValueError, KeyError):
        return False


def _parse(content: bytes) -> Any:
    if len(content) < DATA_OFFSET:
        raise ValueError(f"it ends after {len(content)} bytes")
    header = MGHHeader(content[: header_dtype.itemsize], check=False)
    if header["version"] & 0xFF != 1 or header["dims"].min() < 1:
        raise ValueError("its version or its sizes make no sense")
    return header


def _shape(header: Any) -> Shape:
    return tuple(map(int, header.get_data_shape()[::-1]))


def _ending(stored: skeleton.Skeleton, variable: Variable) -> bytes:
    """What follows the samples: the scan's parameters, and then the tags."""
    end = DATA_OFFSET + replace(variable, shape=variable.full_shape).nbytes
    return stored.read(end, HEADER_BYTES)


def _tags(ending: bytes) -> Iterator[int]:
    """The tags' numbers, as far as the first that does not state its length."""
    at = footer_dtype.itemsize
    while at + 12 <= len(ending) and (tag := struct.unpack_from(">i", ending, at)[0]):
        yield tag
        length = struct.Struct(">I" if tag == _OLD_TRANSFORM else ">Q")
        at += 4 + length.size + length.unpack_from(ending, at + 4)[0]


def _stored_header(stored: skeleton.Skeleton, variable: Variable) -> Any:
    """The header, corrected for a partial decode."""
    header = _parse(stored.read(0, DATA_OFFSET))
    stated = _shape(header), checks.native(header.get_data_dtype()), ""
    checks.check_stored(
        stated == (variable.full_shape, variable.dtype, variable.colour), "MGH header"
    )
    if variable.region:
        affine, (centre, step) = header.get_affine(), region_grid(variable)
        affine[:3, 3] = apply_affine(affine, centre[:3])
        affine[:3, :3] *= step[:3]
        _place(header, variable.shape, affine)
    return header


def _place(header: Any, shape: Shape, affine: np.ndarray) -> None:
    """MGH states where the middle of the volume lies."""
    header.set_data_shape(shape[::-1])
    header["delta"] = np.linalg.norm(affine[:3, :3], axis=0)
    header["Mdc"] = np.nan_to_num(affine[:3, :3] / header["delta"]).T
    header["Pxyz_c"] = apply_affine(affine, header["dims"][:3] / 2)


def geometry(source: Source) -> Geometry | None:
    if not (stored := skeleton.load(source)):
        return None
    header = _stored_header(stored, source.description.variables[0])
    return Geometry.from_affine(header.get_affine().astype(float), "mm")


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    variable, stored = source.description.variables[0], skeleton.load(source)
    with created(path) as stream:
        if stored and stored.fits:
            stored.restore(stream)
            return []
        header, ending, notes = _of_region(stored, variable) if stored else _new(source)
        stream.write(header.binaryblock[: header_dtype.itemsize].ljust(DATA_OFFSET, b"\0"))
        write_samples(stream, source, header.get_data_dtype())
        stream.write(ending)
    return notes


def _of_region(stored: skeleton.Skeleton, variable: Variable) -> tuple[Any, bytes, list[str]]:
    header, ending = _stored_header(stored, variable), _ending(stored, variable)
    if variable.shape[:-3] == variable.full_shape[:-3] or len(ending) < footer_dtype.itemsize:
        return header, ending, []
    scan = np.frombuffer(bytearray(ending[: footer_dtype.itemsize]), footer_dtype)
    scan["tr"] *= variable.region[0].step
    notes = ["the tag for each frame still describes all frames"] * (_FRAMES in _tags(ending))
    return header, scan.tobytes() + ending[scan.nbytes :], notes


def _new(source: Source) -> tuple[Any, bytes, list[str]]:
    variable, place = source.description.variables[0], source.carried_geometry
    if variable.colour or len(variable.shape) > len(_AXES):
        raise OutputError("MGH holds up to 4 axes, and no colour; write .nii.gz or .npy instead")
    header, (dtype, notes) = MGHHeader(), checks.nearest_type(variable.dtype, _TYPES, "MGH")
    header.set_data_dtype(dtype)
    place = place or Geometry((1.0, 1.0, 1.0))
    affine = np.diag([*place.spacing, 1.0]) if place.affine is None else place.affine.copy()
    affine[:3] *= MILLIMETRES.get(place.unit, 1.0)
    _place(header, variable.shape, affine)
    if source.description.format == "mgh":
        notes.append("the MGH header is lost, so the file has no orientation or spacing")
    return header, bytes(footer_dtype.itemsize), notes
