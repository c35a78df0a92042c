"""Incremental HOOI and HOPM: each block is fitted to what the blocks before it left over."""

from collections.abc import Callable, Iterable
from typing import Any

from tensorzip.core.arguments import checked_integer
from tensorzip.core.regions import Shape
from tensorzip.tensor.arguments import Ranks, usable_ranks
from tensorzip.tensor.arrays import Array, Precision, namespace, zeros
from tensorzip.tensor.cp import cp_als, cp_rank
from tensorzip.tensor.fitting import M
from tensorzip.tensor.hooi import hooi
from tensorzip.tensor.models import CPModel, Model, TuckerModel
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.projection import residual


def incremental_hooi(
    tensor: Array | Operand, ranks: Ranks, blocks: int, **options: Any
) -> TuckerModel:
    """Fit a Tucker model with a block-diagonal core, of which any first blocks are a model too.

    `options` are those of `hooi`. See `block_ranks` for how the ranks are shared out.
    """
    operand = Operand.of(tensor)
    shares = block_ranks(operand.shape, ranks, blocks, colour=bool(operand.steps))
    models = _fit_blocks(operand, shares, lambda rest, share: hooi(rest, share, **options))
    factors, fits, precision = _joined(models)
    core = zeros(tuple(factor.shape[1] for factor in factors), "float64", operand.like)
    corner = (0,) * len(factors)
    for model in models:
        end = tuple(start + rank for start, rank in zip(corner, model.ranks, strict=True))
        core[tuple(map(slice, corner, end))] = model.core
        corner = end
    return TuckerModel(core, factors, fits, precision, tuple(shares))


def incremental_cp(tensor: Array | Operand, ranks: int, blocks: int, **options: Any) -> CPModel:
    """Fit a CP model of which any first blocks are a model too. `options` go to `cp_als`."""
    operand = Operand.of(tensor)
    shares = block_terms(operand.shape, ranks, blocks)
    models = _fit_blocks(operand, shares, lambda rest, share: cp_als(rest, share, **options))
    weights = namespace(operand.like).concat([model.weights for model in models])
    return CPModel(weights, *_joined(models), tuple(shares))


def block_ranks(shape: Shape, ranks: Ranks, blocks: int, colour: bool = False) -> list[Shape]:
    """Share the ranks out equally among the blocks, the larger shares first and each at least 1.

    With `colour`, every block keeps the whole rank of the last axis.
    """
    usable = usable_ranks(shape, ranks)
    shared = usable[:-1] if colour else usable
    blocks = checked_integer("blocks", blocks, 1, max(shared))
    return [
        usable_ranks(shape, (*share, *usable[len(shared) :]))
        for share in zip(*(_shares(rank, blocks) for rank in shared), strict=True)
    ]


def block_terms(shape: Shape, ranks: int, blocks: int) -> list[int]:
    """Return how many terms each block of a CP model has."""
    rank = cp_rank(shape, ranks)
    return _shares(rank, checked_integer("blocks", blocks, 1, rank))


def _shares(rank: int, blocks: int) -> list[int]:
    return [max(1, rank // blocks + (block < rank % blocks)) for block in range(blocks)]


def _fit_blocks(
    operand: Operand, shares: Iterable[Any], fit: Callable[[Operand, Any], M]
) -> list[M]:
    models: list[M] = []
    for share in shares:
        models.append(fit(residual(operand, models), share))
    return models


def _joined(models: Iterable[Model]) -> tuple[tuple[Array, ...], tuple[float, ...], Precision]:
    """Put the blocks' factors side by side, and measure their fits against the whole tensor."""
    models, fits, left = list(models), [], 1.0
    for model in models:
        fits += [1 - left * (1 - fit) for fit in model.fits]
        left *= 1 - model.fits[-1]
    xp = namespace(models[0].factors[0])
    per_axis = zip(*(model.factors for model in models), strict=True)
    factors = tuple(xp.concat(list(columns), axis=1) for columns in per_axis)
    return factors, tuple(fits), max(model.precision for model in models)
