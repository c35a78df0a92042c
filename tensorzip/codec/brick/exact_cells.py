"""The exact method for a large brick: it is cut into cells, like those of a lossless file."""

import math
from dataclasses import replace

from tensorzip.codec.brick import exact
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import Planes, Variable, read_box
from tensorzip.core.regions import Box, Grid, Shape, box_shape, intersection, shifted
from tensorzip.core.subtasks import subtasks

METHOD = 6
MOST_CELLS = 4096


def write(planes: Planes, variable: Variable, cell: Shape) -> bytes:
    boxes = Grid(planes[0].shape, cell).boxes()
    cells = subtasks(lambda box: exact.pack(read_box(variable, planes, box)), boxes)
    return binary.varints((METHOD, *cell)) + b"".join(map(binary.blob, cells))


def read(parser: Parser, request: BrickRequest) -> None:
    variable, shape, wanted = request.variable, request.shapes[0], request.boxes[0]
    grid = Grid(shape, tuple(parser.varint(least=1) for _ in shape))
    is_small = math.prod(grid.cell) <= limits.BRICK_SAMPLES and grid.count <= MOST_CELLS
    require(is_small and variable.can_be_cut(shape, grid.cell), "the cells of an exact brick")
    blobs = [parser.blob() for _ in range(grid.count)]

    def read_cell(number: int) -> None:
        box = grid.box(number)
        cells: tuple[Box, ...] = variable.plane_boxes(box)
        parts = list(map(intersection, cells, request.boxes))
        places = zip(request.outs, parts, request.boxes, strict=True)
        own = replace(
            request,
            shapes=tuple(map(box_shape, cells)),
            boxes=tuple(map(shifted, parts, cells)),
            outs=tuple(out[shifted(part, origin)] for out, part, origin in places),
        )
        exact.read(Parser(blobs[number]), own)

    subtasks(read_cell, grid.touching(wanted))
