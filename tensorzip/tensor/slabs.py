"""A tensor that is read in slabs, and converted to floats in small pieces."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from tensorzip.core.regions import Box, Shape, whole
from tensorzip.core.subtasks import subtasks
from tensorzip.errors import ArgumentError
from tensorzip.tensor.arrays import Array, Map, Precision, cast, limits, namespace, replaced, spans
from tensorzip.tensor.repeats import weighted

T = TypeVar("T")
Planes = Sequence[Array]
SlabFunction = Callable[[Any, slice, Planes], T]
"""It takes the tensor, a slab's place along the first axis, and the slab. It must pickle."""

TASK_SAMPLES = 1 << 20
GROUP_SLABS = 64


@dataclass(frozen=True)
class LazySlab:
    """A slab that is read only by the task that works on it."""

    length: int
    load: Callable[[], Planes]


Slab = Planes | LazySlab


class SlabWorkers(Protocol):
    """Threads or other machines, which give their results in order."""

    shares_memory: bool

    def map(self, function: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]: ...

    def feed(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> Iterator[Any]:
        """Like `map`, for results that serve only in the arguments of later tasks."""

    def for_large_tasks(self) -> Self: ...


@dataclass(frozen=True, eq=False)
class SlabbedTensor:
    """A tensor that is read, as often as needed, as slabs along its first axis.

    Sums run over the slabs and over fixed pieces of them in order, so a result depends on how
    the slabs are cut but not on `map` or `workers`.
    """

    shape: Shape
    """With `steps`, the last axis counts the planes."""
    slabs: Callable[[], Iterable[Slab]]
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
    workers: SlabWorkers | None = None
    """These take a task for each slab. `map` then serves only what is held in memory."""
    many_slabs: bool = False
    """The slabs alone keep all workers busy, so one is cut only if it must be converted."""

    @property
    def plane_steps(self) -> tuple[Shape, ...]:
        return self.steps or ((1,) * len(self.shape),)

    @property
    def plane_axes(self) -> int:
        """A plane has all the axes but the colour axis."""
        return len(self.plane_steps[0])

    def over_slabs(self, function: SlabFunction[T]) -> Iterator[tuple[slice, T]]:
        """Make one pass, and yield each slab's place and its result."""
        run = self.workers.map if self.workers else map
        for rows, result in run(partial(_placed_result, function, self._in_task), self._placed()):
            yield rows, result
            self._report(rows)

    def over_groups(
        self,
        function: SlabFunction[Any],
        combine: Callable[[Any, list[tuple[slice, Any]]], T],
        samples: Callable[[int], float],
        in_pieces: bool = False,
    ) -> Iterator[T]:
        """Make one pass, and yield `combine` of the places and results of each group of slabs.

        Workers combine them, as the results of a pass may be too many for one thread or machine.
        `samples` gives the size of a slab's result from the slab's length. If `combine` works
        `in_pieces`, threads share each group, so that the pass does not end on one of them.
        """
        tensor, most, places = self._in_task, limits(self.like).kept // 2, list[slice]()
        feed = self.workers.feed if self.workers else map
        run = self.workers.for_large_tasks().map if self.workers else map

        def placed() -> Iterator[tuple[slice, Slab]]:
            for rows, slab in self._placed():
                places.append(rows)
                yield rows, slab

        def groups() -> Iterator[list[Any]]:
            group, held = [], 0.0
            for n, result in enumerate(feed(partial(_placed_result, function, tensor), placed())):
                group.append(result)
                held += samples(places[n].stop - places[n].start)
                self._report(places[n])
                if held >= most or len(group) == GROUP_SLABS:
                    yield group
                    group, held = [], 0.0
            if group:
                yield group

        if in_pieces and self.workers and self.workers.shares_memory:
            return map(partial(combine, self), groups())
        return run(partial(combine, tensor), groups())

    def changed_slabs(self, function: SlabFunction[Planes]) -> Iterator[Slab]:
        """Yield `function` of each slab. A lazy slab stays lazy."""
        tensor = self._in_task
        for rows, slab in self._placed():
            load = partial(_result, function, tensor, rows, slab)
            yield LazySlab(slab.length, load) if isinstance(slab, LazySlab) else load()

    def floats(self, samples: Array) -> Array:
        piece = cast(samples, self.precision)
        return piece if self.scale == 1 else piece * self.scale

    def least_piece(self, plane: Array) -> int:
        """Return how large a plane's pieces should be, as each holds the GIL for a while."""
        is_ready = self.scale == 1 and plane.dtype == getattr(namespace(plane), self.precision)
        return math.prod(plane.shape) if self.many_slabs and is_ready else 0

    def spread(self, function: Callable[[Box], Any], boxes: Sequence[Box]) -> Iterator[Any]:
        """Yield `function` of each box in order. `map` gets tasks that are worth a thread."""
        if len(boxes) == 1:
            yield function(boxes[0])
            return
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

        return self.spread(run, self.cut(plane.shape, uncut, least)[1])

    def cut(self, shape: Shape, uncut: int | None = None, least: int = 0) -> tuple[int, list[Box]]:
        """Cut along an axis other than `uncut` into pieces of about `least` samples or more.

        Return the axis and the pieces' boxes.
        """
        size, piece = math.prod(shape), max(least, limits(self.like).piece)
        axes = [axis for axis in range(len(shape)) if axis != uncut]
        if size <= piece:
            return axes[0], [whole(shape)]
        # A slow axis gives contiguous pieces, so it is taken even if they come out somewhat large.
        thin = [axis for axis in axes if size // shape[axis] <= 16 * piece]
        axis = thin[0] if thin else max(axes, key=lambda axis: shape[axis])
        parts = spans(shape[axis], piece * shape[axis] // size)
        return axis, [replaced(whole(shape), axis, part) for part in parts]

    @property
    def _in_task(self) -> Self:
        """Return the tensor as a slab's task sees it. For workers, it holds only what pickles."""
        if not self.workers:
            return self
        return dataclasses.replace(self, slabs=tuple, map=subtasks, progress=None, workers=None)

    def _placed(self) -> Iterator[tuple[slice, Slab]]:
        start = 0
        for slab in self.slabs():
            stop = start + (slab.length if isinstance(slab, LazySlab) else slab[0].shape[0])
            if stop > self.shape[0]:
                raise ArgumentError(f"slabs must add up to length {self.shape[0]}, not more")
            yield slice(start, stop), slab
            start = stop
        if start < self.shape[0]:
            raise ArgumentError(f"slabs must add up to length {self.shape[0]}, not {start}")

    def _report(self, rows: slice) -> None:
        if self.progress:
            self.progress(rows.stop / self.shape[0])


def _result(function: SlabFunction[T], tensor: SlabbedTensor, rows: slice, slab: Slab) -> T:
    return function(tensor, rows, slab.load() if isinstance(slab, LazySlab) else slab)


def _placed_result(
    function: SlabFunction[T], tensor: SlabbedTensor, placed: tuple[slice, Slab]
) -> tuple[slice, T]:
    return placed[0], _result(function, tensor, *placed)
