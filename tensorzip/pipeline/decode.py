"""Decoding any window of one variable, block by block."""

import bisect
import itertools
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tensorzip.codec.brick import Ranges
from tensorzip.container import gaps, records
from tensorzip.container.header import Cuts
from tensorzip.container.reader import SALVAGE_HINT, Container
from tensorzip.container.records import Key, Place
from tensorzip.dataset import Box, Planes, Shape, Slab, Variable, box_shape, slab_boxes
from tensorzip.errors import DamagedError
from tensorzip.file_array import FileArray
from tensorzip.grid import Grid, shifted
from tensorzip.pipeline.blocks import Block, Cell
from tensorzip.pipeline.cutting import LAYER_BYTES
from tensorzip.pipeline.workers import Workers
from tensorzip.report import region_text

if TYPE_CHECKING:
    from tensorzip.codec.model_record import StoredModel

CACHED_MODELS = 4
SPOOLED_SLAB_BYTES = 48 << 20


@dataclass(frozen=True)
class Loss:
    what: str
    cause: str

    def __str__(self) -> str:
        return f"{self.what} is lost ({self.cause})"


class VariableDecoder:
    """Any window of one variable. It is safe to use from several threads."""

    def __init__(
        self,
        variable: Variable,
        index: int,
        cuts: Cuts,
        place: Callable[[Key], Place | None],
        workers: Workers,
        losses: list[Loss] | None = None,
        ranks: Shape | None = None,
        blocks: int | None = None,
    ) -> None:
        """With `losses`, damage is listed there, not raised. `ranks` and `blocks` trim models."""
        self.variable, self._index, self._place = variable, index, place
        self._workers, self._losses, self._preview = workers, losses, (ranks, blocks)
        self._bricks = cuts.bricks(variable.shape)
        self.tiles = cuts.tiles(variable.shape) if cuts.tile else None
        self._models: OrderedDict[int, StoredModel | str] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, window: Ranges) -> Planes:
        """A step above 1 averages that many samples."""
        shaped = replace(self.variable, shape=tuple(map(len, window)))
        outs = tuple(np.empty(shape, shaped.dtype) for shape in shaped.plane_shapes)
        boxes = list(itertools.product(*self._spans(window)))
        views = (tuple(map(np.ndarray.__getitem__, outs, shaped.plane_boxes(box))) for box in boxes)
        if self._workers.shares_memory:
            for _ in self._decoded(window, boxes, views):
                pass
        else:
            for planes, view in zip(self._decoded(window, boxes), views, strict=True):
                for plane, out in zip(planes, view, strict=True):
                    out[...] = plane
        return outs

    def slabs(self, window: Ranges) -> Iterator[Slab]:
        """Layer by layer, so that each brick is decoded once."""
        for rows in self._spans(window)[0]:
            layer = (_part_of(window[0], rows), *window[1:])
            shaped = replace(self.variable, shape=tuple(map(len, layer)))
            parts = (
                self._held(layer, shaped)
                if shaped.nbytes <= LAYER_BYTES
                else self._spooled(layer, shaped)
            )
            for box, planes in parts:
                yield Slab(
                    (slice(box[0].start + rows.start, box[0].stop + rows.start), *box[1:]), planes
                )

    def check(self, container: Container) -> None:
        """Decode every record and keep nothing, in time that the file's size bounds."""
        mended = self.tiles is None
        if self.tiles:
            for number in self._found(container, records.MODEL, self.tiles):
                try:
                    mended |= self.model(number).mended
                except DamagedError as error:
                    self._lose(self.tiles.box(number), str(error))
        if mended or container.place(Key(records.BRICK, self._index)):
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
        from tensorzip.codec.model_record import parse_model

        assert self.tiles is not None
        place = self._place(Key(records.MODEL, self._index, number))
        if place is None:
            raise DamagedError("a record is missing")
        model = parse_model(place.read(), self.variable, box_shape(self.tiles.box(number)))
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

    def _held(self, window: Ranges, shaped: Variable) -> Iterator[Slab]:
        planes = self.read(window)
        for box in slab_boxes(shaped):
            yield Slab(box, tuple(map(np.ndarray.__getitem__, planes, shaped.plane_boxes(box))))

    def _spooled(self, window: Ranges, shaped: Variable) -> Iterator[Slab]:
        """A layer that is too large to hold waits in a file, block after block."""
        spans = self._spans(window)
        boxes = list(itertools.product(*spans))
        with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder:
            path = Path(folder, "layer")
            stored: list[list[FileArray]] = []
            with open(path, "wb") as file:
                for planes in self._decoded(window, boxes):
                    stored.append([])
                    for plane in planes:
                        stored[-1].append(FileArray(path, plane.shape, plane.dtype, file.tell()))
                        file.write(plane.reshape(-1).view(np.uint8).data)
            for slab in slab_boxes(shaped, SPOOLED_SLAB_BYTES):
                wanted = shaped.plane_boxes(slab)
                outs = tuple(np.empty(box_shape(box), shaped.dtype) for box in wanted)
                for box, arrays in zip(boxes, stored, strict=True):
                    for out, array, within, held in zip(
                        outs, arrays, wanted, shaped.plane_boxes(box), strict=True
                    ):
                        common = tuple(
                            slice(max(a.start, b.start), min(a.stop, b.stop))
                            for a, b in zip(within, held, strict=True)
                        )
                        if min(box_shape(common)) > 0:
                            out[shifted(common, within)] = array[shifted(common, held)]
                yield Slab(slab, outs)

    def _spans(self, window: Ranges) -> list[list[slice]]:
        """For each axis of the output, its pieces: they end where bricks do, or just after."""
        spans = []
        for part, edges, unit in zip(
            window, self._bricks.edges, max(self.variable.plane_steps), strict=True
        ):
            inner = edges[
                bisect.bisect_right(edges, part.start) : bisect.bisect_left(edges, part.stop)
            ]
            cuts = {
                min(-((part.start - edge) // (part.step * unit)) * unit, len(part))
                for edge in inner
            }
            ends = sorted(cuts | {0, len(part)})
            spans.append(list(map(slice, ends, ends[1:])))
        return spans

    def _decoded(
        self, window: Ranges, boxes: list[Box], *outs: Iterator[Planes]
    ) -> Iterator[Planes]:
        blocks = (self._block(window, box) for box in boxes)
        workers = self._workers if len(boxes) > 1 or not self._workers.shares_memory else Workers(1)
        for planes, lost in workers.map(Block.decode, blocks, *outs):
            for box, cause in lost:
                self._lose(box, cause)
            yield planes

    def _block(self, window: Ranges, box: Box) -> Block:
        ranges = tuple(map(_part_of, window, box))
        numbers = self._bricks.touching(tuple(slice(part.start, part.stop) for part in ranges))
        return Block(
            self.variable,
            ranges,
            [self._cell(number) for number in numbers],
            self._losses is not None,
        )

    def _cell(self, number: int) -> Cell:
        box, record = self._bricks.box(number), self._place(Key(records.BRICK, self._index, number))
        if self.tiles is None:
            return Cell(box, record)
        tile, model = next(self.tiles.touching(box)), None
        with suppress(DamagedError):
            model = self.model(tile)
        return Cell(box, record, model, self.tiles.box(tile))


def _part_of(cells: range, side: slice) -> range:
    """Some of the cells. Unlike a slice of the range, it keeps a last cell short."""
    stop = min(cells.start + side.stop * cells.step, cells.stop)
    return range(cells[side.start], stop, cells.step)
