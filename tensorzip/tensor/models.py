"""Tucker and CP models, and the reconstruction of any box of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tensorzip.core.arguments import check_choice, checked_integer
from tensorzip.core.regions import Box, Shape
from tensorzip.errors import ArgumentError
from tensorzip.tensor.arrays import Array, Precision, cast, namespace
from tensorzip.tensor.products import multiply
from tensorzip.tensor.repeats import averaged


class _Model(ABC):
    factors: tuple[Array, ...]

    @property
    def shape(self) -> Shape:
        return tuple(factor.shape[0] for factor in self.factors)

    def reconstruct(self, box: Box = (), precision: Precision = "float64") -> Array:
        """Build the model's tensor, or a `box` of it: slices of its first axes."""
        check_choice("precision", precision, ("float32", "float64"))
        count = len(self.factors)
        if not (
            isinstance(box, tuple) and len(box) <= count and all(type(s) is slice for s in box)
        ):
            raise ArgumentError(f"box must be a tuple of up to {count} slices, not {box!r}")
        parts = (*box, *[slice(None)] * (count - len(box)))
        rows = [factor[part, :] for factor, part in zip(self.factors, parts, strict=True)]
        if any(factor.shape[0] == 0 for factor in rows):
            xp, shape = namespace(rows[0]), tuple(factor.shape[0] for factor in rows)
            return xp.empty(shape, dtype=getattr(xp, precision), device=rows[0].device)
        return self.expand(rows, precision)

    def reconstruct_plane(
        self, plane: int, steps: Shape, box: Box, precision: Precision = "float64"
    ) -> Array:
        """Return `box`, in the plane's own coordinates, of a plane that is subsampled by `steps`.

        The model's last axis is colour if `steps` leaves it out. Repeats are averaged.
        """
        rows = [averaged(*each) for each in zip(self.factors, steps, box, strict=False)]
        if len(steps) == len(self.factors):
            return self.expand(rows, precision)
        return self.expand([*rows, self.factors[-1][plane : plane + 1, :]], precision)[..., 0]

    @abstractmethod
    def expand(self, factors: Sequence[Array], precision: Precision) -> Array:
        """Build the model's tensor from other rows for its factors, such as means of neighbours."""


@dataclass(frozen=True, eq=False)
class TuckerModel(_Model):
    """A core times one factor along each axis. It unpacks as `core, factors = model`."""

    core: Array
    factors: tuple[Array, ...]
    """Each axis has a factor of length × rank. The columns of each block are orthonormal."""
    fits: tuple[float, ...] = ()
    """The fit after each sweep is 1 − ‖error‖/‖tensor‖."""
    precision: Precision = "float64"
    """This arithmetic resolves the fit, whatever the dtype of the arrays."""
    blocks: tuple[Shape, ...] = ()
    """An incremental model has blocks of these ranks along the core's diagonal."""

    @property
    def ranks(self) -> Shape:
        return tuple(self.core.shape)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.core, list(self.factors)))

    def first(self, count: int) -> "TuckerModel":
        """Return the model of the first `count` blocks."""
        blocks = self.blocks or (self.ranks,)
        blocks = blocks[: checked_integer("count", count, 1, len(blocks))]
        corner = tuple(slice(0, sum(ranks)) for ranks in zip(*blocks, strict=True))
        factors = tuple(f[:, part] for f, part in zip(self.factors, corner, strict=True))
        return TuckerModel(self.core[corner], factors, (), self.precision, blocks)

    def expand(self, factors: Sequence[Array], precision: Precision) -> Array:
        matrices = {mode: cast(factor, precision) for mode, factor in enumerate(factors)}
        return multiply(cast(self.core, precision), matrices)


@dataclass(frozen=True, eq=False)
class CPModel(_Model):
    """A weighted sum of rank-one terms. It unpacks as `weights, factors = model`."""

    weights: Array
    """The weights are not negative, and fall within each block."""
    factors: tuple[Array, ...]
    """Each axis has a factor of length × rank, with unit columns."""
    fits: tuple[float, ...] = ()
    """The fit after each sweep is 1 − ‖error‖/‖tensor‖."""
    precision: Precision = "float64"
    """This arithmetic resolves the fit, whatever the dtype of the arrays."""
    blocks: tuple[int, ...] = ()
    """An incremental model has blocks of this many terms."""

    @property
    def rank(self) -> int:
        return int(self.weights.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return iter((self.weights, list(self.factors)))

    def first(self, count: int) -> "CPModel":
        """Return the model of the first `count` blocks."""
        blocks = self.blocks or (self.rank,)
        blocks = blocks[: checked_integer("count", count, 1, len(blocks))]
        factors = tuple(factor[:, : sum(blocks)] for factor in self.factors)
        return CPModel(self.weights[: sum(blocks)], factors, (), self.precision, blocks)

    def expand(self, factors: Sequence[Array], precision: Precision) -> Array:
        xp, shape = namespace(self.weights), tuple(factor.shape[0] for factor in factors)
        factors = [cast(factor, precision) for factor in factors]
        # Two Khatri-Rao products of about equal size make the sum one matrix product.
        split = min(range(1, len(shape)), key=lambda n: math.prod(shape[:n]) + math.prod(shape[n:]))
        left = _khatri_rao(factors[:split]) * cast(self.weights, precision)
        return xp.reshape(left @ _khatri_rao(factors[split:]).T, shape)


Model = TuckerModel | CPModel


def _khatri_rao(factors: Sequence[Array]) -> Array:
    xp, result = namespace(factors[0]), factors[0]
    for factor in factors[1:]:
        result = xp.reshape(result[:, None, :] * factor[None, :, :], (-1, factor.shape[1]))
    return result
