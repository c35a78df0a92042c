"""Decoding any region of one variable, brick by brick."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from tensorzip.container import gaps, records
from tensorzip.container.header import Partition
from tensorzip.container.reader import SALVAGE_HINT, Container
from tensorzip.container.records import Key, Location
from tensorzip.core.dataset import BoxWriter, Planes, SharedWriter, Slab, Variable
from tensorzip.core.notation import region_text
from tensorzip.core.regions import Box, Grid, Region, Shape, bounding_box, boxes_between
from tensorzip.decoder import cell_strips
from tensorzip.decoder.models import LazyModel, Models, read_model
from tensorzip.decoder.outputs import Layer, Output, Piece, views
from tensorzip.decoder.tasks import DecodeTask, Lost, StoredBrick, StripTask
from tensorzip.errors import DamagedError
from tensorzip.parallel.workers import Workers

if TYPE_CHECKING:
    from tensorzip.codec.model.record import StoredModel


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
        self._workers, self._losses = workers, losses
        self._bricks, self._may_move = partition.bricks(variable.shape), partition.may_move
        self.model_grid = partition.models(variable.shape) if partition.model else None
        self._models = Models(
            partial(read_model, variable, index, self.model_grid, locate, (ranks, blocks))
        )
        self.has_labels = False
        """Downsampling then picks samples, and does not average them."""

    def read(self, region: Region) -> Planes:
        output = self._output(region)
        planes, boxes = output.variable.empty_planes(), boxes_between(output.edges)
        pieces = (
            Piece(box, output.part(box), views(output.variable, planes, box)) for box in boxes
        )
        for _ in self._decoded(pieces, len(boxes)):
            pass
        return planes

    def slabs(self, region: Region) -> Iterator[Slab]:
        """The region in C order. It goes layer by layer, so that each brick is decoded once.

        The workers go on to the next layers while the slabs of one are used.
        """
        output, begun = self._output(region), deque[Layer]()

        def pieces() -> Iterator[Piece]:
            for rows in map(slice, output.edges[0], output.edges[0][1:]):
                begun.append(Layer(output, rows))
                yield from begun[-1].pieces()

        with closing(self._decoded(pieces(), output.count)) as decoded:
            for piece, planes in decoded:
                if begun[0].add(piece, planes):
                    yield from begun.popleft().slabs()

    def fill(self, region: Region, writer: BoxWriter) -> Iterator[Box]:
        """Put the region of a variable of one plane into `writer`. Give each box that is done."""
        output = self._output(region)
        if not self._workers.shares_memory or not output.has_long_runs:
            for box, (plane,) in self.slabs(region):
                writer[box] = plane
                yield box
            return
        tasks = self._strip_tasks(output, output.strips())
        workers = self._workers_for(output.count)
        for box, lost in workers.map(StripTask.run, tasks, itertools.repeat(writer)):
            self._lose_all(lost)
            yield box

    def offer(self, region: Region, writer: SharedWriter, done: Callable[[Box], None]) -> bool:
        """Like `fill`, if a cluster's workers can write the region themselves."""
        output = self._output(region)
        if output.count == 1:
            return False
        if writer.cell and (shape := cell_strips.strip_shape(output, writer.cell)):
            strips = cell_strips.strips(output, shape)
        elif not writer.cell and output.has_long_runs:
            strips = output.strips()
        else:
            return False
        with self._workers.writing(writer) as run:
            if run is None:
                return False
            known = set[str]()  # A brick may lie in several strips.
            for box, lost in run(StripTask.run, self._strip_tasks(output, strips)):
                self._lose_all([each for each in lost if str(each) not in known])
                known.update(map(str, lost))
                done(box)
        return True

    def pieces(self, boxes: list[Box]) -> Iterator[Planes]:
        """Boxes that each lie inside one brick."""
        pieces = (Piece(box, tuple(range(s.start, s.stop) for s in box)) for box in boxes)
        return (planes for _, planes in self._decoded(pieces, len(boxes)))

    def busiest_brick(self, region: Region) -> Planes:
        """The samples of the largest record that a region touches, which show most of its kind."""

        def size(number: int) -> int:
            record = self._locate(Key(records.BRICK, self._index, number))
            return record.size if record else 0

        box = self._bricks.box(max(self._bricks.touching(bounding_box(region)), key=size))
        (planes,) = self.pieces([box])
        return planes

    def check(self, container: Container) -> None:
        """Decode every record and keep nothing, in time that the file's size bounds."""
        has_bricks = self.model_grid is None
        if self.model_grid:
            numbers = self._found(container, records.MODEL, self.model_grid)
            models = self._workers.local().map(LazyModel.load, (self._models[n] for n in numbers))
            for number, model in zip(numbers, models, strict=True):
                if isinstance(model, str):
                    self._lose(self.model_grid.box(number), model)
                else:
                    has_bricks |= model.has_bricks
        if has_bricks or container.location(Key(records.BRICK, self._index)):
            boxes = map(self._bricks.box, self._found(container, records.BRICK, self._bricks))
            for _ in self.pieces(list(boxes)):
                pass

    def model(self, number: int) -> "StoredModel":
        if isinstance(model := self._models[number].load(), str):
            raise DamagedError(model)
        return model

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

    def _lose_all(self, lost: Lost) -> None:
        for box, cause in lost:
            self._lose(box, cause)

    def _output(self, region: Region) -> Output:
        return Output.of(self.variable, region, self._bricks)

    def _workers_for(self, tasks: int) -> Workers:
        if self._may_move:
            return self._workers.for_large_tasks()
        return Workers(1) if tasks == 1 and self._workers.shares_memory else self._workers

    def _decoded(
        self, pieces: Iterable[Piece], count: int
    ) -> Generator[tuple[Piece, Planes], None, None]:
        """Each of the `count` pieces with its samples, which are in its `outs` if it has any."""
        workers, running = self._workers_for(count), deque[Piece]()

        def tasks() -> Iterator[DecodeTask]:
            for piece in pieces:
                running.append(piece)
                yield self._task(piece.region)

        # Each task is taken just before its planes, so its piece is the last one.
        outs = (running[-1].outs if workers.shares_memory else None for _ in itertools.count())
        for planes, lost in workers.map(DecodeTask.run, tasks(), outs):
            self._lose_all(lost)
            piece = running.popleft()
            if piece.outs and not workers.shares_memory:
                for plane, out in zip(planes, piece.outs, strict=True):
                    out[...] = plane
            yield piece, planes

    def _strip_tasks(
        self, output: Output, strips: Iterable[tuple[Box, list[Box]]]
    ) -> Iterator[StripTask]:
        for strip, boxes in strips:
            yield StripTask(strip, [(box, self._task(output.part(box))) for box in boxes])

    def _task(self, region: Region) -> DecodeTask:
        bricks = list(map(self._stored_brick, self._bricks.touching(bounding_box(region))))
        return DecodeTask(self.variable, region, bricks, self._losses is not None, self.has_labels)

    def _stored_brick(self, number: int) -> StoredBrick:
        box = self._bricks.box(number)
        record = self._locate(Key(records.BRICK, self._index, number))
        if self.model_grid is None:
            return StoredBrick(box, record)
        model = next(self.model_grid.touching(box))
        return StoredBrick(box, record, self._models[model], self.model_grid.box(model))
