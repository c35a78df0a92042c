"""The tensor that the algorithms work on: read in slabs, converted to floats in small pieces."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorzip.core.regions import Box, Shape, whole
from tensorzip.errors import ArgumentError
from tensorzip.tensor.arguments import checked_array
from tensorzip.tensor.arrays import (
    Array,
    Map,
    Precision,
    cast,
    limits,
    namespace,
    replaced,
    spans,
    zeros,
)
from tensorzip.tensor.products import Matrices, cheapest_order, multiply, product_shape
from tensorzip.tensor.repeats import folded, repeated, weighted

Planes = Sequence[Array]

TASK_SAMPLES = 1 << 20


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor that is read, as often as needed, as slabs along its first axis.

    Sums run over the slabs and over fixed pieces of them in order, so a result depends on how
    the slabs are cut but not on `map`.
    """

    shape: Shape
    """With `steps`, the last axis counts the planes."""
    slabs: Callable[[], Iterable[Planes]]
    """Starts a pass. Each slab is one array for each plane, of any real dtype."""
    steps: tuple[Shape, ...] = ()
    """For a colour tensor, each plane's subsampling along each axis (1 along the first)."""
    map: Map = map
    """Runs the pieces. It is never called from inside a piece."""
    progress: Callable[[float], None] | None = None
    """Called after each slab with the share of the pass that is done, so 1.0 ends a pass."""
    like: Array = field(default_factory=lambda: np.empty(0))
    """Any array of the slabs' library and device."""
    precision: Precision = "float32"
    scale: float = 1.0
    """Multiplies the samples as they are read."""
    one_slab: bool = False
    """A pass is known to be a single slab, so that fibres along the first axis are whole."""

    @classmethod
    def of(cls, tensor: Any, map: Map = map) -> "Operand":
        """An array as an operand. An operand is returned as it is."""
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

    @property
    def plane_steps(self) -> tuple[Shape, ...]:
        return self.steps or ((1,) * len(self.shape),)

    @property
    def plane_axes(self) -> int:
        """How many axes a plane has: all but the colour axis."""
        return len(self.plane_steps[0])

    def read(self) -> Iterator[tuple[slice, Planes]]:
        """One pass: each slab, with its place along the first axis."""
        start = 0
        for planes in self.slabs():
            stop = start + planes[0].shape[0]
            if stop > self.shape[0]:
                raise ArgumentError(f"slabs must add up to length {self.shape[0]}, not more")
            yield slice(start, stop), planes
            start = stop
            if self.progress:
                self.progress(stop / self.shape[0])
        if start < self.shape[0]:
            raise ArgumentError(f"slabs must add up to length {self.shape[0]}, not {start}")

    def floats(self, samples: Array) -> Array:
        piece = cast(samples, self.precision)
        return piece if self.scale == 1 else piece * self.scale

    def spread(self, function: Callable[[Box], Any], boxes: Sequence[Box]) -> Iterator[Any]:
        """`function` of each box in order, handed to `map` in tasks that are worth a thread."""
        samples = math.prod(part.stop - part.start for part in boxes[0])
        tasks = spans(len(boxes), TASK_SAMPLES // samples)

        def run(task: slice) -> list[Any]:
            return [function(box) for box in boxes[task]]

        for results in self.map(run, tasks) if len(tasks) > 1 else [run(tasks[0])]:
            yield from results

    def map_pieces(
        self,
        function: Callable[[Array], Any],
        plane: Array,
        steps: Shape,
        uncut: int | None = None,
        least: int = 0,
    ) -> Iterable[Any]:
        """`function` of each piece of a slab's plane, whole along `uncut`, for sums of squares."""

        def run(box: Box) -> Any:
            # Overflow is not an error here: the survey finds it in the sum, and then rescales.
            with np.errstate(all="ignore"):
                piece = self.floats(plane[box])
                for axis, step in enumerate(steps):
                    if axis != uncut:
                        piece = weighted(piece, axis, step, box[axis].stop, self.shape[axis])
                return function(piece)

        return self.spread(run, cut(plane, uncut, least)[1])

    def fits_in_memory(self, lengths: Mapping[int, int]) -> bool:
        """Whether the planes are small enough to keep, once some axes have new `lengths`."""
        samples = sum(
            math.prod(lengths.get(axis, self.shape[axis] / step) for axis, step in enumerate(steps))
            for steps in self.plane_steps
        )
        return samples <= limits(self.like).kept

    def shrunk(self, factors: Matrices) -> "Operand":
        """The projection on `factors` (old length × new length), of modes other than colour.

        One that is too large to keep is computed anew in each pass, unless it sums the slabs.
        """
        matrices = {mode: factor.T for mode, factor in factors.items()}
        if 0 in factors or self.fits_in_memory({m: f.shape[1] for m, f in factors.items()}):
            kept = [self._gathered(factors)]
            return self.derived(lambda: kept, matrices, one_slab=True)
        return self.derived(
            lambda: (planes for _, planes in self._projected_slabs(factors)),
            matrices,
            self.one_slab,
        )

    def projected(self, factors: Matrices) -> Array:
        """The projection on `factors` (old length × new length), as one array."""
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

    def holding(self, array: Array) -> "Operand":
        """A dense intermediate result as an operand that computes like this one."""
        held = self.derived(lambda: [(array,)], {}, one_slab=True)
        return dataclasses.replace(held, shape=array.shape, steps=())

    def derived(
        self, slabs: Callable[[], Iterable[Planes]], matrices: Matrices, one_slab: bool
    ) -> "Operand":
        """An operand whose slabs are computed from this one's, which scales and reports them."""
        return dataclasses.replace(
            self,
            shape=product_shape(self.shape, matrices),
            slabs=slabs,
            steps=self._steps_after(matrices) if self.steps else (),
            progress=None,
            scale=1.0,
            one_slab=one_slab,
        )

    def _steps_after(self, matrices: Matrices) -> tuple[Shape, ...]:
        return tuple(
            tuple(1 if axis in matrices else step for axis, step in enumerate(steps))
            for steps in self.plane_steps
        )

    def _gathered(self, factors: Matrices) -> Planes:
        """The projected slabs of a pass, summed or joined."""
        totals: list[Array] = []
        for rows, planes in self._projected_slabs(factors):
            if rows.start == 0 and (0 in factors or rows.stop == self.shape[0]):
                totals = list(planes)
                continue
            totals = totals or [
                zeros((self.shape[0], *plane.shape[1:]), self.precision, plane) for plane in planes
            ]
            for total, plane in zip(totals, planes, strict=True):
                total[slice(None) if 0 in factors else rows, ...] += plane
        return totals

    def _projected_slabs(self, factors: Matrices) -> Iterator[tuple[slice, Planes]]:
        per_plane = [
            {m: cast(folded(factor, steps[m]), self.precision).T for m, factor in factors.items()}
            for steps in self.plane_steps
        ]
        for rows, planes in self.read():
            per_slab = [{**m, 0: m[0][:, rows]} if 0 in m else m for m in per_plane]
            yield (
                rows,
                [
                    self._product(plane, matrices, self.floats)
                    for plane, matrices in zip(planes, per_slab, strict=True)
                ],
            )

    def _product(self, plane: Array, matrices: Matrices, load: Callable[[Array], Array]) -> Array:
        """Multiply piece by piece, so that each is still in the cache after its conversion."""
        if not matrices:
            return load(plane)
        axis, boxes = cut(plane, cheapest_order(matrices)[0])
        if len(boxes) == 1:
            return multiply(load(plane), matrices)
        inner = {mode: matrix for mode, matrix in matrices.items() if mode != axis}
        xp, shape = namespace(plane), product_shape(plane.shape, inner)
        result = xp.empty(shape, dtype=getattr(xp, self.precision), device=plane.device)

        def fill(box: Box) -> None:
            result[replaced(whole(shape), axis, box[axis])] = multiply(load(plane[box]), inner)

        list(self.spread(fill, boxes))
        rest = {axis: matrices[axis]} if axis in matrices else {}
        return self._product(result, rest, functools.partial(cast, precision=self.precision))


def cut(array: Array, uncut: int | None = None, least: int = 0) -> tuple[int, list[Box]]:
    """An axis other than `uncut`, and the boxes of pieces along it of about `least` or more."""
    size, piece = math.prod(array.shape), max(least, limits(array).piece)
    axes = [axis for axis in range(array.ndim) if axis != uncut]
    # A slow axis gives contiguous pieces, so it is taken even if they come out somewhat large.
    thin = [axis for axis in axes if size // array.shape[axis] <= 16 * piece]
    axis = thin[0] if thin else max(axes, key=lambda axis: array.shape[axis])
    parts = spans(array.shape[axis], piece * array.shape[axis] // size)
    return axis, [replaced(whole(array.shape), axis, part) for part in parts]
