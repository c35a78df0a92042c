# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""A tile's ranks, which are the shape of the corner of its core that is worth coding.

`last` holds the grades of the tile before, which are the context.
"""

import cython
from cython import bint, p_int, pointer
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.entropy import Reader, Writer
from cython.cimports.tensorzip.codec.kernels.linear import MAX_AXES, MAX_SIDE, View, volume
from cython.cimports.tensorzip.codec.kernels.ranks import ALL_SLICES
from cython.cimports.tensorzip.codec.kernels.tables import RANK

# A rank is coded as a grade: one of these shares of the side, in 256ths.
_SHARES = cython.declare(cython.int[17])
_SHARES = [0, 1, 3, 6, 11, 18, 27, 38, 52, 68, 86, 107, 131, 158, 188, 221, 256]

# In squared steps: what a coefficient must pass to gain from a level, and what it costs to keep
# a zero and a slice.
WORTH_CODING = cython.declare(cython.const[cython.double], 0.45)
ZERO_PRICE = cython.declare(cython.const[cython.double], 0.0001)
SLICE_PRICE = cython.declare(cython.const[cython.double], 0.1)


@cython.cfunc
@cython.nogil
def _rank(grade: cython.int, side: cython.int) -> cython.int:
    return min(max(grade, (side * _SHARES[grade] + 255) >> 8), side)


@cython.cfunc
@cython.nogil
def _rank_table(last: p_int, corner: pointer[View], axis: cython.int) -> cython.int:
    side = corner.shape[axis]
    length_class: cython.int = (side > 4) + (side > 8) + (side > 16)
    return RANK + 6 * length_class + (last[axis] + 2) // 4 + (last[axis] == 16)


@cython.cfunc
@cython.nogil
def _worth_by_slice(
    core: pointer[cython.floating], view: pointer[View], floor: cython.float, worth: cython.p_float
) -> cython.void:
    """Write the squared error that coding each slice removes, at axis × MAX_SIDE + slice."""
    index = cython.declare(cython.int[MAX_AXES])
    inner = view.axes - 1
    length, columns = view.shape[inner], worth + inner * MAX_SIDE
    for axis in range(view.axes):
        index[axis] = 0
        memset(worth + axis * MAX_SIDE, 0, 4 * view.shape[axis])
    zero: cython.float = 0
    total: cython.float
    for _ in range(volume(view) // length):
        total = 0
        for k in range(length):
            value: cython.float = core[k]
            excess: cython.float = max(value * value - floor, zero)
            columns[k] += excess
            total += excess
        core += length
        carry: cython.int = 1
        for axis in range(inner - 1, -1, -1):
            worth[axis * MAX_SIDE + index[axis]] += total
            index[axis] += carry
            carry = index[axis] == view.shape[axis]
            index[axis] *= 1 - carry


def write_ranks(
    writer: Writer,
    last: p_int,
    core: pointer[cython.floating],
    corner: pointer[View],
    step: cython.double,
) -> bint:
    """Crop a whole core's view to the slices worth coding, write the ranks, and say if any is."""
    worth = cython.declare(cython.float[ALL_SLICES])
    grades = cython.declare(cython.int[MAX_AXES])
    unit = step * step
    _worth_by_slice(core, corner, WORTH_CODING * unit, worth)
    empty: bint = False
    for axis in range(corner.axes):
        side = corner.shape[axis]
        price = (ZERO_PRICE * volume(corner) / side + SLICE_PRICE) * unit
        gain = best = 0.0
        rank: cython.int = side
        for i in range(side - 1, -1, -1):
            gain += price - worth[axis * MAX_SIDE + i]
            if gain > best:
                best, rank = gain, i
        grades[axis] = 0
        while _rank(grades[axis], side) < rank:
            grades[axis] += 1
        empty |= rank == 0
    if empty:
        writer.symbol(_rank_table(last, corner, 0), 0)
        last[0] = 0
        return False
    for axis in range(corner.axes):
        side = corner.shape[axis]
        coded: cython.int = 16 if _rank(grades[axis], side) == side else grades[axis]
        if side > 1 or axis == 0:
            writer.symbol(_rank_table(last, corner, axis), coded)
        last[axis], corner.shape[axis] = coded, _rank(coded, side)
    return True


def read_ranks(reader: Reader, last: p_int, corner: pointer[View]) -> bint:
    """Crop a whole core's view to the ranks that are read, and say if anything is left."""
    for axis in range(corner.axes):
        side = corner.shape[axis]
        coded = reader.symbol(_rank_table(last, corner, axis), 16) if side > 1 or axis == 0 else 16
        last[axis], corner.shape[axis] = coded, _rank(coded, side)
        if coded == 0:
            return False
    return True
