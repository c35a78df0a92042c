# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Whole NumPy arrays in a stream: integers, and the core and factors of a single large model."""

import cython
import numpy as np
from cython import cast, p_double, p_int
from cython.cimports.libc.string import memmove
from cython.cimports.tensorzip.codec.kernels.contexts import read_levels, scan_ints, write_levels
from cython.cimports.tensorzip.codec.kernels.cores import new_coding, read_core, write_core
from cython.cimports.tensorzip.codec.kernels.entropy import LEVEL_MASK, Reader, Writer
from cython.cimports.tensorzip.codec.kernels.factors import (
    factor_at,
    factor_ints,
    quantise_column,
    read_factor,
    reflector,
    rotation,
    write_factor,
)
from cython.cimports.tensorzip.codec.kernels.linear import whole_tile
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch
from cython.cimports.tensorzip.codec.kernels.tables import CORRECTION, RESIDUAL, SCALAR

FAMILIES = {"scalar": SCALAR, "residual": RESIDUAL, "correction": CORRECTION}
LARGEST_LEVEL = LEVEL_MASK
COLUMN_ROUNDING = 0.42


@cython.cfunc
def _rows(shape: tuple) -> tuple:
    return tuple([side for side in shape if side > 1]) or (1,)


def write_integers(writer: Writer, values: np.ndarray, family: str) -> None:
    """No magnitude may pass LARGEST_LEVEL."""
    levels: cython.int[::1] = np.ascontiguousarray(values, np.intc).reshape(-1)
    tile, scratch = whole_tile(_rows(values.shape)), Scratch()
    spare = cast(p_int, scratch.take(scan_ints(values.size), 4))
    first: cython.int = FAMILIES[family]
    with cython.nogil:
        write_levels(writer, cython.address(levels[0]), cython.address(tile), first, spare)


def read_integers(reader: Reader, shape: tuple, family: str) -> np.ndarray:
    values = np.empty(shape, np.intc)
    levels: cython.int[::1] = values.reshape(-1)
    tile, scratch = whole_tile(_rows(shape)), Scratch()
    spare = cast(p_int, scratch.take(scan_ints(values.size), 4))
    first: cython.int = FAMILIES[family]
    with cython.nogil:
        read_levels(reader, cython.address(levels[0]), cython.address(tile), first, spare)
    return values


def write_trellis_core(writer: Writer, core: np.ndarray, step: float) -> np.ndarray:
    """Quantise and write a core, and return what a reader finds."""
    values: cython.double[::1] = np.array(core, np.float64, order="C").reshape(-1)
    out: cython.double[::1] = np.empty(core.size)
    box, scratch = whole_tile(core.shape), Scratch()
    coding = new_coding(scratch, core.size, step, 1)
    spare = cast(p_double, scratch.take(core.size, 8))
    source, target = cython.address(values[0]), cython.address(out[0])
    with cython.nogil:
        write_core(writer, cython.address(coding), source, cython.address(box), target, spare)
    return np.reshape(out, core.shape) * step


def read_trellis_core(reader: Reader, shape: tuple, step: float) -> np.ndarray:
    core = np.empty(shape)
    out: cython.double[::1] = core.reshape(-1)
    box, scratch = whole_tile(shape), Scratch()
    coding = new_coding(scratch, core.size, step, 1)
    spare = cast(p_double, scratch.take(core.size, 8))
    target = cython.address(out[0])
    with cython.nogil:
        read_core(reader, cython.address(coding), cython.address(box), target, spare)
    return core * step


@cython.cfunc
@cython.nogil
def _reflect(
    vector: p_double, pivot: cython.int, mirror: p_double, length: cython.int
) -> cython.void:
    moved = vector[pivot]
    memmove(vector + 1, vector, pivot * cython.sizeof(cython.double))
    vector[0] = moved
    along = 0.0
    for i in range(length):
        along += mirror[i] * vector[i]
    for i in range(length):
        vector[i] -= along * mirror[i]


def write_columns(writer: Writer, columns: np.ndarray, steps: cython.double[::1]) -> np.ndarray:
    """Write orthonormal columns (size × rank, in DCT coordinates); return what a reader finds."""
    size: cython.int = columns.shape[0]
    rank: cython.int = columns.shape[1]
    vectors: cython.double[:, ::1] = np.array(columns.T, np.float64, order="C")
    rounding: cython.double[::1] = np.full(size, COLUMN_ROUNDING)
    out: cython.double[:, ::1] = np.empty((size, rank))
    scratch = Scratch()
    factor = factor_at(
        cast(p_int, scratch.take(factor_ints(size, rank), 4)), size, min(rank, size - 1)
    )
    spare = cast(p_int, scratch.take(size * rank + scan_ints(size * rank), 4))
    mirror = cast(p_double, scratch.take(size + rank, 8))
    with cython.nogil:
        for column in range(factor.count):
            vector = cython.address(vectors[column, column])
            quantise_column(
                cython.address(factor), column, vector, steps[column], cython.address(rounding[0])
            )
            length = reflector(cython.address(factor), column, mirror)
            for later in range(column + 1, factor.count):
                _reflect(
                    cython.address(vectors[later, column]), factor.pivots[column], mirror, length
                )
        write_factor(writer, cython.address(factor), rank, spare)
        rotation(cython.address(factor), rank, cython.address(out[0, 0]), mirror)
    return np.asarray(out)


def read_columns(reader: Reader, size: cython.int, rank: cython.int) -> np.ndarray:
    out: cython.double[:, ::1] = np.empty((size, rank))
    scratch = Scratch()
    pool = cast(p_int, scratch.take(factor_ints(size, rank), 4))
    spare = cast(p_int, scratch.take(size * rank + scan_ints(size * rank), 4))
    mirror = cast(p_double, scratch.take(size + rank, 8))
    with cython.nogil:
        factor = read_factor(reader, size, rank, pool, spare)
        rotation(cython.address(factor), rank, cython.address(out[0, 0]), mirror)
    return np.asarray(out)
