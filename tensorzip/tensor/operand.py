"""The tensor that the algorithms work on, and its products with factors."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorzip.core.regions import Box, Shape, whole
from tensorzip.errors import ArgumentError
from tensorzip.tensor.arguments import checked_array
from tensorzip.tensor.arrays import Array, Map, cast, limits, namespace, replaced, spans
from tensorzip.tensor.products import Matrices, cheapest_order, multiply, product_shape
from tensorzip.tensor.repeats import plane_factor, repeated
from tensorzip.tensor.slabs import Planes, SlabbedTensor, SlabFunction

CHEAP_SUM = 1 / 16
"""Sums of slabs cost little beside a pass while they are below this share of what is kept."""


class Operand(SlabbedTensor):
    """A tensor in slabs that can be multiplied along its modes."""

    @classmethod
    def of(cls, tensor: Any, map: Map = map) -> "Operand":
        """Make an operand of an array. An operand is returned as it is."""
        if isinstance(tensor, Operand):
            return tensor
        array = checked_array("tensor", tensor)
        size, kept = math.prod(array.shape), limits(array).kept
        if array.ndim < 2 or size == 0:
            raise ArgumentError(
                f"tensor must have two or more axes, none of them empty, not shape {array.shape}"
            )
        if isinstance(array, np.ndarray) and size <= kept:
            # One transposition, in the source's dtype, costs less than one in every pass.
            array = np.ascontiguousarray(array)
        slabs = [
            (array[part, ...],) for part in spans(array.shape[0], kept * array.shape[0] // size)
        ]
        return cls(array.shape, lambda: slabs, map=map, like=array, one_slab=len(slabs) == 1)

    def fits_in_memory(self, lengths: Mapping[int, int]) -> bool:
        """Say whether the planes are small enough to keep, once some axes have new `lengths`."""
        return self._samples(lengths) <= limits(self.like).kept

    def first_axis_waits(self, lengths: Mapping[int, int], instead: Mapping[int, int]) -> bool:
        """Say whether a product that sums the slabs should give way to one that does not.

        Each is given by its axes' new lengths. One thread ends such a sum, so it must be small.
        """
        is_costly = self.workers and self._samples(lengths) > CHEAP_SUM * limits(self.like).kept
        return not self.fits_in_memory(lengths) or bool(is_costly and self.fits_in_memory(instead))

    def times_transposes(self, factors: Matrices) -> "Operand":
        """Multiply modes other than colour by the transposes of `factors` (length × rank).

        A product too large to keep is computed anew in each pass, unless it sums the slabs.
        """
        matrices = {mode: factor.T for mode, factor in factors.items()}
        if 0 in factors or self.fits_in_memory({m: f.shape[1] for m, f in factors.items()}):
            return self.holding([self._gathered(factors)], matrices)
        return self.computed(functools.partial(_multiplied, self._per_plane(factors)), matrices)

    def dense_times_transposes(self, factors: Matrices) -> Array:
        """Multiply any modes by the transposes of `factors` (length × rank), into one array."""
        planar = {mode: factor for mode, factor in factors.items() if mode < self.plane_axes}
        planes = self._gathered(planar)
        if not self.steps:
            return planes[0]
        full = []
        for plane, steps in zip(planes, self._steps_after(planar), strict=True):
            for axis, step in enumerate(steps):
                plane = repeated(plane, axis, step, self.shape[axis])
            full.append(plane)
        colour = {m: cast(f, self.precision).T for m, f in factors.items() if m not in planar}
        return multiply(namespace(self.like).stack(full, axis=-1), colour)

    def to_array(self) -> Array:
        """Return the whole tensor as one array of floats."""
        return self.dense_times_transposes({})

    def wrap(self, array: Array) -> "Operand":
        """Make an operand of `array` that has this one's precision, device and `map`."""
        return dataclasses.replace(self.holding([(array,)], {}), shape=array.shape, steps=())

    def holding(self, slabs: list[Planes], matrices: Matrices) -> "Operand":
        """Make an operand of slabs in memory, which have the shape of a product with `matrices`."""
        return self._derived(
            matrices,
            slabs=lambda: slabs,
            one_slab=len(slabs) == 1,
            progress=None,
            workers=None,
            many_slabs=False,
        )

    def computed(self, function: SlabFunction[Planes], matrices: Matrices) -> "Operand":
        """Make such an operand of slabs that each pass computes anew from this one's."""
        return self._derived(matrices, slabs=lambda: self.changed_slabs(function))

    def _derived(self, matrices: Matrices, **fields: Any) -> "Operand":
        steps = self._steps_after(matrices) if self.steps else ()
        shape = product_shape(self.shape, matrices)
        return dataclasses.replace(self, shape=shape, steps=steps, scale=1.0, **fields)

    def _samples(self, lengths: Mapping[int, int]) -> float:
        return sum(
            math.prod(lengths.get(axis, self.shape[axis] / step) for axis, step in enumerate(steps))
            for steps in self.plane_steps
        )

    def _steps_after(self, matrices: Matrices) -> tuple[Shape, ...]:
        return tuple(
            tuple(1 if axis in matrices else step for axis, step in enumerate(steps))
            for steps in self.plane_steps
        )

    def _per_plane(self, factors: Matrices) -> list[Matrices]:
        return [
            {m: cast(plane_factor(f, steps[m]), self.precision).T for m, f in factors.items()}
            for steps in self.plane_steps
        ]

    def _gathered(self, factors: Matrices) -> Planes:
        """Sum or join the multiplied slabs of one pass."""
        per_plane, totals = self._per_plane(factors), list[Array]()
        multiplied = functools.partial(_multiplied, per_plane)
        if 0 in factors:
            ranks = {mode: factor.shape[1] for mode, factor in factors.items()}
            for planes in self.over_groups(
                multiplied,
                functools.partial(_summed, per_plane[0][0]),
                lambda length: self._samples({**ranks, 0: min(length, ranks[0])}),
                in_pieces=True,
            ):
                totals = list(map(operator.iadd, totals, planes) if totals else planes)
            return totals
        xp = namespace(self.like)
        for rows, planes in self.over_slabs(multiplied):
            if rows == slice(0, self.shape[0]):
                totals = list(planes)
                continue
            totals = totals or [
                xp.empty((self.shape[0], *each.shape[1:]), dtype=each.dtype, device=each.device)
                for each in planes
            ]
            for total, plane in zip(totals, planes, strict=True):
                total[rows, ...] = plane
        return totals


