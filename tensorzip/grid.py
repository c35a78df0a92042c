"""How a variable is cut into bricks, and into the tiles that each have a model."""

import bisect
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tensorzip.dataset import Box, Shape


@dataclass(frozen=True)
class Grid:
    """Cells numbered in C order. They start anew in each box of size `outer`, if given."""

    shape: Shape
    cell: Shape
    outer: Shape = ()

    @cached_property
    def counts(self) -> Shape:
        return tuple(
            length // big * -(-big // side) - (length % big // -side)
            for length, side, big in zip(
                self.shape, self.cell, self.outer or self.cell, strict=True
            )
        )

    @property
    def count(self) -> int:
        return math.prod(self.counts)

    @cached_property
    def edges(self) -> tuple[list[int], ...]:
        """For each axis, where its cells start, and then its length."""
        return tuple(
            [
                start
                for first in range(0, length, big)
                for start in range(first, min(first + big, length), side)
            ]
            + [length]
            for length, side, big in zip(
                self.shape, self.cell, self.outer or self.cell, strict=True
            )
        )

    def box(self, number: int) -> Box:
        sides = []
        for edges, count in zip(self.edges[::-1], self.counts[::-1], strict=True):
            number, index = divmod(number, count)
            sides.append(slice(edges[index], edges[index + 1]))
        return tuple(sides[::-1])

    def boxes(self) -> list[Box]:
        return list(
            itertools.product(*(list(map(slice, edges, edges[1:])) for edges in self.edges))
        )

    def touching(self, box: Box) -> Iterator[int]:
        """The numbers of the cells that overlap `box`."""
        spans = [
            range(bisect.bisect_right(edges, side.start) - 1, bisect.bisect_left(edges, side.stop))
            for edges, side in zip(self.edges, box, strict=True)
        ]
        for indices in itertools.product(*spans):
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
