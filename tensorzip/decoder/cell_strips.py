"""Strips of an output that is written in whole cells, such as Zarr's chunks.

Cells cut across bricks, and a brick is decoded for each strip that touches it. So a strip grows
while that saves work.
"""

import itertools
import math
from collections.abc import Iterator

from tensorzip.core.regions import Box, Shape, grid_boxes, touching_sides
from tensorzip.decoder.outputs import Output

STRIP_BYTES = 64 << 20
LARGEST_CELL_BYTES = 256 << 20
"""Each thread of a worker holds a strip, which is at least one cell."""
LEAST_SAVING = 1.1
MOST_DECODES = 8


def strip_shape(output: Output, cell: Shape) -> Shape | None:
    """None if the cells are too large, or cut across too many bricks."""
    shape, itemsize = output.variable.shape, output.variable.dtype.itemsize
    sides = list(map(min, cell, shape))

    def saving(axis: int) -> float:
        edges = output.edges[axis]
        return _decodes(edges, sides[axis]) / _decodes(edges, 2 * sides[axis])

    while 2 * math.prod(sides) * itemsize <= STRIP_BYTES:
        if saving(axis := max(range(len(shape)), key=saving)) < LEAST_SAVING:
            break
        sides[axis] = min(2 * sides[axis], shape[axis])
    is_cheap = math.prod(map(_decodes, output.edges, sides)) <= MOST_DECODES
    return tuple(sides) if is_cheap and math.prod(sides) * itemsize <= LARGEST_CELL_BYTES else None


def strips(output: Output, shape: Shape) -> Iterator[tuple[Box, list[Box]]]:
    """Each strip with the pieces that it touches."""
    for strip in grid_boxes(output.variable.shape, shape):
        yield strip, list(itertools.product(*map(touching_sides, output.edges, strip)))


def _decodes(edges: list[int], side: int) -> float:
    """How many strips of this side touch a brick along one axis, on average over the samples."""
    counts = ((b - a) * ((b - 1) // side - a // side + 1) for a, b in itertools.pairwise(edges))
    return sum(counts) / edges[-1]
