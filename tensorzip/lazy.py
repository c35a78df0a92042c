"""A .tzp as an array that decodes on demand."""

import bisect
import itertools
import math
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from tensorzip.container import records
from tensorzip.container.reader import Container
from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.indexing import Indexable, Picks, as_index, outer
from tensorzip.core.regions import Box, Shape
from tensorzip.decoder.brick_cache import SHARED, BrickCache
from tensorzip.decoder.variable import VariableDecoder
from tensorzip.errors import LimitError
from tensorzip.formats.common.arrays import user_shape
from tensorzip.parallel.workers import Workers

_TRANSPOSED_ROWS = 64
"""So many rows stay in the processor's cache while they are transposed."""


class _Part(NamedTuple):
    """The picks that fall in one brick, and their place in the result. Axes are as stored."""

    brick: Box
    shape: Shape
    picks: Picks
    counts: Shape
    within: tuple[slice | np.ndarray, ...]
    """The picks as an index of the brick."""
    place: Box


class LazyArray(Indexable):
    """Indexed like a NumPy array, from any number of threads. It holds no file open."""

    def __init__(
        self,
        container: Container,
        index: int,
        threads: int | None = None,
        cache: BrickCache = SHARED,
    ) -> None:
        self._container, self._index, self._threads, self._cache = container, index, threads, cache
        self._variable = variable = container.description.variables[index]
        partition = container.header.partitions[index]
        self._grid = partition.bricks(variable.shape)
        self._decoder = VariableDecoder(
            variable, index, partition, container.location, Workers(threads)
        )
        self.shape, self.dtype = user_shape(variable), variable.dtype
        self._owner = object()
        weakref.finalize(self, cache.forget, self._owner).atexit = False

    def __reduce__(self) -> Any:
        return LazyArray, (self._container, self._index, self._threads, self._cache)

    def __repr__(self) -> str:
        return f"<tensorzip.LazyArray {self.shape} {self.dtype}>"

    @property
    def brick_sides(self) -> tuple[tuple[int, ...], ...]:
        """The lengths of the bricks along each axis, as Dask takes them for `chunks`."""
        sides = [tuple(np.diff(edges).tolist()) for edges in self._grid.edges]
        colours = [(length,) for length in self.shape[len(sides) :]]
        return (*(sides[::-1] if self._variable.transposed else sides), *colours)

    def pick(self, picks: Picks) -> np.ndarray:
        variable, axes = self._variable, len(self._variable.shape)
        order = -1 if variable.transposed else 1
        stored, colours = picks[:axes][::order], picks[axes] if variable.colour else range(1)
        shape = (*map(len, stored), len(colours))
        check_fits_in_memory(Variable(shape, self.dtype))
        parts = self._parts(stored)
        kept = self._worth_keeping(parts)
        box = tuple(each for each in stored if isinstance(each, range) and each.step == 1)
        if len(box) == axes and not (kept or variable.colour):
            self._expect(parts)
            out = self._decoder.read(box)[0][..., None]
        else:
            out = np.empty(shape, self.dtype)
            self._gather(parts, kept, {int(c): out[..., n] for n, c in enumerate(colours)})
        out = out.transpose(*range(axes)[::order], axes)
        return out if variable.colour else out[..., 0]

    def _parts(self, picks: Picks) -> dict[int, _Part]:
        """The bricks that hold any of the picks, by their numbers."""
        counts = self._grid.counts
        strides = [math.prod(counts[axis + 1 :]) for axis in range(len(counts))]
        parts = {}
        for sides in itertools.product(*map(_sides, picks, self._grid.edges, strides)):
            terms, *fields = zip(*sides, strict=True)
            parts[sum(terms)] = _Part(*fields)
        return parts

    def _gather(self, parts: dict[int, _Part], kept: list[int], outs: dict[int, Any]) -> None:
        """Fill the output of each plane: from whole bricks if they are `kept`, else from boxes."""
        steps = self._variable.plane_steps

        def copy(part: _Part, box: Box, planes: Planes) -> None:
            for plane, out in outs.items():
                index = part.within
                if box is not part.brick or max(steps[plane]) > 1:
                    starts = [side.start for side in box]
                    index = tuple(map(as_index, part.picks, starts, steps[plane]))
                out[part.place] = outer(planes[plane], index)

        def whole_bricks(numbers: list[int]) -> Iterator[Planes]:
            decoded = self._read({number: parts[number].brick for number in numbers})
            for number, planes in zip(numbers, decoded, strict=True):
                is_across = parts[number].counts[-1] == 1 < planes[0].shape[-1]
                # A worker's array lies in a pooled block, which may be a quarter larger.
                yield tuple(map(_last_axis_outermost if is_across else np.copy, planes))

        with closing(self._cache.bricks(self._owner, kept, whole_bricks)) as bricks:
            for number, planes in bricks:
                copy(parts[number], parts[number].brick, planes)
        boxes = {number: self._box_around(parts[number]) for number in sorted(parts.keys() - kept)}
        for number, planes in zip(boxes, self._read(boxes), strict=True):
            copy(parts[number], boxes[number], planes)

    def _worth_keeping(self, parts: dict[int, _Part]) -> list[int]:
        """A brick that is read whole leaves nothing for the next read.

        Of the others, no more are taken than fit, or each would push out one that is needed next.
        """
        numbers, room = [], self._cache.budget
        sample_bytes = self.dtype.itemsize * sum(
            1 / math.prod(steps) for steps in self._variable.plane_steps
        )
        for number, part in parts.items():
            if part.counts != part.shape or self._cache.holds(self._owner, number):
                room -= math.ceil(math.prod(part.shape) * sample_bytes)
                if room < 0:
                    break
                numbers.append(number)
        return numbers

    def _box_around(self, part: _Part) -> Box:
        """It starts at a whole chroma sample."""
        return tuple(
            slice(int(picked[0] - picked[0] % step), int(picked[-1]) + 1)
            for picked, step in zip(part.picks, max(self._variable.plane_steps), strict=True)
        )

    def _read(self, boxes: dict[int, Box]) -> Iterator[Planes]:
        """A box of each of some bricks."""
        if not boxes:
            return iter(())
        self._expect(boxes)
        return self._decoder.pieces(list(boxes.values()))

    def _expect(self, bricks: Iterable[int]) -> None:
        self._container.expect(records.Key(records.BRICK, self._index, n) for n in bricks)


