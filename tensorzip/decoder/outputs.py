"""How a decode's output is cut into tasks, and put together in layers or in strips."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tensorzip.core.caching import cached_property
from tensorzip.core.dataset import SLAB_BYTES, Planes, Slab, Variable, read_box, slab_boxes
from tensorzip.core.regions import Box, Grid, Region, boxes_between, touching_sides
from tensorzip.storage.spool import Spool

HELD_LAYER_BYTES = 128 << 20
"""A larger layer waits in a file."""
SPOOLED_SLAB_BYTES = 3 * SLAB_BYTES
"""Each slab of such a layer touches all of its bricks, so few large slabs are quicker."""
STRIP_BYTES = 32 << 20
SHORT_RUN_BYTES, LONG_RUN_BYTES = 8 << 10, 128 << 10
"""A strip grows until its runs in C order are long. Short ones are not worth a write each."""


class Piece(NamedTuple):
    """The part of an output that one task decodes."""

    box: Box
    region: Region
    """The stored samples that it shows."""
    outs: Planes | None = None


@dataclass(frozen=True)
class Output:
    variable: Variable
    """It has the output's shape."""
    region: Region
    edges: list[list[int]]
    """Where it is cut into pieces on each axis: where bricks end, or just after."""

    @classmethod
    def of(cls, stored: Variable, region: Region, bricks: Grid) -> Self:
        edges = list(map(_cuts, region, bricks.edges, max(stored.plane_steps)))
        return cls(replace(stored, shape=tuple(map(len, region))), region, edges)

    @property
    def count(self) -> int:
        return math.prod(len(each) - 1 for each in self.edges)

    def part(self, box: Box) -> Region:
        return tuple(map(_part_of, self.region, box))

    @property
    def has_long_runs(self) -> bool:
        return self._strip_grid[1] >= SHORT_RUN_BYTES

    def strips(self) -> Iterator[tuple[Box, list[Box]]]:
        """Boxes of pieces that are neighbours along the last axes, each with its pieces."""
        for strip in itertools.product(*(map(slice, e, e[1:]) for e in self._strip_grid[0])):
            yield strip, list(itertools.product(*map(touching_sides, self.edges, strip)))

    @cached_property
    def _strip_grid(self) -> tuple[list[list[int]], int]:
        """The edges of the strips, and the bytes of a strip's runs."""
        edges, run = list(self.edges), self.variable.dtype.itemsize
        sides = [int(np.diff(each).max()) for each in edges]
        for axis in reversed(range(len(edges))):
            fitting = STRIP_BYTES // (math.prod(sides) * self.variable.dtype.itemsize)
            joined = max(min(fitting, -(-LONG_RUN_BYTES // (run * sides[axis]))), 1)
            edges[axis] = [*edges[axis][:-1:joined], edges[axis][-1]]
            sides[axis] = int(np.diff(edges[axis]).max())
            run *= sides[axis]
            if len(edges[axis]) > 2:
                break
        return edges, run


class Layer:
    """The pieces of an output that share their `rows` of the first axis, until all are there."""

    def __init__(self, output: Output, rows: slice) -> None:
        self._start, length = rows.start, rows.stop - rows.start
        region = (_part_of(output.region[0], rows), *output.region[1:])
        edges = [[0, length], *output.edges[1:]]
        self._output = Output(output.variable.with_length(length), region, edges)
        self._missing, variable = self._output.count, self._output.variable
        self._spool = Spool(variable, edges) if variable.nbytes > HELD_LAYER_BYTES else None
        self._planes = () if self._spool else variable.empty_planes()

    def pieces(self) -> Iterator[Piece]:
        output = self._output
        for box in boxes_between(output.edges):
            outs = None if self._spool else views(output.variable, self._planes, box)
            yield Piece(box, output.part(box), outs)

    def add(self, piece: Piece, planes: Planes) -> bool:
        """Return whether the layer is now complete."""
        if self._spool:
            self._spool.put(piece.box, planes)
        self._missing -= 1
        return not self._missing

    def slabs(self) -> Iterator[Slab]:
        variable = self._output.variable
        if self._spool is None:
            for box in slab_boxes(variable):
                yield Slab(self._placed(box), read_box(variable, self._planes, box))
            return
        with closing(self._spool) as spool:
            for box in slab_boxes(variable, SPOOLED_SLAB_BYTES):
                yield Slab(self._placed(box), read_box(variable, spool.readers(), box))

    def _placed(self, box: Box) -> Box:
        return slice(box[0].start + self._start, box[0].stop + self._start), *box[1:]


def views(variable: Variable, planes: Planes, box: Box) -> Planes:
    return tuple(map(np.ndarray.__getitem__, planes, variable.plane_boxes(box)))


def _cuts(part: range, edges: Sequence[int], unit: int) -> list[int]:
    inner = edges[bisect.bisect_right(edges, part.start) : bisect.bisect_left(edges, part.stop)]
    cuts = {min(-((part.start - edge) // (part.step * unit)) * unit, len(part)) for edge in inner}
    return sorted(cuts | {0, len(part)})


def _part_of(cells: range, side: slice) -> range:
    """Some of the cells. Unlike a slice of the range, it keeps a last cell short."""
    stop = min(cells.start + side.stop * cells.step, cells.stop)
    return range(cells[side.start], stop, cells.step)
