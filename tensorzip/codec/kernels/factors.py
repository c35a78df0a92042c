# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Factor matrices as quantised rotations of the DCT.

Column r names one of the `side - r` directions that are still free, its pivot, and gives its other
free coordinates relative to the pivot's. The pivot moves to place r, and a Householder reflection
turns it into the column. The result is orthonormal however coarse the coordinates are.
"""

import cython
from cython import cast, p_double, p_int, pointer
from cython.cimports.libc.math import exp2, fabs, log2, sqrt
from cython.cimports.libc.string import memcpy, memmove, memset
from cython.cimports.tensorzip.codec.kernels.contexts import read_levels, scan_ints, write_levels
from cython.cimports.tensorzip.codec.kernels.entropy import Reader, Writer
from cython.cimports.tensorzip.codec.kernels.factors import MAX_FINENESS, Factor
from cython.cimports.tensorzip.codec.kernels.linear import View
from cython.cimports.tensorzip.codec.kernels.tables import COLUMNS, FACTOR, FINENESS, PIVOT, WIDTH


def factor_at(pool: p_int, side: cython.int, count: cython.int) -> Factor:
    """Lay out a factor of up to `count` columns in `factor_ints` integers.

    pool:  | pivots | fineness | levels       |
             count    count      count × side
    """
    return Factor(side, count, pool, pool + count, pool + 2 * count)


def factor_ints(side: cython.int, count: cython.int) -> cython.int:
    return count * (side + 2)


def coding_ints(levels: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Return how many spare integers it takes to write or read a factor with this many levels.

    spare:  | the levels, without their last columns of zeros | the scan's parts |
    """
    return levels + scan_ints(levels)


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
    free = factor.side - column
    pivot: cython.int = 0
    for i in range(free):
        if fabs(vector[i]) > fabs(vector[pivot]):
            pivot = i
    wanted = 0.5 + 2 * log2(fabs(vector[pivot]) / step)
    fineness = cast(cython.int, min(wanted, cast(cython.double, MAX_FINENESS))) if wanted > 0 else 0
    scale = exp2(0.5 * fineness) / vector[pivot] if vector[pivot] != 0 else 0.0
    levels = factor.levels + column * factor.side
    memset(levels, 0, factor.side * cython.sizeof(cython.int))
    for i in range(free):
        if i != pivot:
            scaled = vector[i] * scale
            magnitude = cast(cython.int, fabs(scaled) + rounding[i])
            levels[i - (i > pivot)] = -magnitude if scaled < 0 else magnitude
    factor.pivots[column] = pivot
    factor.fineness[column] = fineness


def reflector(factor: pointer[Factor], column: cython.int, out: p_double) -> cython.int:
    """Write w, for which I − wwᵀ takes the pivot to minus the column, and return its length."""
    levels = factor.levels + column * factor.side
    length = factor.side - column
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
    """Write the first `rank` columns in DCT coordinates (side × rank).

    spare:  | mirror: side | along: rank |
    """
    row_bytes = rank * cython.sizeof(cython.double)
    memset(out, 0, factor.side * row_bytes)
    for i in range(rank):
        out[i * rank + i] = 1
    mirror, along = spare, spare + factor.side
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
def _octave(length: cython.int) -> cython.int:
    """Return 0 for a length of 1, 1 for 2 to 3, 2 for 4 to 7 and so on, up to 7."""
    octave: cython.int = 0
    while octave < 7 and length >> (octave + 1):
        octave += 1
    return octave


@cython.cfunc
@cython.nogil
def _matrix_view(count: cython.int, width: cython.int) -> View:
    matrix = cython.declare(View)
    matrix.axes, matrix.shape[0], matrix.shape[1] = 2, count, width
    return matrix


def write_factor(
    writer: Writer, factor: pointer[Factor], rank: cython.int, spare: p_int
) -> cython.void:
    """Write the columns that a core of this rank uses."""
    count = min(factor.count, rank)
    writer.number(COLUMNS + _octave(rank), count)
    width: cython.int = 0
    fineness: cython.int = 0
    for column in range(count):
        writer.number(PIVOT + min(column, 3), factor.pivots[column])
        change: cython.int = factor.fineness[column] - fineness
        writer.number(FINENESS + min(column, 3), 2 * change - 1 if change > 0 else -2 * change)
        fineness += change
        for i in range(width, factor.side):
            if factor.levels[column * factor.side + i]:
                width = i + 1
    if count:
        writer.number(WIDTH + _octave(factor.side), factor.side - 1 - width)
    if width:
        for column in range(count):
            memcpy(spare + column * width, factor.levels + column * factor.side, 4 * width)
        matrix = _matrix_view(count, width)
        write_levels(writer, spare, cython.address(matrix), FACTOR, spare + count * width)


def read_factor(
    reader: Reader, side: cython.int, rank: cython.int, pool: p_int, spare: p_int
) -> Factor:
    count = reader.number(COLUMNS + _octave(rank), min(rank, side - 1))
    factor = factor_at(pool, side, count)
    fineness: cython.int = 0
    for column in range(count):
        factor.pivots[column] = reader.number(PIVOT + min(column, 3), side - 1 - column)
        change = reader.number(FINENESS + min(column, 3), 2 * MAX_FINENESS)
        fineness += (change + 1) // 2 if change & 1 else -(change // 2)
        reader.damaged |= not 0 <= fineness <= MAX_FINENESS
        factor.fineness[column] = 0 if reader.damaged else fineness
    memset(factor.levels, 0, 4 * count * side)
    width = side - 1 - reader.number(WIDTH + _octave(side), side - 1) if count else 0
    if width:
        matrix = _matrix_view(count, width)
        read_levels(reader, spare, cython.address(matrix), FACTOR, spare + count * width)
        for column in range(count):
            memcpy(factor.levels + column * side, spare + column * width, 4 * width)
    return factor
