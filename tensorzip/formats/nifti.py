"""NIfTI-1 and NIfTI-2. The header and its extensions are kept byte for byte."""

import functools
import gzip
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.core.regions import Shape
from tensorzip.errors import InputError, OutputError
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.geometry import MILLIMETRES, region_grid
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import HEADER_BYTES, attachment_bytes, write_samples
from tensorzip.formats.common.sources import FileSource, streamed
from tensorzip.storage.file_array import FileArray

_AXES = "xyztuvw"
_UNITS = {1: "m", 2: "mm", 3: "um"}
_SPACE_UNIT_BITS = 7
_LABEL_INTENTS = (1002, 1003)
_NIFTI1_LONGEST_SIDE = 32767
_GZIP_LEVEL = 1  # As nibabel writes it.
_NO_EXTENSIONS = bytes(4)


def read(path: Path, options: ReadOptions) -> FileSource:
    with open(path, "rb") as file:
        is_gzip = file.read(2) == names.GZIP_MAGIC
    opener: Any = functools.partial(gzip.open if is_gzip else open, path, "rb")
    with checks.reading("the NIfTI header"), opener() as stream:
        header = _parse(stream.read(nibabel.Nifti2Header.sizeof_hdr))
        stream.seek(0)
        offset = _data_offset(header)
        content = stream.read(offset)
        if len(content) < offset:
            raise InputError(checks.CUT_SHORT)
        variable, dtype = _describe(header)
    description = Description("nifti", (variable,))
    if is_gzip:
        return FileSource(description, [streamed(opener, offset, dtype)], {"header": content})
    shape = (*variable.shape, len(variable.colour)) if variable.colour else variable.shape
    checks.check_length(path, offset, shape, dtype)
    return FileSource(description, [FileArray(path, shape, dtype, offset)], {"header": content})


def _parse(content: bytes) -> Any:
    """The fixed part of a header, exactly as stored. Loading an image would reset its scaling."""
    for header_type in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        size = header_type.sizeof_hdr
        for order, code in (("little", "<"), ("big", ">")):
            if content[:4] == size.to_bytes(4, order):  # type: ignore[arg-type]
                header = header_type(content[:size], code, check=False)
                if header["magic"] == header_type.single_magic:
                    return header
    raise ValueError("no NIfTI signature")


def _data_offset(header: Any) -> int:
    offset = max(int(header["vox_offset"]), header.single_vox_offset)
    if offset > HEADER_BYTES:
        raise ValueError(f"the samples start at byte {offset}")
    return offset


def _used_axes(sizes: Shape) -> list[int]:
    """Trailing axes of length 1 are left out, and inner ones too if more than five remain."""
    used = list(range(len(sizes)))
    while len(used) > 3 and sizes[used[-1]] == 1:
        used.pop()
    return used if len(used) <= 5 else [axis for axis in used if sizes[axis] > 1 or axis < 2]


def _describe(header: Any) -> tuple[Variable, np.dtype]:
    sizes, dtype = header.get_data_shape(), header.get_data_dtype()
    colour = "".join(dtype.names or ())
    dtype = np.dtype("u1") if colour else dtype
    used = _used_axes(sizes)[::-1]
    shape = tuple(int(sizes[axis]) for axis in used)
    slope, intercept = (None, None) if colour else header.get_slope_inter()
    variable = Variable(
        shape,
        checks.checked_dtype(shape, dtype),
        tuple(_AXES[axis] for axis in used),
        fastest_first=True,
        transposed=True,
        colour=colour,
        scale=1.0 if slope is None else slope,
        offset=intercept or 0.0,
        exact=int(header["intent_code"]) in _LABEL_INTENTS,
    )
    return variable, dtype


def _stored_header(source: Source) -> tuple[Any, bytes] | None:
    """The header, corrected for a partial decode, and the bytes between it and the samples."""
    content = attachment_bytes(source, "header")
    if content is None:
        return None
    header, variable = _parse(content), source.description.variables[0]
    stored = _describe(header)[0]
    checks.check_stored(
        (stored.shape, stored.dtype, stored.colour, _data_offset(header))
        == (variable.full_shape, variable.dtype, variable.colour, len(content)),
        "NIfTI header",
    )
    if variable.region:
        _apply_region(header, variable)
    return header, content[header.sizeof_hdr :]


