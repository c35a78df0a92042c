# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""What coefficients cost, estimated on the fibres that matter. Values are in units of the step."""

import cython
from cython import cast, p_float, pointer
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.fibres import Fibres, FloatBits
from cython.cimports.tensorzip.codec.kernels.linear import View, volume

# A coefficient z costs ½·log2(1 + SHARPNESS·z²) bits.
SHARPNESS = cython.declare(cython.const[cython.float], 9)
# The square below which a coefficient is as good as zero.
NEVER_CODED = cython.declare(cython.const[cython.float], 0.25)


@cython.cfunc
@cython.inline
@cython.nogil
def _log2_1p(x: cython.float) -> cython.float:
    """Return log2(1 + x), straight between powers of two. Unlike libm's, it vectorises."""
    number = cython.declare(FloatBits)
    number.value = x + cast(cython.float, 1)
    return cast(cython.float, number.bits - 0x3F800000) * cast(cython.float, 1.0 / 0x800000)


def bit_cost(values: pointer[cython.floating], count: cython.int) -> cython.float:
    """Estimate bits plus error smoothly, at the exchange rate that the step sets."""
    total: cython.float = 0
    for i in range(count):
        value: cython.float = values[i]
        total += _log2_1p(SHARPNESS * value * value)
    return total / 2


def fibres_cost(drawn: pointer[Fibres], fibres: p_float) -> cython.float:
    """Estimate the whole view's cost, up to a constant, if the drawn fibres were `fibres`."""
    count, costs, weights = drawn.count, drawn.spare, drawn.weights
    one: cython.float = 1
    memset(costs, 0, count * cython.sizeof(cython.float))
    for j in range(0, drawn.side - 1, 2):
        # One logarithm serves two coefficients.
        upper, lower = fibres + j * count, fibres + (j + 1) * count
        for f in range(count):
            first: cython.float = SHARPNESS * upper[f] * upper[f]
            second: cython.float = SHARPNESS * lower[f] * lower[f]
            costs[f] += _log2_1p(first * (second + one) + second)
    if drawn.side & 1:
        upper = fibres + (drawn.side - 1) * count
        for f in range(count):
            costs[f] += _log2_1p(SHARPNESS * upper[f] * upper[f])
    total: cython.float = 0
    for f in range(count):
        total += costs[f] * weights[f]
    return total / 2


@cython.cfunc
@cython.inline
@cython.nogil
def _raised(value: cython.float) -> cython.float:
    return max(value * value, NEVER_CODED)


@cython.cfunc
@cython.nogil
def _fibre_energies(
    values: pointer[cython.floating],
    outer: cython.int,
    side: cython.int,
    inner: cython.int,
    out: p_float,
) -> cython.void:
    """Write each fibre's energy, with every square raised to at least NEVER_CODED."""
    total: cython.float
    for i in range(outer):
        if inner == 1:
            total = 0
            for j in range(side):
                total += _raised(values[i * side + j])
            out[i] = total
            continue
        sums = out + i * inner
        memset(sums, 0, inner * cython.sizeof(cython.float))
        for j in range(0, side - 1, 2):
            row = values + (i * side + j) * inner
            for k in range(inner):
                sums[k] += _raised(row[k]) + _raised(row[inner + k])
        for k in range(inner if side & 1 else 0):
            sums[k] += _raised(values[((i + 1) * side - 1) * inner + k])


def draw_fibres(
    values: pointer[cython.floating],
    view: pointer[View],
    axis: cython.int,
    most: cython.int,
    drawn: pointer[Fibres],
) -> cython.void:
    """Draw up to `most` fibres of a packed view, evenly spaced by how much each can gain."""
    side, inner = view.shape[axis], view.strides[axis]
    fibres = volume(view) // side
    importance = drawn.spare
    _fibre_energies(values, fibres // inner, side, inner, importance)
    total: cython.float = 0
    zero: cython.float = 0
    quiet: cython.float = NEVER_CODED * side * 1.0001
    for fibre in range(fibres):
        importance[fibre] = _log2_1p(2 * max(importance[fibre] - quiet, zero))
        total += importance[fibre]
    rate: cython.float = min(most / (total + 1e-9), 1.0)
    credit: cython.double = 0.5
    one: cython.float = 1
    least: cython.float = 1e-6
    count: cython.int = 0
    starts, weights = drawn.starts, drawn.weights
    for fibre in range(fibres):
        chance: cython.float = min(one, importance[fibre] * rate)
        credit += chance
        starts[count], weights[count] = fibre, chance
        count += cast(cython.int, credit) > count
    for f in range(count):
        starts[f] += starts[f] // inner * inner * (side - 1)
        weights[f] = one / max(weights[f], least)
    for j in range(0, side, 2):
        # Two rows at a time; the last of an odd number is copied twice.
        other = min(j + 1, side - 1)
        upper, lower = drawn.values + j * count, drawn.values + other * count
        first, second = values + j * inner, values + other * inner
        for f in range(count):
            upper[f], lower[f] = first[starts[f]], second[starts[f]]
    drawn.side, drawn.count = side, count
