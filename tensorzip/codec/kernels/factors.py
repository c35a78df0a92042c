# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Factor matrices as quantised rotations of the DCT.

Column r names one of the `size - r` directions that are still free, its pivot, and gives its other
free coordinates relative to the pivot's. The pivot moves to place r, and a Householder reflection
turns it into the column. The result is orthonormal however coarse the coordinates are.
"""

import cython
from cython import cast, p_double, p_int, pointer
from cython.cimports.libc.math import exp2, fabs, log2, sqrt
from cython.cimports.libc.string import memcpy, memmove, memset
from cython.cimports.tensorzip.codec.kernels.contexts import read_levels, write_levels
from cython.cimports.tensorzip.codec.kernels.entropy import Reader, Writer
from cython.cimports.tensorzip.codec.kernels.factors import MAX_FINENESS, Factor
from cython.cimports.tensorzip.codec.kernels.linear import Tile
from cython.cimports.tensorzip.codec.kernels.tables import COLUMNS, FACTOR, FINENESS, PIVOT, WIDTH


def factor_at(pool: p_int, size: cython.int, count: cython.int) -> Factor:
    """Lay out a factor of up to `count` columns in `factor_ints` integers."""
    return Factor(size, count, pool, pool + count, pool + 2 * count)


def factor_ints(size: cython.int, count: cython.int) -> cython.int:
    return count * (size + 2)


def quantise_column(
    factor: pointer[Factor],
    column: cython.int,
    vector: p_double,
    step: cython.double,
    rounding: p_double,
) -> cython.void:
    """Store a unit vector over the free directions, each coordinate to within about `step`.

    A magnitude rounds up when its fraction is over `1 - rounding[coordinate]`.
    """
    free = factor.size - column
    pivot: cython.int = 0
    for i in range(free):
        if fabs(vector[i]) > fabs(vector[pivot]):
            pivot = i
    wanted = 0.5 + 2 * log2(fabs(vector[pivot]) / step)
    fineness = cast(cython.int, min(wanted, cast(cython.double, MAX_FINENESS))) if wanted > 0 else 0
    scale = exp2(0.5 * fineness) / vector[pivot] if vector[pivot] != 0 else 0.0
    levels = factor.levels + column * factor.size
    memset(levels, 0, factor.size * cython.sizeof(cython.int))
    for i in range(free):
        if i != pivot:
            scaled = vector[i] * scale
            magnitude = cast(cython.int, fabs(scaled) + rounding[i])
            levels[i - (i > pivot)] = -magnitude if scaled < 0 else magnitude
    factor.pivots[column] = pivot
    factor.fineness[column] = fineness


def reflector(factor: pointer[Factor], column: cython.int, out: p_double) -> cython.int:
    """Write w, for which I − wwᵀ takes the pivot to minus the column, and return its length."""
    levels = factor.levels + column * factor.size
    length = factor.size - column
    while length > 1 and levels[length - 2] == 0:
        length -= 1
    step = exp2(-0.5 * factor.fineness[column])
    energy = 1.0
    for i in range(1, length):
        out[i] = levels[i - 1] * step
        energy += out[i] * out[i]
    norm = sqrt(energy)
    out[0] = 1 + norm
    scale = 1 / sqrt(norm * out[0])
    for i in range(length):
        out[i] *= scale
    return length


def rotation(
    factor: pointer[Factor], rank: cython.int, out: p_double, spare: p_double
) -> cython.void:
    """Write the first `rank` columns in DCT coordinates (size × rank). `spare`: size + rank."""
    row_bytes = rank * cython.sizeof(cython.double)
    memset(out, 0, factor.size * row_bytes)
    for i in range(rank):
        out[i * rank + i] = 1
    mirror, along = spare, spare + factor.size
    for column in range(min(factor.count, rank) - 1, -1, -1):
        rows = out + column * rank
        length = reflector(factor, column, mirror)
        memset(along, 0, row_bytes)
        for i in range(length):
            weight, row = mirror[i], rows + i * rank
            if weight != 0:
                for j in range(column, rank):
                    along[j] += weight * row[j]
        for i in range(length):
            weight, row = mirror[i], rows + i * rank
            if weight != 0:
                for j in range(column, rank):
                    row[j] -= weight * along[j]
        pivot = factor.pivots[column]
        if pivot:
            memcpy(along, rows, row_bytes)
            memmove(rows, rows + rank, pivot * row_bytes)
            memcpy(rows + pivot * rank, along, row_bytes)


@cython.cfunc
@cython.nogil
def _size_class(size: cython.int) -> cython.int:
    """0 to 7 for 1, 2 to 3, 4 to 7 and so on."""
    octave: cython.int = 0
    while octave < 7 and size >> (octave + 1):
        octave += 1
    return octave


@cython.cfunc
@cython.nogil
def _level_block(count: cython.int, width: cython.int) -> Tile:
    block = cython.declare(Tile)
    block.axes, block.shape[0], block.shape[1] = 2, count, width
    return block


def write_factor(
    writer: Writer, factor: pointer[Factor], rank: cython.int, spare: p_int
) -> cython.void:
    """Write the columns that a core of this rank uses."""
    count = min(factor.count, rank)
    writer.number(COLUMNS + _size_class(rank), count)
    width: cython.int = 0
    fineness: cython.int = 0
    for column in range(count):
        writer.number(PIVOT + min(column, 3), factor.pivots[column])
        change: cython.int = factor.fineness[column] - fineness
        writer.number(FINENESS + min(column, 3), 2 * change - 1 if change > 0 else -2 * change)
        fineness += change
        for i in range(width, factor.size):
            if factor.levels[column * factor.size + i]:
                width = i + 1
    if count:
        writer.number(WIDTH + _size_class(factor.size), factor.size - 1 - width)
    if width:
        for column in range(count):
            memcpy(spare + column * width, factor.levels + column * factor.size, 4 * width)
        block = _level_block(count, width)
        write_levels(writer, spare, cython.address(block), FACTOR, spare + count * width)


def read_factor(
    reader: Reader, size: cython.int, rank: cython.int, pool: p_int, spare: p_int
) -> Factor:
    count = reader.number(COLUMNS + _size_class(rank), min(rank, size - 1))
    factor = factor_at(pool, size, count)
    fineness: cython.int = 0
    for column in range(count):
        factor.pivots[column] = reader.number(PIVOT + min(column, 3), size - 1 - column)
        change = reader.number(FINENESS + min(column, 3), 2 * MAX_FINENESS)
        fineness += (change + 1) // 2 if change & 1 else -(change // 2)
        reader.damaged |= not 0 <= fineness <= MAX_FINENESS
        factor.fineness[column] = 0 if reader.damaged else fineness
    memset(factor.levels, 0, 4 * count * size)
    width = size - 1 - reader.number(WIDTH + _size_class(size), size - 1) if count else 0
    if width:
        block = _level_block(count, width)
        read_levels(reader, spare, cython.address(block), FACTOR, spare + count * width)
        for column in range(count):
            memcpy(factor.levels + column * size, spare + column * width, 4 * width)
    return factor
