"""Bare samples, described by flags or by the file's name."""

import math
import re
import shutil
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorzip.core import limits
from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.regions import Shape
from tensorzip.errors import ArgumentError, InputError, UnsupportedError
from tensorzip.formats.common import checks
from tensorzip.formats.common.names import SIZES_IN_NAME
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import attachment, write_array, write_samples
from tensorzip.formats.common.sources import FileSource
from tensorzip.storage.file_array import FileArray

_DTYPE_IN_NAME = re.compile(r"(?<![a-z])(u?int(?:8|16|32|64)|float(?:16|32|64))(?!\d)")
_DTYPE_OF_SUFFIX = {".f32": "float32", ".f64": "float64"}
# In C and in the tools that write raw files, these are narrower than NumPy's types of that name.
_C_TYPES = {"float": "float32", "int": "int32", "uint": "uint32", "uchar": "uint8"}
_PROBES, _PROBE_SAMPLES = 12, 1024
_FAR_SMOOTHER = 0.7


def is_described_by_name(path: Path) -> bool:
    return bool(SIZES_IN_NAME.search(path.name) and _DTYPE_IN_NAME.search(path.name.lower()))


def read(path: Path, options: ReadOptions) -> FileSource:
    shape, dtype = _shape(path, options), _dtype(path, options)
    if options.offset < 0:
        raise ArgumentError("--offset is a number of bytes to skip, and cannot be negative")
    fastest_first = options.shape is None
    axes = ("w", "t", "z", "y", "x")[-len(shape) :] if fastest_first and len(shape) <= 5 else ()
    variable = Variable(shape, checks.native(dtype), axes, fastest_first=fastest_first)
    _check_size(path.stat().st_size, variable, options.offset)
    array = FileArray(path, shape, dtype, options.offset)
    metadata = checks.without_defaults(big_endian=checks.is_big_endian(dtype))
    with open(path, "rb") as file:
        kept = {"header": file.read(options.offset)} if options.offset else {}
        notes = _order_notes(file, array, variable)
    return FileSource(Description("raw", (variable,), metadata), [array], kept, notes)


def _shape(path: Path, options: ReadOptions) -> Shape:
    if options.dims and options.shape:
        raise ArgumentError("--dims and --shape say the same in opposite orders; give only one")
    if options.dims or options.shape:
        shape = tuple(options.shape or (options.dims or ())[::-1])
        if len(shape) not in limits.AXES or min(shape) < 1:
            raise ArgumentError("--dims and --shape take 1 to 32 positive sizes, as in 256,256,128")
        return shape
    # A name may also hold a voxel size such as 1x1x2.
    found = [tuple(map(int, text.split("x"))) for text in SIZES_IN_NAME.findall(path.name.lower())]
    sizes = max(found, key=math.prod, default=(0,))
    if not min(sizes):
        raise UnsupportedError(
            "a raw file needs its size: give --dims X,Y,Z (fastest axis first) "
            "or --shape Z,Y,X, and --dtype"
        )
    return sizes[::-1]


def _dtype(path: Path, options: ReadOptions) -> np.dtype:
    named = _DTYPE_IN_NAME.findall(path.name.lower())
    name = options.dtype or (named[-1] if named else _DTYPE_OF_SUFFIX.get(path.suffix.lower()))
    if name is None:
        raise UnsupportedError(
            "a raw file needs its sample type: give --dtype, as in --dtype uint8"
        )
    if options.endian not in ("little", "big"):
        raise ArgumentError("--endian is little or big")
    try:
        dtype = np.dtype(_C_TYPES.get(name, name))
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if not checks.is_numeric(dtype):
        raise ArgumentError(f"--dtype {name} is unknown; use one such as uint8, int16 or float32")
    return checks.with_byte_order(dtype, options.endian == "big" or name.startswith(">"))


def _check_size(size: int, variable: Variable, offset: int) -> None:
    if size == offset + variable.nbytes:
        return
    itemsize, rest = divmod(size - offset, variable.samples)
    fix = f"check {_flag(variable)} and --dtype"
    if not rest and itemsize in (1, 2, 4, 8):
        fix = f"a --dtype of {8 * itemsize} bits would fit"
    elif size > offset + variable.nbytes:
        fix += f", or skip a header with --offset {size - variable.nbytes}"
    sizes = "×".join(map(str, variable.listed(variable.shape)))
    raise InputError(
        f"the file has {size} bytes, but {sizes} samples of {variable.dtype} "
        f"need {offset + variable.nbytes}; {fix}"
    )


def _flag(variable: Variable) -> str:
    return "--dims" if variable.fastest_first else "--shape"


def _flag_with(variable: Variable, shape: Shape) -> str:
    return f"{_flag(variable)} {','.join(map(str, variable.listed(shape)))}"


def _order_notes(file: BinaryIO, array: FileArray, variable: Variable) -> list[str]:
    """Mixing up the two orders gives the right size, so only the samples can reveal it."""
    shape = tuple(length for length in array.shape if length > 1)
    if shape == shape[::-1]:
        return []
    lags = [
        math.prod(sizes[:count]) for sizes in (shape[::-1], shape) for count in range(1, len(shape))
    ]
    run = min(_PROBE_SAMPLES, variable.samples - max(lags))
    starts = np.linspace(0, variable.samples - max(lags) - run, _PROBES + 2)[1:-1].astype(int)

    def probe(lag: int) -> np.ndarray:
        pieces = []
        for start in starts.tolist():
            file.seek(array.offset + (start + lag) * array.dtype.itemsize)
            pieces.append(file.read(run * array.dtype.itemsize))
        return np.frombuffer(b"".join(pieces), array.dtype).astype(np.float64)

    with np.errstate(all="ignore"):
        base = probe(0)
        steps = np.abs([probe(lag) - base for lag in lags])
        given, other = np.split(steps.sum(axis=1, where=np.isfinite(steps).all(axis=0)), 2)
    if not (other[0] < _FAR_SMOOTHER * given[0] and other.sum() < given.sum()):
        return []
    flag = _flag_with(variable, array.shape[::-1])
    return [f"the data is far smoother with its axes reversed; if that is right, use {flag}"]


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    with open(path, "wb") as file:
        write_stream(source, file)
    variable = source.description.variables[0]
    if source.description.format == "raw" and not variable.region:
        return []
    note = f"the raw file has {_flag_with(variable, variable.shape)} --dtype {variable.dtype}"
    if variable.colour:
        layout = "as planes of each frame" if "U" in variable.colour else "interleaved"
        note += f", with {variable.colour} {layout}"
    return [note]


def write_stream(source: Source, stream: BinaryIO) -> list[str]:
    variable = source.description.variables[0]
    dtype = checks.with_byte_order(variable.dtype, source.description.metadata.get("big_endian"))
    header = attachment(source, "header")
    # A header of unknown layout cannot be corrected for a part of the volume.
    if header is not None and not variable.region:
        shutil.copyfileobj(header, stream)
    if "U" not in variable.colour:
        write_samples(stream, source, dtype)
        return []
    for _, planes in source.slabs(0):
        for frame in zip(*planes, strict=True):
            for plane in frame:
                write_array(stream, plane, dtype)
    return []