def _multiplied(per_plane: list[Matrices], operand: Operand, rows: slice, slab: Planes) -> Planes:
    """Multiply a slab, but not along the first axis if that would make it longer."""
    products = []
    for plane, matrices in zip(slab, per_plane, strict=True):
        if 0 in matrices and matrices[0].shape[0] > plane.shape[0]:
            matrices = {mode: matrix for mode, matrix in matrices.items() if mode != 0}
        elif 0 in matrices:
            matrices = {**matrices, 0: matrices[0][:, rows]}
        products.append(_product(operand, plane, matrices, operand.floats))
    return products


def _summed(matrix: Array, operand: Operand, group: list[tuple[slice, Planes]]) -> Planes:
    """Add up multiplied slabs. Those that were too thin for `matrix` are multiplied together."""
    terms = [planes for _, planes in group if planes[0].shape[0] == matrix.shape[0]]
    if thin := [each for each in group if each[1][0].shape[0] != matrix.shape[0]]:
        places, slabs = zip(*thin, strict=True)
        columns = namespace(matrix).concat([matrix[:, rows] for rows in places], axis=1)
        terms.append([_times_joined(operand, columns, each) for each in zip(*slabs, strict=True)])
    return [functools.reduce(operator.add, each) for each in zip(*terms, strict=True)]


def _times_joined(operand: Operand, matrix: Array, parts: Planes) -> Array:
    """Multiply `parts`, joined along the first axis, by `matrix` along that axis."""
    xp, (rank, length), rest = namespace(matrix), matrix.shape, parts[0].shape[1:]
    result = xp.empty((rank, *rest), dtype=matrix.dtype, device=matrix.device)

    def fill(box: Box) -> None:
        box = replaced(box, 0, slice(None))
        result[box] = multiply(xp.concat([part[box] for part in parts]), {0: matrix})

    list(operand.spread(fill, operand.cut((length, *rest), 0)[1]))
    return result


def _product(
    operand: Operand, plane: Array, matrices: Matrices, load: Callable[[Array], Array]
) -> Array:
    """Multiply piece by piece, so that each is still in the cache after its conversion."""
    if not matrices:
        return load(plane)
    axis, boxes = operand.cut(plane.shape, cheapest_order(matrices)[0], operand.least_piece(plane))
    if len(boxes) == 1:
        return multiply(load(plane), matrices)
    inner = {mode: matrix for mode, matrix in matrices.items() if mode != axis}
    xp, shape = namespace(plane), product_shape(plane.shape, inner)
    result = xp.empty(shape, dtype=getattr(xp, operand.precision), device=plane.device)

    def fill(box: Box) -> None:
        result[replaced(whole(shape), axis, box[axis])] = multiply(load(plane[box]), inner)

    list(operand.spread(fill, boxes))
    rest = {axis: matrices[axis]} if axis in matrices else {}
    return _product(operand, result, rest, functools.partial(cast, precision=operand.precision))
