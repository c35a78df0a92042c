# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Learning a tile's factors, column by column, for as long as a column pays for its bits."""

import cython
from cython import cast, p_double, p_float, p_int, pointer
from cython.cimports.libc.math import log2f, sqrt, sqrtf
from cython.cimports.libc.string import memcpy, memmove, memset
from cython.cimports.tensorzip.codec.kernels.factors import (
    Factor,
    factor_at,
    factor_ints,
    quantise_column,
    reflector,
    rotation,
)
from cython.cimports.tensorzip.codec.kernels.fibres import (
    Fibres,
    bit_cost,
    draw_fibres,
    fibres_cost,
)
from cython.cimports.tensorzip.codec.kernels.learn import Learner
from cython.cimports.tensorzip.codec.kernels.linear import (
    MAX_SIDE,
    View,
    mode_product,
    multiply,
    volume,
)
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch

# The variance, in squared steps, below which a coefficient is free.
QUIET = cython.declare(cython.const[cython.float], 0.08)
POWER_STEPS = cython.declare(cython.const[cython.int], 12)
POWER_TOLERANCE = cython.declare(cython.const[cython.float], 0.003)
# What a column's pivot and fineness cost, and what its levels cost against coefficients.
COLUMN_BITS = cython.declare(cython.const[cython.float], 3)
LEVEL_COST = cython.declare(cython.const[cython.float], 1.3)
STEP_SCALE = cython.declare(cython.const[cython.double], 2.2)
COARSEST_STEP = cython.declare(cython.const[cython.double], 0.5)
# How many columns in a row may fail to pay before learning stops.
PATIENCE = cython.declare(cython.const[cython.int], 3)
BITS_PER_NAT = cython.declare(cython.const[cython.double], 1.4427)


def new_learner(scratch: Scratch, samples: cython.int, fibres_per_column: cython.int) -> Learner:
    """Make room for tiles of up to `samples` samples.

    Two buffers change jobs once an axis's columns are chosen:

                      while columns are chosen            while they are tried
        weighted    | the drawn fibres, at one loudness | the drawn fibres, rotated |
        gram        | their Gram matrix                 | the rotation, as float32  |
    """
    learner = cython.declare(Learner)
    learner.fibres_per_column = fibres_per_column
    learner.drawn.values = cast(p_float, scratch.take(samples, 4))
    learner.drawn.weights = cast(p_float, scratch.take(samples, 4))
    learner.drawn.starts = cast(p_int, scratch.take(samples, 4))
    learner.drawn.spare = cast(p_float, scratch.take(samples, 4))
    learner.weighted = cast(p_float, scratch.take(samples, 4))
    learner.gram = cast(p_float, scratch.take(MAX_SIDE * MAX_SIDE, 4))
    learner.rotation = cast(p_double, scratch.take(MAX_SIDE * MAX_SIDE, 8))
    learner.rotation_spare = cast(p_double, scratch.take(2 * MAX_SIDE, 8))
    learner.matrix = cast(p_double, scratch.take(MAX_SIDE * MAX_SIDE, 8))
    return learner


@cython.cfunc
@cython.nogil
def _measure_loudness(drawn: pointer[Fibres], spread: p_float) -> cython.void:
    count, loudness = drawn.count, drawn.spare
    memset(loudness, 0, count * cython.sizeof(cython.float))
    for j in range(drawn.side):
        row = drawn.values + j * count
        share: cython.float = 1 / (spread[j] * drawn.side)
        for f in range(count):
            loudness[f] += (row[f] * row[f] + QUIET) * share


@cython.cfunc
@cython.nogil
def _weighted_gram(learner: pointer[Learner]) -> cython.float:
    """Fill the Gram matrix of the fibres, each scaled to one size, and return their number.

    Bits go with the logarithm of a coefficient, so a loud fibre counts no more than a quiet one.
    """
    drawn = cython.address(learner.drawn)
    side, count, weights, loudness = drawn.side, drawn.count, drawn.weights, drawn.spare
    spread = cython.declare(cython.float[MAX_SIDE])
    total: cython.float
    for j in range(side):
        spread[j] = 1
    # A fibre's loudness is relative to the typical spread of each coefficient, and that in turn
    # is measured on fibres of equal loudness.
    _measure_loudness(drawn, spread)
    fibres: cython.float = 0
    for f in range(count):
        loudness[f] = weights[f] / loudness[f]
        fibres += weights[f]
    for j in range(side):
        row, total = drawn.values + j * count, 0
        for f in range(count):
            total += (row[f] * row[f] + QUIET) * loudness[f]
        spread[j] = total / fibres
    _measure_loudness(drawn, spread)
    total = 0
    for f in range(count):
        loudness[f] = weights[f] / sqrtf(loudness[f])
        total += loudness[f]
    # In units of the variance below which a coefficient is free.
    scale: cython.float = 1 / (QUIET * total)
    for j in range(side):
        row, out = drawn.values + j * count, learner.weighted + j * count
        for f in range(count):
            out[f] = row[f] * loudness[f] * scale
    multiply(learner.weighted, False, drawn.values, True, learner.gram, side, count, side)
    return fibres


