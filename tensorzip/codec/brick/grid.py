"""The quickest brick method: a fixed grid of small tiles, with nothing to search or learn."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick import residual, tiles
from tensorzip.codec.brick.forecast import step_at
from tensorzip.codec.brick.header import BrickHeader
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.tiles import Coded, TilePlan, Tiles, finish_reading
from tensorzip.codec.folding import folded_shape
from tensorzip.codec.kernels.grid_coding import AXES, SIDE, read_grid, transform_grid, write_grid
from tensorzip.codec.streams import load_fixed_tables
from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser, require
from tensorzip.core.regions import Shape, whole
from tensorzip.core.versions import CURRENT

METHOD = 7
FINEST = 2.0**-19
"""Below this share of a brick's amplitude, a step could give levels that 32 bits do not hold."""


class GridPlan(TilePlan):
    method = METHOD
    size_bias = 2.2

    def fit(self, planes: list[np.ndarray]) -> list[Tiles]:
        if step_at(self.log_step, self.samples.parameters.unit) < FINEST * self.samples.amplitude:
            self.method = tiles.METHOD
            return super().fit(planes)
        arranged = (_layout(plane.shape).arranged(plane) for plane in planes)
        return [Tiles(b"", np.empty(0), transform_grid(plane)) for plane in arranged]

    def serves(self, log_step: float) -> bool:
        is_plain = self.method == METHOD and not self.double
        return (is_plain and log_step > self.log_step) or super().serves(log_step)

    def code(self, header: BrickHeader) -> Coded:
        if self.method != METHOD:
            return super().code(header)
        fixed, streams, planes = load_fixed_tables(CURRENT.grid_tables), [], []
        for plane, each in zip(self.samples.planes, self.tiles, strict=True):
            layout = _layout(plane.shape)
            stream, values = write_grid(fixed, layout.shape, each.cores, header.step / self.step)
            streams.append(binary.blob(stream))
            planes.append(layout.restored(values, plane.shape))
        return Coded(planes, b"".join(streams))


def read(parser: Parser, request: BrickRequest) -> None:
    require(math.prod(request.shapes[0]) <= limits.BRICK_SAMPLES, "a grid in a large brick")
    header = BrickHeader.parse(parser, request, has_step=True)
    require(not (header.trellis or header.restorations), "a grid with a trellis or a filter")
    fixed, planes = load_fixed_tables(request.version.grid_tables), []
    for shape, box in zip(request.shapes, request.boxes, strict=True):
        grid = _layout(shape).shape
        values = partial(read_grid, fixed, parser.blob(), grid, header.precision)
        if grid[-len(shape) :] == shape:
            planes.append(values(whole(grid[: -len(shape)]) + box)[(0,) * (AXES - len(shape))])
        else:
            planes.append(_layout(shape).restored(values(whole(grid)), shape)[box])
    reader = residual.open_stream(parser, header, request)
    finish_reading(planes, request.boxes, header, reader, request)


class _Layout(NamedTuple):
    """How a plane lies in the grid."""

    folded: Shape
    order: Shape
    """The folded plane's axes, with the one that lies in the lanes last."""
    shape: Shape

    def arranged(self, plane: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(plane.reshape(self.folded).transpose(self.order))

    def restored(self, values: np.ndarray, shape: Shape) -> np.ndarray:
        return values.transpose(*map(self.order.index, range(AXES))).reshape(shape)


@lru_cache(64)
def _layout(shape: Shape) -> _Layout:
    """The last axis lies in the lanes, unless it would leave some idle that another fills."""
    folded = ((1,) * AXES + folded_shape(shape, AXES))[-AXES:]
    lanes = AXES - 1 if folded[-1] >= min(SIDE, max(folded)) else folded.index(max(folded))
    order = (*(axis for axis in range(AXES) if axis != lanes), lanes)
    return _Layout(folded, order, tuple(folded[axis] for axis in order))
