"""Decoding any region of one variable, brick by brick."""

import bisect
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tensorzip.container import gaps, records
from tensorzip.container.header import Partition
from tensorzip.container.reader import SALVAGE_HINT, Container
from tensorzip.container.records import Key, Location
from tensorzip.core.dataset import SLAB_BYTES, Planes, Slab, Variable, read_box, slab_boxes
from tensorzip.core.notation import region_text
from tensorzip.core.regions import Box, Grid, Region, Shape, bounding_box, box_shape, boxes_between
from tensorzip.decoder.tasks import DecodeTask, StoredBrick
from tensorzip.errors import DamagedError
from tensorzip.parallel.workers import Workers
from tensorzip.storage.spool import Spool

if TYPE_CHECKING:
    from tensorzip.codec.model.record import StoredModel

CACHED_MODELS = 4
HELD_LAYER_BYTES = 128 << 20
"""A larger layer waits in a file."""
SPOOLED_SLAB_BYTES = 3 * SLAB_BYTES
"""Each slab of such a layer touches all of its bricks, so few large slabs are quicker."""


@dataclass(frozen=True)
class Loss:
    what: str
    cause: str

    def __str__(self) -> str:
        return f"{self.what} is lost ({self.cause})"


class VariableDecoder:
    """Decodes any region of one variable. It is safe to use from several threads."""

    def __init__(
        self,
        variable: Variable,
        index: int,
        partition: Partition,
        locate: Callable[[Key], Location | None],
        workers: Workers,
        losses: list[Loss] | None = None,
        ranks: Shape | None = None,
        blocks: int | None = None,
    ) -> None:
        """With `losses`, damage is listed there, not raised. `ranks` and `blocks` trim models."""
        self.variable, self._index, self._locate = variable, index, locate
        self._workers, self._losses, self._preview = workers, losses, (ranks, blocks)
        self._bricks, self._may_move = partition.bricks(variable.shape), partition.may_move
        self.model_grid = partition.models(variable.shape) if partition.model else None
        self._models: OrderedDict[int, StoredModel | str] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, region: Region) -> Planes:
        shaped = replace(self.variable, shape=tuple(map(len, region)))
        outs, boxes = shaped.empty_planes(), boxes_between(self._edges(region))
        views = (tuple(map(np.ndarray.__getitem__, outs, shaped.plane_boxes(box))) for box in boxes)
        if self._workers.shares_memory:
            for _ in self._decoded(region, boxes, views):
                pass
        else:
            for planes, view in zip(self._decoded(region, boxes), views, strict=True):
                for plane, out in zip(planes, view, strict=True):
                    out[...] = plane
        return outs

    def slabs(self, region: Region) -> Iterator[Slab]:
        """The region in C order. It goes layer by layer, so that each brick is decoded once."""
        for first, stop in itertools.pairwise(self._edges(region)[0]):
            layer = (_part_of(region[0], slice(first, stop)), *region[1:])
            for (rows, *others), planes in self._layer_slabs(layer):
                yield Slab((slice(rows.start + first, rows.stop + first), *others), planes)

    def check(self, container: Container) -> None:
        """Decode every record and keep nothing, in time that the file's size bounds."""
        has_bricks = self.model_grid is None
        if self.model_grid:
            for number in self._found(container, records.MODEL, self.model_grid):
                try:
                    has_bricks |= self.model(number).has_bricks
                except DamagedError as error:
                    self._lose(self.model_grid.box(number), str(error))
        if has_bricks or container.location(Key(records.BRICK, self._index)):
            boxes = map(self._bricks.box, self._found(container, records.BRICK, self._bricks))
            for _ in self._decoded(tuple(map(range, self.variable.shape)), list(boxes)):
                pass

    def model(self, number: int) -> "StoredModel":
        with self._lock:
            if number not in self._models:
                try:
                    self._models[number] = self._read_model(number)
                except DamagedError as error:
                    self._models[number] = str(error)  # Or each of its bricks would try again.
                if len(self._models) > CACHED_MODELS:
                    self._models.popitem(last=False)
            self._models.move_to_end(number)
            if isinstance(model := self._models[number], str):
                raise DamagedError(model)
            return model

    def _read_model(self, number: int) -> "StoredModel":
        from tensorzip.codec.model.record import parse_model

        assert self.model_grid is not None
        record = self._locate(Key(records.MODEL, self._index, number))
        if record is None:
            raise DamagedError("a record is missing")
        shape = box_shape(self.model_grid.box(number))
        model = parse_model(record.read(), self.variable, shape, record.version)
        return model.preview(*self._preview)

    def _found(self, container: Container, kind: int, grid: Grid) -> list[int]:
        numbers = container.numbers(kind, self._index, grid.count)
        for box in gaps.missing_boxes(grid, numbers):
            self._lose(box, "a record is missing or damaged")
        return numbers

    def _lose(self, box: Box, cause: str) -> None:
        loss = Loss(region_text(self.variable, box), cause)
        if self._losses is None:
            raise DamagedError(f"{loss}; {SALVAGE_HINT}")
        self._losses.append(loss)

    def _layer_slabs(self, layer: Region) -> Iterator[Slab]:
        shaped = replace(self.variable, shape=tuple(map(len, layer)))
        if shaped.nbytes <= HELD_LAYER_BYTES:
            planes = self.read(layer)
            yield from (Slab(box, read_box(shaped, planes, box)) for box in slab_boxes(shaped))
            return
        edges = self._edges(layer)
        boxes = boxes_between(edges)
        with closing(Spool(shaped, edges)) as spool:
            for box, planes in zip(boxes, self._decoded(layer, boxes), strict=True):
                spool.put(box, planes)
            for box in slab_boxes(shaped, SPOOLED_SLAB_BYTES):
                yield Slab(box, read_box(shaped, spool.readers(), box))

    def _edges(self, region: Region) -> list[list[int]]:
        """Where the output is cut into tasks on each axis: where bricks end, or just after."""
        result = []
        for part, edges, unit in zip(
            region, self._bricks.edges, max(self.variable.plane_steps), strict=True
        ):
            inner = edges[
                bisect.bisect_right(edges, part.start) : bisect.bisect_left(edges, part.stop)
            ]
            cuts = {
                min(-((part.start - edge) // (part.step * unit)) * unit, len(part))
                for edge in inner
            }
            result.append(sorted(cuts | {0, len(part)}))
        return result

    def _decoded(
        self, region: Region, boxes: list[Box], *outs: Iterator[Planes]
    ) -> Iterator[Planes]:
        tasks = (self._task(tuple(map(_part_of, region, box))) for box in boxes)
        workers = self._workers
        if self._may_move:
            workers = workers.for_large_tasks()
        elif len(boxes) == 1 and workers.shares_memory:
            workers = Workers(1)
        for planes, lost in workers.map(DecodeTask.run, tasks, *outs):
            for box, cause in lost:
                self._lose(box, cause)
            yield planes

    def _task(self, region: Region) -> DecodeTask:
        bricks = list(map(self._stored_brick, self._bricks.touching(bounding_box(region))))
        return DecodeTask(self.variable, region, bricks, salvage=self._losses is not None)

    def _stored_brick(self, number: int) -> StoredBrick:
        box = self._bricks.box(number)
        record = self._locate(Key(records.BRICK, self._index, number))
        if self.model_grid is None:
            return StoredBrick(box, record)
        model_number, model = next(self.model_grid.touching(box)), None
        with suppress(DamagedError):
            model = self.model(model_number)
        return StoredBrick(box, record, model, self.model_grid.box(model_number))


def _part_of(cells: range, side: slice) -> range:
    """Some of the cells. Unlike a slice of the range, it keeps a last cell short."""
    stop = min(cells.start + side.stop * cells.step, cells.stop)
    return range(cells[side.start], stop, cells.step)
