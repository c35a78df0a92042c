"""A .tzp as an array that decodes on demand."""

import bisect
import itertools
import math
import os
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from tensorzip.container import records
from tensorzip.container.reader import Container
from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.indexing import Indexable, Picks, as_index, outer
from tensorzip.core.regions import Box, box_shape
from tensorzip.decoder.brick_cache import SHARED, BrickCache
from tensorzip.decoder.variable import VariableDecoder
from tensorzip.errors import LimitError
from tensorzip.formats.common.arrays import user_shape
from tensorzip.parallel.workers import Workers


class _Part(NamedTuple):
    """The picks that fall in one brick, and their place in the result. Axes are as stored."""

    brick: Box
    picks: Picks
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
        out, parts, steps = np.empty(shape, self.dtype), self._parts(stored), variable.plane_steps
        with closing(self._decoded(parts)) as decoded:
            for part, box, planes in decoded:
                starts = [side.start for side in box]
                for place, colour in enumerate(colours):
                    index = tuple(map(as_index, part.picks, starts, steps[colour]))
                    out[..., place][part.place] = outer(planes[colour], index)
        out = out.transpose(*range(axes)[::order], axes)
        return out if variable.colour else out[..., 0]

    def _parts(self, picks: Picks) -> dict[int, _Part]:
        """The bricks that hold any of the picks, by their numbers."""
        parts = {}
        for sides in itertools.product(*map(_sides, picks, self._grid.edges)):
            indices, *fields = zip(*sides, strict=True)
            number = 0
            for index, count in zip(indices, self._grid.counts, strict=True):
                number = number * count + index
            parts[number] = _Part(*fields)
        return parts

    def _decoded(self, parts: dict[int, _Part]) -> Generator[tuple[_Part, Box, Planes], None, None]:
        """Each part, with a box that holds its picks and the planes of that box."""

        def whole_bricks(numbers: list[int]) -> Iterator[Planes]:
            return self._read({number: parts[number].brick for number in numbers})

        kept = self._worth_keeping(parts)
        with closing(self._cache.bricks(self._owner, kept, whole_bricks)) as bricks:
            for number, planes in bricks:
                yield parts[number], parts[number].brick, planes
        boxes = {number: self._box_around(parts[number]) for number in sorted(parts.keys() - kept)}
        for number, planes in zip(boxes, self._read(boxes), strict=True):
            yield parts[number], boxes[number], planes

    def _worth_keeping(self, parts: dict[int, _Part]) -> list[int]:
        """A brick that is read whole leaves nothing for the next read.

        Of the others, no more are taken than fit, or each would push out one that is needed next.
        """
        numbers, room = [], self._cache.budget
        sample_bytes = self.dtype.itemsize * sum(
            1 / math.prod(steps) for steps in self._variable.plane_steps
        )
        for number, part in parts.items():
            shape = box_shape(part.brick)
            if shape != box_shape(part.place) or self._cache.holds(self._owner, number):
                room -= math.ceil(math.prod(shape) * sample_bytes)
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
        self._container.expect(records.Key(records.BRICK, self._index, n) for n in boxes)
        return self._decoder.pieces(list(boxes.values()))


def _sides(picked: Any, edges: Sequence[int]) -> list[tuple[int, slice, Any, slice]]:
    """Along one axis, each brick that is touched: its index and span, its picks and their place."""
    sides, first = [], 0
    while first < len(picked):
        index = bisect.bisect_right(edges, picked[first]) - 1
        stop = bisect.bisect_left(picked, edges[index + 1], first)
        span, place = slice(edges[index], edges[index + 1]), slice(first, stop)
        sides.append((index, span, picked[place], place))
        first = stop
    return sides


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