def _apply_region(header: Any, variable: Variable) -> None:
    sizes = list(header.get_data_shape())
    centre, step = np.zeros(len(_AXES)), np.ones(len(_AXES))
    used = _used_axes(tuple(sizes))
    centre[used], step[used] = region_grid(variable)
    cut = [sizes[axis] != length for axis, length in zip(used, variable.shape[::-1], strict=True)]
    for axis, length in zip(used, variable.shape[::-1], strict=True):
        sizes[axis] = length
    to_full = nibabel.affines.from_matvec(np.diag(step[:3]), centre[:3])
    if header["qform_code"]:
        origin = (_qform(header) @ to_full)[:3, 3]
        header["qoffset_x"], header["qoffset_y"], header["qoffset_z"] = origin
    if header["sform_code"]:
        header.set_sform(header.get_sform() @ to_full, int(header["sform_code"]))
    elif not header["qform_code"]:
        # With neither form readers centre the volume, which would move a part of it.
        header.set_sform(header.get_base_affine() @ to_full, "aligned")
    header["toffset"] += centre[3] * header["pixdim"][4]
    header["pixdim"][1:] *= step
    header["dim"][1 : len(sizes) + 1] = sizes
    if any(cut[:3]):
        for field in ("slice_code", "slice_start", "slice_end"):
            header[field] = 0


def _qform(header: Any) -> np.ndarray:
    """The qform as the standard reads it: a handedness of 0 means 1, and sizes have no sign."""
    header = header.copy()
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    return header.get_qform()


def geometry(source: Source) -> Geometry | None:
    stored = _stored_header(source)
    if stored is None:
        return None
    header = stored[0]
    unit = _UNITS.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, "")
    if header["sform_code"]:
        return Geometry.from_affine(header.get_sform(), unit)
    if header["qform_code"]:
        return Geometry.from_affine(_qform(header), unit)
    return Geometry(tuple(abs(float(size)) or 1.0 for size in header["pixdim"][1:4]), unit)


def _new_header(variable: Variable, place: Geometry | None) -> Any:
    wide = max(variable.shape) > _NIFTI1_LONGEST_SIDE
    header = nibabel.Nifti2Header() if wide else nibabel.Nifti1Header()
    if variable.colour and (variable.colour[0] != "R" or variable.dtype != np.uint8):
        raise OutputError("NIfTI holds colour only as 8-bit RGB or RGBA; use .tif or .npy")
    plain = checks.widened(variable.dtype)
    header.set_data_dtype(np.dtype([(letter, "u1") for letter in variable.colour] or plain))
    header.set_data_shape(variable.shape[::-1])
    header.set_slope_inter(variable.scale, variable.offset)
    header.set_data_offset(header.single_vox_offset)
    if place is None:
        return header
    unit = place.unit if place.unit in ("", *_UNITS.values()) else "um"
    factor = MILLIMETRES[place.unit] / MILLIMETRES[unit] if unit else 1.0
    header["xyzt_units"] = next((code for code, name in _UNITS.items() if name == unit), 0)
    affine = np.diag([*place.spacing, 1.0]) if place.affine is None else place.affine
    affine = np.diag([factor, factor, factor, 1.0]) @ affine
    header.set_sform(affine, "aligned")
    header["pixdim"][1:4] = [math.hypot(*column) for column in affine.T[:3]]
    return header


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    variable, notes = source.description.variables[0], []
    stored = _stored_header(source)
    if stored is None and source.description.format == "nifti":
        notes.append("the NIfTI header is lost, so the file has no orientation or spacing")
    header, rest = stored or (_new_header(variable, source.carried_geometry), _NO_EXTENSIONS)
    dtype = np.dtype("u1") if variable.colour else header.get_data_dtype()
    with open(path, "wb") as file:
        compress = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) if compress else file as stream:
            stream.write(header.binaryblock + rest)
            write_samples(stream, source, dtype)
    return notes
