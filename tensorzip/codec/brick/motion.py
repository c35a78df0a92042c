"""The brick method for moving pictures: lifting along the motion, and Tucker tiles on each band."""

import math

import numpy as np

from tensorzip.codec.brick import residual
from tensorzip.codec.brick.header import BrickHeader
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.tiles import Coded, TilePlan, Tiles, finish_reading, needed_boxes
from tensorzip.codec.kernels.entropy import Reader
from tensorzip.codec.kernels.tile_coding import read_tiles, write_tiles
from tensorzip.codec.motion import lifting
from tensorzip.codec.motion.bands import Cell, streams_of_cells
from tensorzip.codec.motion.levels import lift_as_far_as_pays
from tensorzip.codec.motion.weighting import LIFTED_ERROR, band_weight, fit_band
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser, require
from tensorzip.core.regions import Box, box_shape, intersection, shifted, whole
from tensorzip.core.subtasks import subtasks

METHOD = 5
WEIGHTS_PER_OCTAVE = 16
LARGEST_WEIGHT_CODE = 8 * WEIGHTS_PER_OCTAVE
LEAST_CELL = 1 << 12
SMALL_CELL = 1 << 18
"""Cells shrink toward this until there are two, so that a small brick keeps two threads busy."""


class MotionPlan(TilePlan):
    """A brick's motion and the tiles of its bands. Where motion does not pay it has one band."""

    method = METHOD
    size_bias = 2.7

    def fit(self, planes: list[np.ndarray]) -> list[Tiles]:
        variable, effort = self.samples.parameters.variable, self.samples.parameters.motion
        assert effort is not None
        # Lifting works in float32, which the finest steps are beyond.
        fields = [] if self.double else lift_as_far_as_pays(planes, variable.plane_steps, effort)
        levels, shape = len(fields), planes[0].shape
        self._fields, self.drift_factor = fields, 1 + levels
        self.error_bias = LIFTED_ERROR if levels else 1.0
        weights = (band_weight(levels - band, not band) for band in range(levels + 1))
        self._codes = [round(WEIGHTS_PER_OCTAVE * math.log2(weight)) for weight in weights]
        self._most = min(max(math.prod(shape) * 2 // 3, SMALL_CELL), limits.BRICK_SAMPLES)
        self._streams = streams_of_cells(shape, levels, self._most)

        def fit_cell(cell: Cell) -> list[Tiles]:
            found, weight = [], _weight(self._codes[cell.band])
            for index, box in enumerate(variable.plane_boxes(cell.box)):
                values = np.multiply(planes[index][cell.frames][box], weight, order="C")
                leeway = None if levels else self.leeway(index, values, box)
                found.append(fit_band(values, levels - cell.band, not cell.band, effort, leeway))
            return found

        cells = subtasks(fit_cell, [cell for stream in self._streams for cell in stream])
        remaining = iter(cells)
        self._stream_tiles = [[next(remaining) for _ in stream] for stream in self._streams]
        # Fresh memory is slow, so each approximation is drawn where the bands were.
        self._canvases = planes
        return [tiles for cell in cells for tiles in cell]

    def code(self, header: BrickHeader) -> Coded:
        parameters, planes, levels = self.samples.parameters, self._canvases, len(self._fields)
        step, passes = header.step / self.step, parameters.effort.trellis_passes

        def write_stream(number: int) -> bytes:
            own = new_writer(lifted=levels > 0)
            for level, fields in enumerate([] if number else self._fields):
                lifting.code_motion(own, fields, len(planes[0]), level)
            for cell, each in zip(self._streams[number], self._stream_tiles[number], strict=True):
                boxes, weight = parameters.variable.plane_boxes(cell.box), self._codes[cell.band]
                for plane, box, tiles in zip(planes, boxes, each, strict=True):
                    values = write_tiles(own, box_shape(box), *tiles, step, passes)
                    np.divide(values, _weight(weight), out=plane[cell.frames][box])
            return binary.blob(own.finish())

        streams = subtasks(write_stream, range(len(self._streams)))
        lifting.unlift_all(planes, parameters.variable.plane_steps, self._fields)
        layout = [binary.varints((levels, self._most)), *map(binary.signed, self._codes)]
        return Coded(planes, b"".join(layout + streams))


def read(parser: Parser, request: BrickRequest) -> None:
    variable, shape = request.variable, request.shapes[0]
    require(len(shape) == 3, "motion in an array that has not three axes")
    header = BrickHeader.parse(parser, request, has_step=True)
    levels = parser.varint(min((shape[0] - 1).bit_length(), limits.LIFTING_LEVELS))
    can_be_lifted = shape[0] <= limits.LIFTED_FRAMES and not header.double
    require(can_be_lifted or not levels, "a lifted brick that is too long, or in float64")
    streams = streams_of_cells(shape, levels, parser.varint(limits.BRICK_SAMPLES, LEAST_CELL))
    weights = [_weight(parser.signed(LARGEST_WEIGHT_CODE)) for _ in range(levels + 1)]
    blobs = [parser.blob() for _ in streams]
    fields = [lifting.new_fields(shape, level) for level in range(levels)]
    # With no lifting, a sample depends on its own tile alone.
    needed = tuple(map(whole, request.shapes)) if levels else needed_boxes(header, request)
    planes: list[np.ndarray] = [np.empty(box_shape(box), header.precision) for box in needed]

    def read_cell(reader: Reader, cell: Cell) -> None:
        for plane, box, wanted in zip(planes, variable.plane_boxes(cell.box), needed, strict=True):
            is_wanted = _overlap(box, wanted)
            part = intersection(box, wanted) if is_wanted else box
            coding = shifted(part, box), header.trellis, header.precision
            values = read_tiles(reader, box_shape(box), *coding)
            if is_wanted:
                np.divide(values, weights[cell.band], out=plane[cell.frames][shifted(part, wanted)])

    def read_stream(number: int) -> None:
        # A filter's margin reaches further in a subsampled plane than in the first.
        cells = (variable.plane_boxes(cell.box) for cell in streams[number])
        if any(any(map(_overlap, boxes, needed)) for boxes in cells):
            reader = new_reader(blobs[number], request.version, lifted=levels > 0)
            for level, each in enumerate([] if number else fields):
                lifting.code_motion(reader, each, shape[0], level)
            for cell in streams[number]:
                read_cell(reader, cell)
            reader.finish()

    subtasks(read_stream, range(len(streams)))
    lifting.unlift_all(planes, variable.plane_steps, fields)
    finish_reading(planes, needed, header, residual.open_stream(parser, header, request), request)


def _weight(code: int) -> float:
    return 2.0 ** (code / WEIGHTS_PER_OCTAVE)


def _overlap(first: Box, second: Box) -> bool:
    return min(box_shape(intersection(first, second))) > 0
