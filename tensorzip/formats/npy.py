"""NumPy's .npy files."""

import io
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from tensorzip.core.dataset import CONTENT, OPAQUE, Description, Source, Variable, slab_boxes
from tensorzip.core.regions import Shape
from tensorzip.errors import InputError
from tensorzip.formats import opaque
from tensorzip.formats.common import checks, skeleton
from tensorzip.formats.common.arrays import user_shape
from tensorzip.formats.common.content import Content
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import full_size_spool, write_array, write_samples
from tensorzip.formats.common.sources import FileSource

_LONGEST_HEADER = 1 << 20
"""NumPy's own limit is too low for a record of some hundred fields."""


def read(path: Path, options: ReadOptions) -> FileSource:
    content = Content(path)
    with checks.reading("the .npy header"), content.open() as file:
        shape, fortran, dtype = read_header(file)
        offset = file.tell()
        file.seek(0)
        header = file.read(offset)
    if why := checks.obstacle(shape, dtype):
        if not dtype.hasobject:
            content.check_holds(offset, shape, dtype)
        return opaque.carried(path, why)
    variable = describe(shape, fortran, dtype)
    metadata = checks.without_defaults(big_endian=checks.is_big_endian(dtype))
    source = content.source(Description("npy", (variable,), metadata), offset, dtype)
    if more := content.size() - offset - variable.nbytes:
        source.notes = [f"the {more:,} bytes that follow the first array are kept exactly"]
    elif header == usual_header(variable, dtype):
        source.kept = {}
    return source


def read_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype]:
    """The shape, whether it is in Fortran order, and the dtype."""
    is_first = npy_format.read_magic(file) == (1, 0)
    parse: Any = npy_format.read_array_header_1_0 if is_first else npy_format.read_array_header_2_0
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # NumPy warns of headers from Python 2.
        shape, fortran, dtype = parse(file, _LONGEST_HEADER)
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape is {shape}")
    return shape, fortran, dtype


def describe(shape: Shape, fortran: bool, dtype: np.dtype) -> Variable:
    native = checks.checked_dtype(shape, dtype)
    stored = shape[::-1] if fortran else shape
    return Variable(stored, native, fastest_first=fortran, transposed=fortran)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    with open(path, "wb") as file:
        write_stream(source, file)
    colour = source.description.variables[0].colour
    return [f"the last axis holds {', '.join(colour)}"] if "U" in colour else []


def write_stream(source: Source, stream: Any) -> list[str]:
    stored = skeleton.load(source)
    if stored and stored.fits:
        stored.restore(stream)
    else:
        write_variable(stream, source, 0, source.description.metadata.get("big_endian"))
    return []


def write_variable(
    stream: Any, source: Source, index: int, big_endian: object, header: bytes = b""
) -> None:
    """`header` is the source's own, which is written if it still describes the variable."""
    variable = source.description.variables[index]
    dtype = checks.with_byte_order(variable.dtype, big_endian)
    usual = usual_header(variable, dtype)
    stream.write(header if header and _stored_fields(header) == _stored_fields(usual) else usual)
    if not (variable.transposed and variable.colour):
        write_samples(stream, source, dtype, index)
        return
    # In Fortran order the colour axis is the slowest, so one plane follows another.
    with full_size_spool(source, index, None) as spool:
        for plane in spool.readers():
            for box in slab_boxes(variable):
                write_array(stream, plane[box], dtype)


def _stored_fields(header: bytes) -> tuple[Shape, bool, np.dtype]:
    file = io.BytesIO(header)
    with checks.reading("the stored .npy header"):
        fields = read_header(file)
    checks.check_stored(file.tell() == len(header), ".npy header")
    return fields


def usual_header(variable: Variable, dtype: np.dtype) -> bytes:
    header, shape = io.BytesIO(), tuple(map(int, user_shape(variable)))
    fields = {"descr": dtype.str, "fortran_order": variable.transposed, "shape": shape}
    npy_format.write_array_header_1_0(header, fields)
    return header.getvalue()


def carried_source(array: np.ndarray) -> FileSource:
    """An array that cannot be a variable, as the .npy file that would hold it."""
    file = io.BytesIO()
    np.save(file, array)
    description = Description(OPAQUE, (), name="array.npy", size=file.tell())
    return FileSource(description, [], {CONTENT: file})


def carried_array(source: Source) -> np.ndarray:
    """The array of a .npy file that was carried as it is."""
    file = io.BufferedReader(source.attachments()[CONTENT])  # type: ignore[type-var]
    if not file.peek().startswith(npy_format.MAGIC_PREFIX):
        raise InputError("it holds a file that is no array; restore it with tensorzip decode")
    with checks.reading("the stored array"):
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError("it holds pickled objects; restore it with tensorzip decode")
        samples = bytearray(file.read())
        return np.ndarray(shape, dtype, samples, order="F" if fortran else "C")
