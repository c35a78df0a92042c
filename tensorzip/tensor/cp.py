"""CP models by alternating least squares, also called the higher-order power method."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorzip.core.arguments import Init, checked_integer
from tensorzip.tensor.arrays import Array, beside, cast, namespace, zeros
from tensorzip.tensor.fitting import Fits, fit_precisely
from tensorzip.tensor.measurement import Measurement
from tensorzip.tensor.models import CPModel
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.repeats import plane_factor, repeated
from tensorzip.tensor.slabs import Planes
from tensorzip.tensor.starts import check_options, sample_counts, starting_factors

MAX_ITER = 50
TOL = 1e-3
DAMPING = {"float32": 1e-6, "float64": 1e-13}
"""Damping pulls an update toward the old factor, so dependent terms do not amplify rounding."""
PLAIN_SWEEPS = 7
SLOW_GAIN = 0.1
"""A run is slow if, after PLAIN_SWEEPS, a sweep removes less than this share of the error."""
RELAXATION = 1.7
"""A slow run's updates go this many times as far. Anything below 2 still lowers the error."""

Factors = dict[int, Array]


def cp_als(
    tensor: Array | Operand,
    ranks: int,
    *,
    init: Init = "hosvd",
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    seed: int = 0,
) -> CPModel:
    """Fit a sum of `ranks` rank-one terms with (locally) the least squared error.

    Sweeps start from `init`, with random columns where an axis is shorter than the rank. They end
    after `max_iter`, or once one removes less than the share `tol` of the error's norm.
    """
    operand = Operand.of(tensor)
    rank = cp_rank(operand.shape, ranks)
    check_options(init, max_iter, tol, seed)
    # The longest axis goes first: it needs no start, and the product along it is the smallest.
    order = sorted(range(len(operand.shape)), key=lambda mode: _priority(operand, mode, rank))
    widths = tuple(min(rank, length) for length in operand.shape)

    def fit(measured: Measurement) -> CPModel:
        starts = starting_factors(measured, widths, order[1:], init, seed)
        rng = np.random.default_rng(seed)
        factors = {mode: _completed(start, rank, rng) for mode, start in starts.items()}
        weights, captured, fits = zeros((rank,), "float64", operand.like), 0.0, Fits(measured, tol)
        relaxation = 1.0
        for done in range(1, max_iter + 1):
            before = captured
            weights, captured = _sweep(measured.operand, weights, factors, order, relaxation)
            fits.record(captured)
            if fits.settled(before, captured):
                break
            slow = fits.error(captured) > (1 - SLOW_GAIN) * fits.error(before)
            relaxation = RELAXATION if slow and done >= PLAIN_SWEEPS else 1.0
        xp = namespace(weights)
        falling = xp.argsort(-weights, stable=True)
        return CPModel(
            xp.take(weights, falling) / measured.operand.scale,
            tuple(xp.take(factors[mode], falling, axis=1) for mode in sorted(factors)),
            fits.values,
            measured.operand.precision,
        )

    return fit_precisely(operand, sample_counts(operand, widths, order[1:], init), fit)


