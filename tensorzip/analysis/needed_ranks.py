"""The smallest Tucker ranks that reach each of some errors, read from one large HOSVD core.

The factors are orthonormal, so the error of any lower ranks is the energy outside that corner.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensorzip import tensor
from tensorzip.container.header import Partition
from tensorzip.core import limits
from tensorzip.core.regions import Shape, whole
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.fixed_rank import ModelEncoder
from tensorzip.encoder.model_coding import ALLOWED_LOSS
from tensorzip.parallel.workers import Workers
from tensorzip.tensor.hosvd import truncate
from tensorzip.tensor.measurement import Measurement, measure

CORE_BYTES = 128 << 20
"""Ranks whose core would be larger are not looked for: such a model is no way to compress."""
CANDIDATES = 1 << 20
FLOAT32_SHARE = 1e-5
"""Errors below this share of the energy need float64."""


def needed_ranks(bricks: BrickSet, rmses: Sequence[float], workers: Workers) -> list[Shape | None]:
    """Find the ranks that reach each RMSE, or None where they would be too large.

    They are in stored order, with any colour rank last.
    """
    variable = bricks.variable
    encoder = ModelEncoder(
        bricks, Partition(variable.shape), Settings(), workers, lambda share: None
    )
    with encoder.operand(whole(variable.shape)) as operand:
        found = measure(operand, {})
        finest = (min(rmses) * found.operand.scale) ** 2 * variable.samples
        if finest < FLOAT32_SHARE * found.energy:
            found = measure(replace(found.operand, precision="float64"), {})
        ladders, errors = _errors(found)
    operand = found.operand
    rounding = 0 if variable.dtype.kind == "f" else operand.scale**2 / 12
    mses = np.square(np.multiply(rmses, operand.scale)) / ALLOWED_LOSS - rounding
    grids = np.ix_(*ladders)
    numbers = functools.reduce(np.multiply, grids) + sum(map(np.multiply, grids, operand.shape))

    def smallest(error: float) -> Shape | None:
        if errors.flat[-1] > error:
            return None
        best = np.unravel_index(np.where(errors <= error, numbers, np.inf).argmin(), errors.shape)
        ranks = [int(ladder[index]) for ladder, index in zip(ladders, best, strict=True)]
        return tensor.usable_ranks(operand.shape, ranks)

    return list(map(smallest, mses * variable.samples))


def _errors(found: Measurement) -> tuple[list[np.ndarray], np.ndarray]:
    """List candidate ranks for each axis, and the squared error of each combination of them."""
    operand = found.operand
    most = _largest_ranks(operand)
    core = truncate(operand, most)[0]
    ladders = [_ladder(rank, round(CANDIDATES ** (1 / operand.plane_axes))) for rank in most]

    def energies(row: np.ndarray) -> np.ndarray:
        squares = np.square(row, dtype=np.float64)
        for axis, ladder in enumerate(ladders[1:]):
            squares = np.add.reduceat(squares, [0, *ladder[:-1]], axis)
        return squares

    inside = np.array([sum(map(energies, rows)) for rows in np.split(core, ladders[0][:-1])])
    for axis in range(core.ndim):
        inside = inside.cumsum(axis)
    complete = most == tensor.usable_ranks(operand.shape, operand.shape)
    return ladders, (inside.flat[-1] if complete else found.energy) - inside


def _largest_ranks(operand: tensor.Operand) -> Shape:
    elements = CORE_BYTES // np.dtype(operand.precision).itemsize
    ranks = [min(length, limits.RANK, elements // length or 1) for length in operand.shape]
    while math.prod(ranks) > elements:
        ranks[ranks.index(max(ranks))] -= 1
    return tensor.usable_ranks(operand.shape, ranks)


def _ladder(rank: int, count: int) -> np.ndarray:
    """Choose about `count` ranks up to `rank`, closer together at the low end."""
    return np.unique(np.rint(np.linspace(1, math.sqrt(rank), count) ** 2).astype(int))
