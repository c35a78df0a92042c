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
from tensorzip.tensor.repeats import plane_factor, repeated, weighted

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
    """This starts a pass. Each slab is one array for each plane, of any real dtype."""
    steps: tuple[Shape, ...] = ()
    """For a colour tensor, this is each plane's subsampling along each axis (1 along the first)."""
    map: Map = map
    """This runs the pieces. It is never called from inside a piece."""
    progress: Callable[[float], None] | None = None
    """This is called after each slab with the share of the pass that is done, up to 1.0."""
    like: Array = field(default_factory=lambda: np.empty(0))
    """This is any array of the slabs' library and device."""
    precision: Precision = "float32"
    scale: float = 1.0
    """The samples are multiplied by this as they are read."""
    one_slab: bool = False
    """A pass is known to be a single slab, so that fibres along the first axis are whole."""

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

    @property
    def plane_steps(self) -> tuple[Shape, ...]:
        return self.steps or ((1,) * len(self.shape),)

    @property
    def plane_axes(self) -> int:
        """A plane has all the axes but the colour axis."""
        return len(self.plane_steps[0])

    def read(self) -> Iterator[tuple[slice, Planes]]:
        """Make one pass, and yield each slab with its place along the first axis."""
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
        """Yield `function` of each box in order. `map` gets tasks that are worth a thread."""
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
        """Yield `function` of each piece of a plane. Pieces are whole along `uncut`.

        They are weighted so that their squares sum as those of the full-size plane do.
        """

        def run(box: Box) -> Any:
            # Overflow is not an error here: `measure` finds it in the sum, and then rescales.
            with np.errstate(all="ignore"):
                piece = self.floats(plane[box])
                for axis, step in enumerate(steps):
                    if axis != uncut:
                        piece = weighted(piece, axis, step, box[axis].stop, self.shape[axis])
                return function(piece)

        return self.spread(run, cut(plane, uncut, least)[1])

    def fits_in_memory(self, lengths: Mapping[int, int]) -> bool:
        """Say whether the planes are small enough to keep, once some axes have new `lengths`."""
        samples = sum(
            math.prod(lengths.get(axis, self.shape[axis] / step) for axis, step in enumerate(steps))
            for steps in self.plane_steps
        )
        return samples <= limits(self.like).kept

    def times_transposes(self, factors: Matrices) -> "Operand":
        """Multiply modes other than colour by the transposes of `factors` (length × rank).

        A product too large to keep is computed anew in each pass, unless it sums the slabs.
        """
        matrices = {mode: factor.T for mode, factor in factors.items()}
        if 0 in factors or self.fits_in_memory({m: f.shape[1] for m, f in factors.items()}):
            kept = [self._gathered(factors)]
            return self.derived(lambda: kept, matrices, one_slab=True)
        return self.derived(
            lambda: (planes for _, planes in self._multiplied_slabs(factors)),
            matrices,
            self.one_slab,
        )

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
        held = self.derived(lambda: [(array,)], {}, one_slab=True)
        return dataclasses.replace(held, shape=array.shape, steps=())

    def derived(
        self, slabs: Callable[[], Iterable[Planes]], matrices: Matrices, one_slab: bool
    ) -> "Operand":
        """Make an operand of slabs computed from this one's, which scales and reports them."""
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
        """Sum or join the multiplied slabs of one pass."""
        totals: list[Array] = []
        for rows, planes in self._multiplied_slabs(factors):
            if rows.start == 0 and (0 in factors or rows.stop == self.shape[0]):
                totals = list(planes)
                continue
            totals = totals or [
                zeros((self.shape[0], *plane.shape[1:]), self.precision, plane) for plane in planes
            ]
            for total, plane in zip(totals, planes, strict=True):
                total[slice(None) if 0 in factors else rows, ...] += plane
        return totals

    def _multiplied_slabs(self, factors: Matrices) -> Iterator[tuple[slice, Planes]]:
        per_plane = [
            {
                m: cast(plane_factor(factor, steps[m]), self.precision).T
                for m, factor in factors.items()
            }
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
    """Cut along an axis other than `uncut` into pieces of about `least` samples or more.

    Return the axis and the pieces' boxes.
    """
    size, piece = math.prod(array.shape), max(least, limits(array).piece)
    axes = [axis for axis in range(array.ndim) if axis != uncut]
    # A slow axis gives contiguous pieces, so it is taken even if they come out somewhat large.
    thin = [axis for axis in axes if size // array.shape[axis] <= 16 * piece]
    axis = thin[0] if thin else max(axes, key=lambda axis: array.shape[axis])
    parts = spans(array.shape[axis], piece * array.shape[axis] // size)
    return axis, [replaced(whole(array.shape), axis, part) for part in parts]
