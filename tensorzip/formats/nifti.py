"""NIfTI-1 and NIfTI-2. All but the samples is kept byte for byte."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.core.regions import Shape
from tensorzip.errors import OutputError
from tensorzip.formats import opaque
from tensorzip.formats.common import checks, names, skeleton
from tensorzip.formats.common.content import Content, packed
from tensorzip.formats.common.geometry import MILLIMETRES, region_grid
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import HEADER_BYTES, attachment_bytes, write_samples
from tensorzip.formats.common.sources import FileSource

_AXES = "xyztuvw"
_UNITS = {1: "m", 2: "mm", 3: "um"}
_SPACE_UNIT_BITS = 7
_LABEL_INTENTS = (1002, 1003, 1009, 2002, 3007)
"""Labels, NeuroNames labels, the corners of triangles, node indices, and CIFTI's labels."""
_RARE_TYPES = (1, 1536, 2048)
"""Single bits, and real and complex floats of 128 bits, which NumPy does not have everywhere."""
_NIFTI1_LONGEST_SIDE = 32767
_GZIP_LEVEL = 1  # As nibabel writes it.
_NO_EXTENSIONS = bytes(4)


def read(path: Path, options: ReadOptions) -> FileSource:
    with open(path, "rb") as file:
        content = Content(path, "gzip" if file.read(2) == names.GZIP_MAGIC else "raw")
    with checks.reading("the NIfTI header"), content.open() as stream:
        header = _parse(stream.read(nibabel.Nifti2Header.sizeof_hdr))
        offset, sizes = _data_offset(header), _sizes(header)
        if int(header["datatype"]) in _RARE_TYPES:
            return opaque.carried(path, "its samples are of a rare type")
        colour, dtype = _sample_type(header)
    if why := checks.obstacle(sizes, dtype):
        content.check_holds(offset, sizes, dtype)
        return opaque.carried(path, why)
    # Trailing axes of length 1 are left out, as programs differ in how many they state.
    while len(sizes) > 3 and sizes[-1] == 1:
        sizes = sizes[:-1]
    scale, intercept = (1.0, 0.0) if colour else _scaling(header)
    variable = Variable(
        sizes[::-1],
        checks.native(dtype),
        tuple(_AXES[: len(sizes)][::-1]),
        fastest_first=True,
        transposed=True,
        colour=colour,
        scale=scale,
        offset=intercept,
        exact=int(header["intent_code"]) in _LABEL_INTENTS,
    )
    return content.source(Description("nifti", (variable,)), offset, dtype)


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


def _sizes(header: Any) -> Shape:
    if not 0 < header["dim"][0] <= len(_AXES) or min(header.get_data_shape()) < 0:
        raise ValueError("its sizes make no sense")
    return tuple(map(int, header.get_data_shape()))


def _sample_type(header: Any) -> tuple[str, np.dtype]:
    """The colours, if there are any, and the type of one sample."""
    dtype = header.get_data_dtype()
    if not dtype.itemsize:
        raise ValueError("it states no type of sample")
    return ("".join(dtype.names), np.dtype("u1")) if dtype.names else ("", dtype)


def _scaling(header: Any) -> tuple[float, float]:
    """As in the standard's own library, a number that is not finite counts as 0."""
    stated = float(header["scl_slope"]), float(header["scl_inter"])
    slope, intercept = (each if math.isfinite(each) else 0.0 for each in stated)
    return (slope, intercept) if slope else (1.0, 0.0)


def _stored_header(source: Source) -> tuple[Any, bytes] | None:
    """The header, corrected for a partial decode, and the bytes between it and the samples."""
    if stored := skeleton.load(source):
        fixed = stored.read(0, nibabel.Nifti2Header.sizeof_hdr)
        content = stored.read(0, _data_offset(_parse(fixed)))
    elif not (content := attachment_bytes(source, "header") or b""):  # As version 1 stores it.
        return None
    header, variable = _parse(content), source.description.variables[0]
    sizes, (colour, dtype) = _sizes(header), _sample_type(header)
    used = [_AXES.index(name) for name in variable.axes[::-1]]
    checks.check_stored(
        tuple(sizes[axis] for axis in used) == variable.full_shape[::-1]
        and math.prod(sizes) == math.prod(variable.full_shape)
        and (checks.native(dtype), colour) == (variable.dtype, variable.colour)
        and _data_offset(header) == len(content),
        "NIfTI header",
    )
    if variable.region:
        _apply_region(header, variable, used)
    return header, content[header.sizeof_hdr :]


def _apply_region(header: Any, variable: Variable, used: list[int]) -> None:
    """`used` has the header's number for each axis of the variable, fastest first."""
    sizes = list(header.get_data_shape())
    centre, step = np.zeros(len(_AXES)), np.ones(len(_AXES))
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
    # Rounding can leave the quaternion longer than 1, which nibabel refuses.
    parts = [f"quatern_{letter}" for letter in "bcd"]
    if (length := math.hypot(*(header[part] for part in parts))) > 1:
        for part in parts:
            header[part] = float(header[part]) / length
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
    if len(variable.shape) > len(_AXES):
        raise OutputError(f"NIfTI holds at most {len(_AXES)} axes; write .npy instead")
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
    packing = "gzip" if path.suffix.lower() == ".gz" else "raw"
    with open(path, "wb") as file, packed(file, packing, _GZIP_LEVEL) as stream:
        if (whole := skeleton.load(source)) and whole.fits:
            whole.restore(stream)
            return []
        variable, stored = source.description.variables[0], _stored_header(source)
        header, rest = stored or (_new_header(variable, source.carried_geometry), _NO_EXTENSIONS)
        stream.write(header.binaryblock + rest)
        write_samples(stream, source, _sample_type(header)[1])
    is_lost = stored is None and source.description.format == "nifti"
    return ["the NIfTI header is lost, so the file has no orientation or spacing"] * is_lost
