"""Decoding one piece of an output: a task that needs nothing but its arguments."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tensorzip.codec.brick.methods import read_brick
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.holes import blank, storable_fills
from tensorzip.codec.rounding import to_samples
from tensorzip.container.records import Location
from tensorzip.core.dataset import BoxWriter, Planes, Variable
from tensorzip.core.regions import Box, Region, bounding_box, box_shape, intersection, shifted
from tensorzip.core.subtasks import subtasks
from tensorzip.decoder.means import Means
from tensorzip.decoder.models import LazyModel
from tensorzip.decoder.picks import Picks
from tensorzip.errors import DamagedError
from tensorzip.parallel.workers import ReadsLocalFiles

Lost = list[tuple[Box, str]]
"""The bricks that could not be decoded, each with the cause."""


@dataclass(frozen=True)
class StoredBrick:
    """What one brick's samples come from. A record that is lost is None."""

    box: Box
    record: Location | None
    model: LazyModel | None = None
    model_box: Box = ()

    def decode(self, variable: Variable, box: Box, outs: Planes) -> None:
        """Write the samples of `box`, which lies inside the brick, to `outs`."""
        model = self.model.load() if self.model else None
        if isinstance(model, str):
            raise DamagedError("a record is missing or damaged")
        values = model.planes(variable, shifted(box, self.model_box)) if model else None
        if model and values and not model.has_bricks:
            fills = storable_fills(variable.fill_values, variable.dtype)
            for plane, extrema, out in zip(values, model.extrema, outs, strict=True):
                to_samples(plane, extrema, fills, out)
        elif self.record is None:
            raise DamagedError("a record is missing or damaged")
        else:
            shapes = tuple(map(box_shape, variable.plane_boxes(self.box)))
            boxes = variable.plane_boxes(shifted(box, self.box))
            request = BrickRequest(variable, self.record.version, shapes, boxes, outs, values)
            read_brick(self.record.view(), request)


@dataclass(frozen=True)
class DecodeTask(ReadsLocalFiles):
    variable: Variable
    region: Region
    """It lies inside one brick, unless it averages samples."""
    bricks: list[StoredBrick]
    salvage: bool
    has_labels: bool

    def self_contained(self) -> Self:
        # A record is far smaller than the samples that come back, so it is always sent.
        bricks = [replace(b, record=b.record and b.record.self_contained()) for b in self.bricks]
        return replace(self, bricks=bricks)

    def run(self, outs: Planes | None = None) -> tuple[Planes, Lost]:
        """The planes, in `outs` if given, and what is lost."""
        variable, box, lost = self.variable, bounding_box(self.region), []
        outs = outs or replace(variable, shape=tuple(map(len, self.region))).empty_planes()
        cells = Picks if self.has_labels else Means
        means = cells(variable, self.region) if any(part.step > 1 for part in self.region) else None
        # Only the numbers of a hostile file can overflow, and then nothing is at stake.
        with np.errstate(all="ignore"):
            for brick in self.bricks:
                part = intersection(box, brick.box)
                planes = replace(variable, shape=box_shape(part)).empty_planes() if means else outs
                try:
                    brick.decode(variable, part, planes)
                except DamagedError as error:
                    lost.append((brick.box, str(error)))
                    for out in outs:
                        out[...] = blank(variable)
                    if not self.salvage:
                        return outs, lost
                else:
                    if means:
                        means.add(part, planes)
            if means:
                means.write(outs)
        return outs, lost


@dataclass(frozen=True)
class StripTask(ReadsLocalFiles):
    """Neighbouring pieces of an output of one plane, which are decoded and then written as one."""

    box: Box
    pieces: list[tuple[Box, DecodeTask]]
    """Each piece's box in the output, which may reach beyond the strip, and its task."""

    def self_contained(self) -> Self:
        return replace(self, pieces=[(box, task.self_contained()) for box, task in self.pieces])

    def run(self, writer: BoxWriter) -> tuple[Box, Lost]:
        boxes, tasks = zip(*self.pieces, strict=True)
        strip = np.empty(box_shape(self.box), tasks[0].variable.dtype)

        def decode(box: Box, task: DecodeTask) -> Lost:
            part = intersection(box, self.box)
            out = strip[shifted(part, self.box)]
            if part == box:
                return task.run((out,))[1]
            # A part of a brick may be rounded otherwise than the whole, so all of it is decoded.
            (plane,), lost = task.run()
            out[...] = plane[shifted(part, box)]
            return lost

        losses = subtasks(decode, boxes, tasks)
        writer[self.box] = strip
        return self.box, [each for lost in losses for each in lost]
