"""NumPy's .npy files."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from tensorzip.core.dataset import Description, Source, Variable, slab_boxes
from tensorzip.core.regions import Shape
from tensorzip.formats.common import checks
from tensorzip.formats.common.arrays import user_shape
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import full_size_spool, write_array, write_samples
from tensorzip.formats.common.sources import FileSource
from tensorzip.storage.file_array import FileArray


def read(path: Path, options: ReadOptions) -> FileSource:
    with checks.reading("the .npy header"), open(path, "rb") as file:
        shape, fortran, dtype = read_header(file)
        offset = file.tell()
    variable = describe(shape, fortran, dtype)
    checks.check_length(path, offset, shape, dtype)
    metadata = checks.without_defaults(big_endian=checks.is_big_endian(dtype))
    array = FileArray(path, variable.shape, dtype, offset)
    return FileSource(Description("npy", (variable,), metadata), [array])


def read_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype]:
    """The shape, whether it is in Fortran order, and the dtype."""
    if npy_format.read_magic(file) == (1, 0):
        return npy_format.read_array_header_1_0(file)
    return npy_format.read_array_header_2_0(file)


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
    write_variable(stream, source, 0, source.description.metadata.get("big_endian"))
    return []


def write_variable(stream: Any, source: Source, index: int, big_endian: object) -> None:
    variable = source.description.variables[index]
    dtype = checks.with_byte_order(variable.dtype, big_endian)
    shape = tuple(map(int, user_shape(variable)))
    header = {"descr": dtype.str, "fortran_order": variable.transposed, "shape": shape}
    npy_format.write_array_header_1_0(stream, header)
    if not (variable.transposed and variable.colour):
        write_samples(stream, source, dtype, index)
        return
    # In Fortran order the colour axis is the slowest, so one plane follows another.
    with full_size_spool(source, index, None) as spool:
        for plane in spool.readers():
            for box in slab_boxes(variable):
                write_array(stream, plane[box], dtype)