@cython.cfunc
@cython.nogil
def _gram_times(
    gram: p_float,
    stride: cython.int,
    free: cython.int,
    vector: p_float,
    length: cython.int,
    out: p_float,
) -> cython.void:
    memset(out, 0, free * cython.sizeof(cython.float))
    for i in range(length):
        weight: cython.float = vector[i]
        row = gram + i * stride
        if weight != 0:
            for j in range(free):
                out[j] += weight * row[j]


@cython.cfunc
@cython.nogil
def _leading_vector(
    gram: p_float, stride: cython.int, free: cython.int, out: p_double
) -> cython.float:
    """Write the leading eigenvector to `out`, and return its eigenvalue.

    Power iteration is slow only where eigenvalues are close, and there the choice is moot.
    """
    vector = cython.declare(cython.float[MAX_SIDE])
    product = cython.declare(cython.float[MAX_SIDE])
    start: cython.int = 0
    for i in range(free):
        if gram[i * stride + i] > gram[start * stride + start]:
            start = i
    memcpy(product, gram + start * stride, free * cython.sizeof(cython.float))
    value: cython.float = 0
    energy: cython.float
    for iteration in range(POWER_STEPS):
        if iteration:
            _gram_times(gram, stride, free, vector, free, product)
        energy = 1e-20
        for i in range(free):
            energy += product[i] * product[i]
        previous, value = value, sqrtf(energy)
        scale: cython.float = 1 / value
        for i in range(free):
            vector[i] = product[i] * scale
        if value - previous < POWER_TOLERANCE * value:
            break
    for i in range(free):
        out[i] = vector[i]
    return value


@cython.cfunc
@cython.nogil
def _reflect_gram(gram: p_float, factor: pointer[Factor], column: cython.int) -> cython.void:
    """Carry the free part of the Gram matrix through a column's pivot and reflection."""
    exact = cython.declare(cython.double[MAX_SIDE])
    mirror = cython.declare(cython.float[MAX_SIDE])
    image = cython.declare(cython.float[MAX_SIDE])
    stride, free, pivot = factor.side, factor.side - column, factor.pivots[column]
    if pivot:
        memcpy(image, gram + pivot * stride, free * 4)
        for i in range(pivot, 0, -1):
            memcpy(gram + i * stride, gram + (i - 1) * stride, free * 4)
        memcpy(gram, image, free * 4)
        for i in range(free):
            row = gram + i * stride
            moved: cython.float = row[pivot]
            memmove(row + 1, row, pivot * 4)
            row[0] = moved
    length = reflector(factor, column, exact)
    for i in range(free):
        mirror[i] = exact[i] if i < length else 0
    _gram_times(gram, stride, free, mirror, length, image)
    along: cython.float = 0
    for i in range(length):
        along += mirror[i] * image[i]
    along /= 2
    for i in range(length):
        image[i] -= along * mirror[i]
    for i in range(free):
        row = gram + i * stride
        a: cython.float = mirror[i]
        b: cython.float = image[i]
        for j in range(free):
            row[j] -= a * image[j] + b * mirror[j]


@cython.cfunc
@cython.nogil
def _spread_bits(gram: p_float, stride: cython.int, free: cython.int) -> cython.float:
    """Return a fibre's bits, if it is independent Gaussians with the diagonal's variances."""
    total: cython.float = 0
    product = 1.0
    for i in range(free):
        product *= 1 + max(gram[i * stride + i], 0)
        if product > 1e18:
            total += log2f(product)
            product = 1
    return (total + log2f(product)) / 2


@cython.cfunc
@cython.nogil
def _column_bits(factor: pointer[Factor], column: cython.int) -> cython.float:
    scaled = cython.declare(cython.float[MAX_SIDE])
    levels = factor.levels + column * factor.side
    free = factor.side - column
    for i in range(free):
        scaled[i] = levels[i]
    return (
        COLUMN_BITS
        + LEVEL_COST * bit_cost(cast(p_float, scaled), free)
        + log2f(1 + factor.pivots[column])
    )


