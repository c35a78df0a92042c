"""The fixed part of a NIfTI or Analyze header, and the array that it describes."""

import math
import struct
from typing import Any

import nibabel
import numpy as np
from nibabel.nifti1 import data_type_codes

from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Shape
from tensorzip.errors import OutputError
from tensorzip.formats.common import checks
from tensorzip.formats.common.content import Content
from tensorzip.formats.common.sinks import HEADER_BYTES

AXES = "xyztuvw"
LONGEST = nibabel.Nifti2Header.sizeof_hdr
STARTS: dict[bytes, tuple[Any, str]] = {
    struct.pack(f"{order}i", kind.sizeof_hdr): (kind, order)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header)
    for order in "<>"
}
"""A header starts with its own size, which tells its kind and its byte order."""
_LABEL_INTENTS = (1002, 1003, 1009, 2002, 3007)
"""Labels, NeuroNames labels, the corners of triangles, node indices, and CIFTI's labels."""
_RARE_TYPES = (1, 1536, 2048)
"""Single bits, and real and complex floats of 128 bits, which NumPy does not have everywhere."""
_NIFTI1_LONGEST_SIDE = 32767


def parse(content: bytes, is_pair: bool = False) -> Any:
    """The header exactly as stored. Loading an image would reset its scaling."""
    if content[:4] in STARTS:
        kind, order = STARTS[content[:4]]
        if len(fixed := content[: kind.sizeof_hdr]) < kind.sizeof_hdr:
            raise ValueError(f"it ends after {len(fixed)} bytes")
        header = kind(fixed, order, check=False)
        if header["magic"] == kind.single_magic or (is_pair and header["magic"] == kind.pair_magic):
            return header
        if is_pair and kind is nibabel.Nifti1Header:
            return nibabel.Spm2AnalyzeHeader(fixed, order, check=False)
    raise ValueError("no NIfTI signature")


def is_analyze(header: Any) -> bool:
    return not isinstance(header, nibabel.Nifti1Header)


def data_offset(header: Any) -> int:
    """Where the samples of a single file start."""
    offset = max(int(header["vox_offset"]), header.single_vox_offset)
    if offset > HEADER_BYTES:
        raise ValueError(f"the samples start at byte {offset}")
    return offset


def sizes(header: Any) -> Shape:
    if not 0 < header["dim"][0] <= len(AXES) or min(header.get_data_shape()) < 0:
        raise ValueError("its sizes make no sense")
    stated = tuple(map(int, header.get_data_shape()))
    # Programs that write Analyze often state a fourth axis, and leave its length at 0.
    return stated[:3] + tuple(n or 1 for n in stated[3:]) if is_analyze(header) else stated


def sample_type(header: Any) -> tuple[str, np.dtype]:
    """The colours, if there are any, and the type of one sample."""
    code = int(header["datatype"])
    if code not in data_type_codes.value_set() or not (dtype := header.get_data_dtype()).itemsize:
        raise ValueError(f"{code} is no type of sample")
    return ("".join(dtype.names), np.dtype("u1")) if dtype.names else ("", dtype)


def obstacle(header: Any, content: Content, offset: int) -> str:
    """Why the samples at `offset` cannot be a variable, or nothing if they can."""
    with checks.reading("the header"):
        shape = sizes(header)
        if int(header["datatype"]) in _RARE_TYPES:
            return "its samples are of a rare type"
        dtype = sample_type(header)[1]
    if why := checks.obstacle(shape, dtype):
        content.check_holds(offset, shape, dtype)
    return why


def variable_of(header: Any) -> Variable:
    shape, (colour, dtype) = sizes(header), sample_type(header)
    # Trailing axes of length 1 are left out, as programs differ in how many they state.
    while len(shape) > 3 and shape[-1] == 1:
        shape = shape[:-1]
    scale, intercept = (1.0, 0.0) if colour else _scaling(header)
    return Variable(
        shape[::-1],
        checks.native(dtype),
        tuple(AXES[: len(shape)][::-1]),
        fastest_first=True,
        transposed=True,
        colour=colour,
        scale=scale,
        offset=intercept,
        exact=not is_analyze(header) and int(header["intent_code"]) in _LABEL_INTENTS,
    )


def _scaling(header: Any) -> tuple[float, float]:
    """As in the standard's own library, a number that is not finite counts as 0."""
    with np.errstate(all="ignore"):
        by_spm = is_analyze(header) and header.get_slope_inter()
    stated = (float(each or 0) for each in by_spm or (header["scl_slope"], header["scl_inter"]))
    slope, intercept = (each if math.isfinite(each) else 0.0 for each in stated)
    return (slope, intercept) if slope else (1.0, 0.0)


def new(variable: Variable) -> Any:
    if len(variable.shape) > len(AXES):
        raise OutputError(f"NIfTI holds at most {len(AXES)} axes; write .npy instead")
    wide = max(variable.shape) > _NIFTI1_LONGEST_SIDE
    header = nibabel.Nifti2Header() if wide else nibabel.Nifti1Header()
    if variable.colour and (variable.colour[0] != "R" or variable.dtype != np.uint8):
        raise OutputError("NIfTI holds colour only as 8-bit RGB or RGBA; use .tif or .npy")
    plain = checks.widened(variable.dtype)
    header.set_data_dtype(np.dtype([(letter, "u1") for letter in variable.colour] or plain))
    header.set_data_shape(variable.shape[::-1])
    header.set_slope_inter(variable.scale, variable.offset)
    return header