def _sides(picked: Any, edges: Sequence[int], stride: int) -> list[tuple[Any, ...]]:
    """For each brick that is touched along one axis: its term of the number, and a part's sides."""
    sides, first = [], 0
    while first < len(picked):
        index = bisect.bisect_right(edges, picked[first]) - 1
        start, end = edges[index : index + 2]
        stop = bisect.bisect_left(picked, end, first)
        picks = picked[first:stop]
        brick, place, within = slice(start, end), slice(first, stop), as_index(picks, start)
        sides.append((index * stride, brick, end - start, picks, len(picks), within, place))
        first = stop
    return sides


def _last_axis_outermost(plane: np.ndarray) -> np.ndarray:
    """The same array, laid out so that a slice across its last axis is contiguous.

    Otherwise each sample of such a slice would cost a whole line of the processor's cache.
    """
    rows = plane.reshape(-1, plane.shape[-1])
    columns = np.empty(rows.shape[::-1], rows.dtype)
    for start in range(0, len(rows), _TRANSPOSED_ROWS):
        columns[:, start : start + _TRANSPOSED_ROWS] = rows[start : start + _TRANSPOSED_ROWS].T
    return columns.T.reshape(plane.shape)


def check_fits_in_memory(variable: Variable) -> None:
    memory = (
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if hasattr(os, "sysconf")
        else math.inf
    )
    if variable.nbytes > memory:
        raise LimitError(
            f"the array has {variable.nbytes:,} bytes, more than this machine's memory; "
            "read parts of it through tensorzip.open, or decode it to a file"
        )
