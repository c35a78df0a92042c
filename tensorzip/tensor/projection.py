"""An operand against a given model: its core on given factors, and what a model leaves over."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from tensorzip.core.arguments import check_choice
from tensorzip.core.regions import Box, Shape
from tensorzip.errors import ArgumentError
from tensorzip.tensor.arrays import Array, Precision, cast, replaced, zeros
from tensorzip.tensor.models import Model
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.slabs import Planes

RESIDUAL_PIECE = 1 << 20
"""A residual's pieces are larger than others, as each is reconstructed from the core anew."""


def project(
    tensor: Array | Operand, factors: Sequence[Array], precision: Precision = "float64"
) -> Array:
    """Return the core that is best for orthonormal `factors` (length × rank), in one pass.

    float32 is faster, and is enough where a fitted model's `precision` says so.
    """
    check_choice("precision", precision, ("float32", "float64"))
    operand = dataclasses.replace(Operand.of(tensor), precision=precision)
    if [factor.shape[:-1] for factor in factors] != [(length,) for length in operand.shape]:
        raise ArgumentError(f"factors must be one matrix for each axis, with {operand.shape} rows")
    return cast(operand.dense_times_transposes(dict(enumerate(factors))), "float64")


def residual(tensor: Array | Operand, models: Sequence[Model]) -> Operand:
    """Return the source's own samples less the sum of `models`, subtracted in their `precision`.

    It stays in memory if it is small, and is otherwise computed slab by slab in each pass.
    """
    operand = Operand.of(tensor)
    if not models:
        return operand
    subtract = partial(_less_models, tuple(models))
    if not operand.fits_in_memory({}):
        return operand.computed(subtract, {})
    return operand.holding([slab for _, slab in operand.over_slabs(subtract)], {})


def _less_models(models: Sequence[Model], operand: Operand, rows: slice, slab: Planes) -> Planes:
    precision = max(model.precision for model in models)

    def subtracted(plane: Array, number: int, steps: Shape) -> Array:
        result = zeros(plane.shape, precision, plane)

        def fill(box: Box) -> None:
            place = replaced(box, 0, slice(rows.start + box[0].start, rows.start + box[0].stop))
            parts = (model.reconstruct_plane(number, steps, place, precision) for model in models)
            result[box] = cast(plane[box], precision) - sum(parts)

        list(operand.spread(fill, operand.cut(plane.shape, least=RESIDUAL_PIECE)[1]))
        return result

    return list(map(subtracted, slab, range(len(slab)), operand.plane_steps))
