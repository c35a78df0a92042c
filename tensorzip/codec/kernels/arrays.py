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
    coding_ints,
    factor_at,
    factor_ints,
    quantise_column,
    read_factor,
    reflector,
    rotation,
    write_factor,
)
from cython.cimports.tensorzip.codec.kernels.linear import whole_view
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch
from cython.cimports.tensorzip.codec.kernels.tables import CORRECTION, RESIDUAL, SCALAR

FAMILIES = {"scalar": SCALAR, "residual": RESIDUAL, "correction": CORRECTION}
LARGEST_LEVEL = LEVEL_MASK
COLUMN_ROUNDING = 0.42


@cython.cfunc
def _rows(shape: tuple) -> tuple:
    return tuple([side for side in shape if side > 1]) or (1,)


def write_integers(writer: Writer, values: np.ndarray, family: str) -> None:
    """Write integers with the tables of one of FAMILIES. No magnitude may pass LARGEST_LEVEL."""
    levels: cython.int[::1] = np.ascontiguousarray(values, np.intc).reshape(-1)
    view, scratch = whole_view(_rows(values.shape)), Scratch()
    spare = cast(p_int, scratch.take(scan_ints(values.size), 4))
    first: cython.int = FAMILIES[family]
    with cython.nogil:
        write_levels(writer, cython.address(levels[0]), cython.address(view), first, spare)


def read_integers(reader: Reader, shape: tuple, family: str) -> np.ndarray:
    values = np.empty(shape, np.intc)
    levels: cython.int[::1] = values.reshape(-1)
    view, scratch = whole_view(_rows(shape)), Scratch()
    spare = cast(p_int, scratch.take(scan_ints(values.size), 4))
    first: cython.int = FAMILIES[family]
    with cython.nogil:
        read_levels(reader, cython.address(levels[0]), cython.address(view), first, spare)
    return values


def write_trellis_core(writer: Writer, core: np.ndarray, step: float) -> np.ndarray:
    """Quantise and write a core, and return what a reader finds."""
    values: cython.double[::1] = np.array(core, np.float64, order="C").reshape(-1)
    out: cython.double[::1] = np.empty(core.size)
    view, scratch = whole_view(core.shape), Scratch()
    coding = new_coding(scratch, core.size, step, 1)
    coarse = cast(p_double, scratch.take(core.size, 8))
    source, target = cython.address(values[0]), cython.address(out[0])
    with cython.nogil:
        write_core(writer, cython.address(coding), source, cython.address(view), target, coarse)
    return np.reshape(out, core.shape) * step


def read_trellis_core(reader: Reader, shape: tuple, step: float) -> np.ndarray:
    core = np.empty(shape)
    out: cython.double[::1] = core.reshape(-1)
    view, scratch = whole_view(shape), Scratch()
    coding = new_coding(scratch, core.size, step, 1)
    coarse = cast(p_double, scratch.take(core.size, 8))
    target = cython.address(out[0])
    with cython.nogil:
        read_core(reader, cython.address(coding), cython.address(view), target, coarse)
    return core * step


@cython.cfunc
@cython.nogil
def _reflect(
    vector: p_double, pivot: cython.int, mirror: p_double, length: cython.int
) -> cython.void:
    """Move the pivot to the front of `vector`, and apply the Householder reflection `mirror`."""
    moved = vector[pivot]
    memmove(vector + 1, vector, pivot * cython.sizeof(cython.double))
    vector[0] = moved
    along = 0.0
    for i in range(length):
        along += mirror[i] * vector[i]
    for i in range(length):
        vector[i] -= along * mirror[i]


def write_columns(writer: Writer, columns: np.ndarray, steps: cython.double[::1]) -> np.ndarray:
    """Write orthonormal columns (side × rank, in DCT coordinates); return what a reader finds.

    Each quantised column takes one direction, and the later ones are reflected to leave it out:

        vectors:  | column 0 . . . . . . . . |
                  | taken | column 1 . . . . |
                  | taken | taken | column 2 |
    """
    side: cython.int = columns.shape[0]
    rank: cython.int = columns.shape[1]
    vectors: cython.double[:, ::1] = np.array(columns.T, np.float64, order="C")
    rounding: cython.double[::1] = np.full(side, COLUMN_ROUNDING)
    out: cython.double[:, ::1] = np.empty((side, rank))
    scratch = Scratch()
    pool = cast(p_int, scratch.take(factor_ints(side, rank), 4))
    factor = factor_at(pool, side, min(rank, side - 1))
    spare = cast(p_int, scratch.take(coding_ints(side * rank), 4))
    mirror = cast(p_double, scratch.take(side + rank, 8))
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


def read_columns(reader: Reader, side: cython.int, rank: cython.int) -> np.ndarray:
    out: cython.double[:, ::1] = np.empty((side, rank))
    scratch = Scratch()
    pool = cast(p_int, scratch.take(factor_ints(side, rank), 4))
    spare = cast(p_int, scratch.take(coding_ints(side * rank), 4))
    mirror = cast(p_double, scratch.take(side + rank, 8))
    with cython.nogil:
        factor = read_factor(reader, side, rank, pool, spare)
        rotation(cython.address(factor), rank, cython.address(out[0, 0]), mirror)
    return np.asarray(out)