def cp_rank(shape: tuple[int, ...], ranks: object) -> int:
    """Check a CP model's one rank, and lower it to what fits any tensor of this shape exactly."""
    if isinstance(ranks, tuple | list) and len(ranks) == 1:
        ranks = ranks[0]
    return min(checked_integer("ranks of a CP model", ranks, 1), math.prod(shape) // max(shape))


def _sweep(
    operand: Operand, weights: Array, factors: Factors, order: list[int], relaxation: float
) -> tuple[Array, float]:
    """Update each factor in place. Return the weights, and the energy accounted for."""
    xp, damping = namespace(operand.like), DAMPING[operand.precision]
    for mode, target in _targets(operand, factors, order):
        gram: Array = math.prod(factor.T @ factor for m, factor in factors.items() if m != mode)
        pulled = target + damping * factors[mode] * weights if mode in factors else target
        identity = xp.eye(gram.shape[0], dtype=gram.dtype, device=gram.device)
        scaled = xp.linalg.solve(gram + damping * identity, pulled.T).T
        if relaxation != 1:
            scaled = relaxation * scaled + (1 - relaxation) * factors[mode] * weights
        weights, factors[mode] = _normalised(scaled)
    return weights, float(xp.sum(scaled * (2 * target - scaled @ gram)))


def _targets(operand: Operand, factors: Factors, order: list[int]) -> Iterator[tuple[int, Array]]:
    """Yield each unfolding times the Khatri-Rao product of the other factors as they are by then.

    One product with the first mode's factor serves all the other modes.
    """
    first, second = order[:2]
    yield (
        first,
        _contract(operand.times_transposes({second: factors[second]}), second, factors, first),
    )
    product = operand.times_transposes({first: factors[first]})
    for mode in order[1:]:
        yield mode, _contract(product, first, factors, mode)


def _contract(product: Operand, terms: int, factors: Factors, mode: int) -> Array:
    """Multiply term r, which is slice r along `terms`, by column r of all factors but `mode`'s."""
    passed = product.over_slabs(partial(_contract_slab, terms, factors, mode))
    results = (result for _, result in passed)
    return namespace(product.like).concat(list(results)) if mode == 0 else sum(results)


def _contract_slab(
    terms: int, factors: Factors, mode: int, product: Operand, rows: slice, slab: Planes
) -> Array:
    colour, parts = product.plane_axes, []
    axes = [axis for axis in range(colour) if axis not in (terms, mode)]
    for plane, steps in zip(slab, product.plane_steps, strict=True):
        own = {a: factors[a][rows, :] if a == 0 else factors[a] for a in axes}
        columns = {a: cast(plane_factor(f, steps[a]), product.precision) for a, f in own.items()}
        part = cast(_diagonal(plane, terms, columns), "float64")
        if mode != colour:
            part = repeated(part, 0, steps[mode], product.shape[mode])
        parts.append(part)
    if mode == colour:
        return namespace(product.like).concat(parts)
    if product.steps:
        return sum(part * factors[colour][n, :] for n, part in enumerate(parts))
    return parts[0]


def _diagonal(plane: Array, terms: int, columns: Factors) -> Array:
    """Sum out the axes in `columns`, each term with its own column. The result is rest × terms."""
    xp, rank = namespace(plane), plane.shape[terms]
    if xp is np:
        # The standard has no einsum, and without it NumPy would need a transposed copy.
        left = list(range(plane.ndim))
        for axis in sorted(columns, key=lambda axis: -plane.shape[axis]):
            kept = [a for a in left if a != axis]
            plane, left = np.einsum(plane, left, columns[axis], [axis, terms], kept), kept
        return np.moveaxis(plane, left.index(terms), -1).reshape(-1, rank)
    plane = xp.moveaxis(plane, (*columns, terms), tuple(range(-len(columns) - 1, 0)))
    for column in reversed(columns.values()):
        plane = xp.sum(plane * column, axis=-2)
    return xp.reshape(plane, (-1, rank))


def _normalised(columns: Array) -> tuple[Array, Array]:
    """Return the norms and the unit columns. A zero one becomes constant, so it can recover."""
    xp = namespace(columns)
    norms = xp.linalg.vector_norm(columns, axis=0)
    empty = norms == 0
    units = columns / xp.where(empty, xp.ones_like(norms), norms)
    return norms, xp.where(empty, xp.full_like(units, columns.shape[0] ** -0.5), units)


def _completed(start: Array, rank: int, rng: "np.random.Generator") -> Array:
    extra = beside(rng.standard_normal((start.shape[0], rank - start.shape[1])), start)
    return _normalised(namespace(start).concat([start, extra], axis=1))[1]


def _priority(operand: Operand, mode: int, rank: int) -> tuple[bool, bool, int, int]:
    longest = max(range(1, operand.plane_axes), key=operand.shape.__getitem__, default=0)
    waits = mode == 0 and operand.first_axis_waits({0: rank}, {longest: rank})
    return mode == operand.plane_axes, waits, -operand.shape[mode], mode
