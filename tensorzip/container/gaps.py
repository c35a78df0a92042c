"""What a file without its index still holds, found without walking the grid that it claims."""

import math
from collections.abc import Iterator, Mapping, Sequence

from tensorzip.container import records
from tensorzip.container.reader import Container
from tensorzip.core import limits
from tensorzip.core.regions import Box, Grid, Region

LEAST_WORK = 1 << 16
"""However small a brick is, it takes about as long as this many samples."""


def missing_boxes(grid: Grid, found: Sequence[int]) -> Iterator[Box]:
    """A few boxes that cover the cells whose numbers are not in `found`, which is sorted."""
    for before, stop in zip((-1, *found), (*found, grid.count), strict=True):
        start = before + 1
        while start < stop:
            # The longest run from `start` that is a box: whole steps of the slowest axis that fits.
            stride = grid.count
            for count in grid.counts:
                span, stride = stride, stride // count
                if start % stride == 0 and stop - start >= stride:
                    size = min((stop - start) // stride * stride, span - start % span)
                    break
            first, last = grid.box(start), grid.box(start + size - 1)
            yield tuple(slice(a.start, b.stop) for a, b in zip(first, last, strict=True))
            start += size


def check_worth_salvaging(container: Container, regions: Mapping[int, Region]) -> None:
    """Without an index, a few bytes could otherwise ask for terabytes of blanks."""
    wanted = found = 0
    for index, region in regions.items():
        variable = container.description.variables[index]
        partition = container.header.partitions[index]
        bricks = partition.bricks(variable.shape)
        work = bricks.count * max(variable.samples // bricks.count, LEAST_WORK)
        kind, grid = (
            (records.MODEL, partition.models)
            if partition.model
            else (records.BRICK, partition.bricks)
        )
        cells = grid(variable.shape).count
        found += work * len(container.numbers(kind, index, cells)) // cells
        span = math.prod(part.stop - part.start for part in region)
        wanted += work * span // math.prod(variable.shape)
    most = limits.SALVAGE_SAMPLES + limits.SALVAGE_FACTOR * found
    limits.check(wanted, most, "samples to salvage", "little is left, so pick a --region")
