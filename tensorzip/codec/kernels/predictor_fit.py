# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Fitting the weights of the lossless predictor."""

import cython
from cython import cast, p_double, p_int
from cython.cimports.libc.math import rint
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.predict import LARGEST_WEIGHT, TAPS, WEIGHT_BITS
from cython.cimports.tensorzip.codec.kernels.predictor_fit import (
    COLUMNS,
    COORDINATES,
    EQUATIONS,
    Stencil,
)
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch

from tensorzip.codec.kernels.predict import NEIGHBOURS

TRAINING_SAMPLES = cython.declare(cython.const[cython.int], 3000)
ROUNDS = cython.declare(cython.const[cython.int], 3)
SHORTEST_SIDE = cython.declare(cython.const[cython.int], 5)
_neighbours = cython.declare(cython.int[COORDINATES], sum(NEIGHBOURS, ()))


@cython.cfunc
@cython.nogil
def _stencil(sides: cython.pointer[cython.Py_ssize_t]) -> Stencil:
    """A neighbour along a short axis is left out: the sample to the left stands in for it."""
    stencil = cython.declare(Stencil)
    for axis in range(3):
        stencil.first[axis], stencil.stop[axis] = axis == 2, sides[axis]
    for tap in range(TAPS):
        at: p_int = _neighbours + 3 * tap
        is_used: cython.bint = True
        for axis in range(3):
            is_used &= at[axis] == 0 or sides[axis] >= SHORTEST_SIDE
        stencil.offsets[tap] = (at[0] * sides[1] + at[1]) * sides[2] + at[2] if is_used else -1
        for axis in range(3 if is_used else 0):
            stencil.first[axis] = max(stencil.first[axis], -at[axis])
            stencil.stop[axis] = min(stencil.stop[axis], sides[axis] - at[axis])
    stencil.offsets[TAPS] = 0
    return stencil


@cython.cfunc
@cython.nogil
def _gather(values: p_int, sides: cython.pointer[cython.Py_ssize_t], table: p_double) -> cython.int:
    """Write a row for each of some samples from all over whose neighbours all lie inside."""
    stencil, size = _stencil(sides), sides[0] * sides[1] * sides[2]
    picks: cython.int = min(size, TRAINING_SAMPLES)
    count: cython.int = 0
    for pick in range(picks):
        index = rest = cast(cython.Py_ssize_t, pick * (size - 1.0) / max(picks - 1, 1))
        is_inside: cython.bint = True
        for axis in range(2, -1, -1):
            is_inside &= stencil.first[axis] <= rest % sides[axis] < stencil.stop[axis]
            rest //= sides[axis]
        for column in range(COLUMNS if is_inside else 0):
            difference = values[index + stencil.offsets[column]] - values[index - 1]
            table[count * COLUMNS + column] = difference
        count += is_inside
    return count


@cython.cfunc
@cython.nogil
def _solve(equations: p_double, weights: p_double) -> cython.void:
    """The matrix is positive definite, so elimination needs no pivots."""
    for pivot in range(TAPS):
        for row in range(TAPS):
            share = equations[row * COLUMNS + pivot] / equations[pivot * COLUMNS + pivot]
            for column in range(COLUMNS if row != pivot else 0):
                equations[row * COLUMNS + column] -= share * equations[pivot * COLUMNS + column]
    for tap in range(TAPS):
        weights[tap] = equations[tap * COLUMNS + TAPS] / equations[tap * COLUMNS + tap]


@cython.cfunc
@cython.nogil
def _improve(
    table: p_double, count: cython.int, weights: p_double, is_first: cython.bint
) -> cython.void:
    """A round of least squares, in which samples count less the worse they were predicted."""
    equations = cython.declare(cython.double[EQUATIONS])
    memset(equations, 0, cython.sizeof(equations))
    trusted: cython.double = 0
    for sample in range(count):
        row = table + sample * COLUMNS
        error = row[TAPS]
        for tap in range(TAPS):
            error -= weights[tap] * row[tap]
        trust: cython.double = 1.0 if is_first else 1 / (abs(error) + 1)
        trusted += trust
        for tap in range(TAPS):
            weighted = trust * row[tap]
            for column in range(COLUMNS):
                equations[tap * COLUMNS + column] += weighted * row[column]
    ridge = trusted / count
    for tap in range(TAPS):
        ridge += 1e-9 * equations[tap * COLUMNS + tap]
    for tap in range(TAPS):
        equations[tap * COLUMNS + tap] += ridge
    _solve(equations, weights)


def fit_weights(values: cython.int[:, :, ::1]) -> list[int]:
    """Least squares, reweighted toward least magnitudes, at samples spread over the volume."""
    scratch = Scratch()
    table = cast(p_double, scratch.take(TRAINING_SAMPLES * COLUMNS, 8))
    weights = cython.declare(cython.double[TAPS])
    with cython.nogil:
        memset(weights, 0, cython.sizeof(weights))
        count = _gather(cython.address(values[0, 0, 0]), values.shape, table)
        for done in range(ROUNDS if count else 0):
            _improve(table, count, weights, done == 0)
        for tap in range(TAPS):
            scaled = rint(weights[tap] * (1 << WEIGHT_BITS))
            weights[tap] = min(max(scaled, -1.0 * LARGEST_WEIGHT), LARGEST_WEIGHT)
    return [cast(cython.int, weights[tap]) for tap in range(TAPS)]