@cython.cfunc
@cython.nogil
def _learn_columns(learner: pointer[Learner], factor: pointer[Factor]) -> cython.float:
    """Fill `factor` with the number of columns that gains most, and return their bits."""
    vector = cython.declare(cython.double[MAX_SIDE])
    rounding = cython.declare(cython.double[MAX_SIDE])
    stiffness = cython.declare(cython.double[MAX_SIDE])
    fibres = _weighted_gram(learner)
    side, most = factor.side, factor.count
    gain: cython.float = 0
    bits: cython.float = 0
    best_gain: cython.float = 0
    best_bits: cython.float = 0
    factor.count = 0
    for column in range(most):
        gram, free = learner.gram + column * (side + 1), side - column
        value = _leading_vector(gram, side, free, vector)
        # An error e toward direction i costs stiffness[i] · e² bits.
        total = 0.0
        for i in range(free):
            other = max(gram[i * side + i], 0)
            contrast = (value - other) * (value - other) / ((value + 1) * (other + 1))
            stiffness[i] = BITS_PER_NAT / 2 * fibres * contrast
            total += stiffness[i]
        step = STEP_SCALE / sqrt(total / (free - 1) + 1e-9)
        if step > COARSEST_STEP:
            break
        for i in range(free):
            # A coordinate that matters little gets a wide dead zone.
            rounding[i] = max(0.5 - 0.9 / (stiffness[i] * step * step + 1e-9), 0.25)
        before = _spread_bits(gram, side, free)
        quantise_column(factor, column, vector, step, rounding)
        _reflect_gram(gram, factor, column)
        gain += fibres * (before - _spread_bits(gram, side, free))
        bits += _column_bits(factor, column)
        if gain - bits > best_gain:
            best_gain, best_bits, factor.count = gain - bits, bits, column + 1
        elif column >= factor.count + PATIENCE:
            break
    return best_bits


@cython.cfunc
@cython.nogil
def _learn_axis(
    learner: pointer[Learner],
    values: pointer[cython.floating],
    tile: pointer[View],
    axis: cython.int,
    pool: p_int,
    out: pointer[cython.floating],
) -> cython.float:
    """Write the column count and the factor to `pool`. If any column pays, rotate into `out`."""
    drawn = cython.address(learner.drawn)
    side = tile.shape[axis]
    pool[0] = 0
    if side < 2:
        return 0
    draw_fibres(values, tile, axis, learner.fibres_per_column * side, drawn)
    if drawn.count < 2:
        return 0
    factor = factor_at(pool + 1, side, min(side - 1, drawn.count))
    bits = _learn_columns(learner, cython.address(factor))
    if factor.count == 0:
        return 0
    rotation(cython.address(factor), side, learner.rotation, learner.rotation_spare)
    single, rotated = learner.gram, learner.weighted
    for i in range(side * side):
        single[i] = learner.rotation[i]
    multiply(single, True, drawn.values, False, rotated, side, side, drawn.count)
    if fibres_cost(drawn, rotated) + bits >= fibres_cost(drawn, drawn.values):
        return 0
    matrix = cast(cython.typeof(values), learner.matrix)
    for i in range(side):
        for j in range(side):
            matrix[i * side + j] = learner.rotation[j * side + i]
    mode_product(values, tile, axis, matrix, side, out)
    kept = factor_at(pool + 1, side, factor.count)
    memmove(kept.fineness, factor.fineness, kept.count * 4)
    memmove(kept.levels, factor.levels, kept.count * side * 4)
    pool[0] = kept.count
    return bits


def pool_ints(brick: pointer[View]) -> cython.Py_ssize_t:
    """Return how many integers hold the factors of all of a brick's tiles, however it is split."""
    return cast(cython.Py_ssize_t, 4 * brick.axes) * volume(brick)


def learn_factors(
    learner: pointer[Learner],
    values: pointer[pointer[cython.floating]],
    spare: pointer[pointer[cython.floating]],
    tile: pointer[View],
    pool: pointer[p_int],
) -> cython.float:
    """Turn a packed tile's DCT into its core, append its factors, and return their bits.

    The two buffers change places as needed, so that `values` points to the core. The pool gets
    an entry for each axis, in which a count of 0 stands for the plain DCT:

        pool:  | count | factor of axis 0 | count | factor of axis 1 | ...
                 1       factor_ints
    """
    bits: cython.float = 0
    for axis in range(tile.axes):
        bits += _learn_axis(learner, values[0], tile, axis, pool[0], spare[0])
        count = pool[0][0]
        if count:
            values[0], spare[0] = spare[0], values[0]
        pool[0] += 1 + factor_ints(tile.shape[axis], count)
    return bits
