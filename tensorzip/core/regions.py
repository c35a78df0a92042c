"""Boxes and regions of an array, and the grids that cut it into bricks."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from tensorzip.core.caching import cached_property

Shape = tuple[int, ...]
Box = tuple[slice, ...]
"""A NumPy index: one slice for each axis, with `start` and `stop` inside the shape and no step."""
Region = tuple[range, ...]
"""What a decode gives: one range for each axis. A step above 1 averages that many samples."""


class Edges(Sequence[int]):
    """Where the cells of an axis start, and then its length.

    Each is worked out on demand, since a header of a few bytes may claim millions.
    """

    def __init__(self, length: int, side: int, outer: int) -> None:
        self._length, self._side, self._outer = length, side, outer
        self._in_outer = -(-outer // side)
        self._indices = range(length // outer * self._in_outer - (length % outer // -side) + 1)

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> list[int]: ...
    def __getitem__(self, index: int | slice) -> int | list[int]:
        picked = self._indices[index]
        return list(map(self._at, picked)) if isinstance(picked, range) else self._at(picked)

    def _at(self, index: int) -> int:
        box, cell = divmod(index, self._in_outer)
        return min(box * self._outer + cell * self._side, self._length)


@dataclass(frozen=True)
class Grid:
    """Cells numbered in C order. They start anew in each box of size `outer`, if given."""

    shape: Shape
    cell: Shape
    outer: Shape = ()

    @cached_property
    def counts(self) -> Shape:
        return tuple(len(each) - 1 for each in self.edges)

    @property
    def count(self) -> int:
        return math.prod(self.counts)

    @cached_property
    def edges(self) -> tuple[Edges, ...]:
        axes = zip(self.shape, self.cell, self.outer or self.cell, strict=True)
        return tuple(itertools.starmap(Edges, axes))

    def box(self, number: int) -> Box:
        sides = []
        for edges, count in zip(self.edges[::-1], self.counts[::-1], strict=True):
            number, index = divmod(number, count)
            sides.append(slice(edges[index], edges[index + 1]))
        return tuple(sides[::-1])

    def boxes(self) -> list[Box]:
        return boxes_between(self.edges)

    def touching(self, box: Box) -> Iterator[int]:
        """The numbers of the cells that overlap `box`."""
        for indices in itertools.product(*map(_touching, self.edges, box)):
            number = 0
            for index, count in zip(indices, self.counts, strict=True):
                number = number * count + index
            yield number


def shifted(box: Box, origin: Box, sign: int = -1) -> Box:
    """`box` relative to the start of `origin`, or with `sign` 1 the other way round."""
    return tuple(
        slice(side.start + sign * base.start, side.stop + sign * base.start)
        for side, base in zip(box, origin, strict=True)
    )


def whole(shape: Shape) -> Box:
    return tuple(slice(0, length) for length in shape)


def box_shape(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def grid_boxes(shape: Shape, cell: Shape) -> Iterator[Box]:
    """Cut `shape` into cells, in C order. The last cell along an axis may be shorter."""
    return itertools.product(
        *(
            [slice(start, min(start + side, length)) for start in range(0, length, side)]
            for length, side in zip(shape, cell, strict=True)
        )
    )


def intersection(first: Box, second: Box) -> Box:
    """The box that two overlapping boxes share."""
    return tuple(
        slice(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )


def bounding_box(region: Region) -> Box:
    return tuple(slice(part.start, part.stop) for part in region)


def boxes_between(edges: Sequence[Sequence[int]]) -> list[Box]:
    """The cells, in C order, of a grid that has these edges along each axis."""
    return list(itertools.product(*(map(slice, each, each[1:]) for each in edges)))


def touching_sides(edges: Sequence[int], side: slice) -> list[slice]:
    """The cells between `edges` that overlap `side`."""
    return [slice(edges[index], edges[index + 1]) for index in _touching(edges, side)]


def _touching(edges: Sequence[int], side: slice) -> range:
    return range(bisect.bisect_right(edges, side.start) - 1, bisect.bisect_left(edges, side.stop))


def spread_boxes(shape: Shape, block: Shape, count: int) -> list[Box]:
    """Boxes of the shape `block` from all over `shape`, which has up to five axes."""

    def side(number: int, length: int, size: int, prime: int) -> slice:
        # Multiples of irrational numbers fill a cube more evenly than random points do.
        start = int((0.5 + number * math.sqrt(prime)) % 1 * (length - size + 1))
        return slice(start, start + size)

    primes = (2, 3, 5, 7, 11)
    return [tuple(map(side, itertools.repeat(n), shape, block, primes)) for n in range(count)]
