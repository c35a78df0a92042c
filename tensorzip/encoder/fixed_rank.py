"""Encoding a variable as models of given ranks, one for each box that `--tile` cuts."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import repeat

import numpy as np

from tensorzip import tensor
from tensorzip.codec.brick import on_model
from tensorzip.codec.brick.corrections import DRIFT
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, CodingParameters
from tensorzip.codec.distortion import Distortion
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.model.record import StoredModel, check_size, core_of, tensor_shape
from tensorzip.codec.rounding import largest_approximable
from tensorzip.container import records
from tensorzip.container.header import Partition
from tensorzip.container.trailer import Summary
from tensorzip.core import limits
from tensorzip.core.dataset import Variable
from tensorzip.core.metrics import peak_of
from tensorzip.core.notation import stored_ranks
from tensorzip.core.regions import Box, Shape, box_shape, shifted
from tensorzip.core.settings import Settings
from tensorzip.encoder import model_fitting
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.ledger import Ledger
from tensorzip.encoder.model_coding import CodedModel, ModelTask
from tensorzip.encoder.model_fitting import HoleFilling
from tensorzip.encoder.notes import lost_frames_note
from tensorzip.encoder.statistics import Wanted, gather_statistics
from tensorzip.encoder.targets import stored_bound
from tensorzip.errors import ArgumentError, InputError
from tensorzip.parallel.workers import LazyBox, Workers
from tensorzip.tensor.arrays import replaced

_BY_FRAME = (0, None, None, None)


def model_shape(variable: Variable, settings: Settings) -> Shape:
    if len(variable.shape) not in limits.TUCKER_AXES:
        raise InputError(
            f"--ranks needs 2 to 5 axes, and {variable.name or 'this array'} has "
            f"{len(variable.shape)}; use a quality target instead"
        )
    sides = settings.tile or (0,)
    if len(sides) not in (1, len(variable.shape)):
        raise ArgumentError(
            f"--tile needs one size, or one for each of {','.join(variable.axis_names)}"
        )
    sides = variable.listed(sides * len(variable.shape) if len(sides) == 1 else sides)
    # A model covers whole chroma samples.
    return tuple(
        min(-(-side // step) * step or length, length)
        for side, step, length in zip(sides, max(variable.plane_steps), variable.shape, strict=True)
    )


def usable_ranks(variable: Variable, covered: Shape, settings: Settings) -> tuple[Shape, Shape]:
    """The ranks that were asked for, and those that a model of this shape can use."""
    assert settings.ranks is not None
    shape = tensor_shape(variable, covered)
    wanted = settings.ranks if settings.model == "cp" else stored_ranks(variable, settings.ranks)
    usable = (
        (tensor.cp_rank(shape, wanted),) if len(wanted) == 1 else tensor.usable_ranks(shape, wanted)
    )
    check_size(shape, usable)
    return wanted, usable


def _in_spans(partition: Partition, shape: Shape) -> Partition:
    """Join neighbouring bricks into spans, each of which is one task of a pass."""
    for axis in reversed(range(len(partition.model))):
        while partition.brick[axis] < partition.model[axis]:
            side = min(2 * partition.brick[axis], partition.model[axis])
            joined = replace(partition, brick=replaced(partition.brick, axis, side))
            is_large = math.prod(joined.brick) > model_fitting.SLAB_SAMPLES
            if is_large or joined.bricks(shape).count < model_fitting.MANY_TASKS:
                return partition
            partition = joined
    return partition


class ModelEncoder:
    def __init__(
        self,
        bricks: BrickSet,
        partition: Partition,
        settings: Settings,
        workers: Workers,
        progress: Callable[[float], None],
    ) -> None:
        self._bricks, self._partition, self._settings, self._workers = (
            bricks,
            partition,
            settings,
            workers,
        )
        self._progress = progress
        variable = bricks.variable
        self._span_grid = _in_spans(partition, variable.shape).bricks(variable.shape)
        # A sweep has no models, and wants only the operand.
        self._spans = replace(bricks, boxes=self._span_grid.boxes()) if partition.model else bricks
        parameters = CodingParameters(
            variable, EFFORTS["default"], bound=stored_bound(variable, settings)
        )
        self._statistics = gather_statistics(self._spans, parameters, Wanted(frames=True), workers)
        low, high = self._statistics.extrema
        if max(-low, high) > largest_approximable(variable.dtype):
            raise ArgumentError(
                "the values are too large for a model; use a quality target instead"
            )
        unit = self._statistics.range or max(-low, high) or 1.0
        self._parameters = replace(
            parameters, unit=unit, sentinels=self._statistics.sentinels, channel_axes=_BY_FRAME
        )
        self._peak = peak_of(variable, self._statistics.range)
        has_holes = self._statistics.valid < variable.samples
        self._filling = HoleFilling(self._parameters, (low, high)) if has_holes else None
        self._ledger = Ledger(variable)
        self._ledger.unit, self._ledger.sentinels = unit, self._statistics.sentinels
        self._ledger.widen(low, high)
        self._ledger.begin_layer(variable.shape[0], _BY_FRAME)
        self._ranks: Shape = ()
        self._too_coarse = False
        """Whether even the quantiser's finest setting has cost more than is allowed."""

    def records(self) -> Iterator[tuple[int, bytes]]:
        """The kinds and payloads: the models, each layer followed by its bricks if it needs any."""
        variable = self._bricks.variable
        grid = self._partition.bricks(variable.shape)
        boxes = self._partition.models(variable.shape).boxes()
        covered = [list(self._span_grid.touching(box)) for box in boxes]
        waiting: list[tuple[int, Box, StoredModel]] = []
        for model_box, numbers, (packed, errors, too_coarse) in zip(
            boxes, covered, self._coded_models(boxes, covered), strict=True
        ):
            self._too_coarse |= too_coarse
            self._ranks = self._ranks or core_of(packed.stored.model).shape
            yield records.MODEL, packed.data
            if not packed.stored.has_bricks:
                for number, tables in zip(numbers, errors, strict=True):
                    self._ledger.add(self._spans.boxes[number], Distortion.of(tables))
                continue
            waiting += [(number, model_box, packed.stored) for number in grid.touching(model_box)]
            # Bricks are numbered across models, so they wait for a whole layer of models.
            if all(
                side.stop == length
                for side, length in zip(model_box[1:], variable.shape[1:], strict=True)
            ):
                yield from self._bricks_on_models(sorted(waiting, key=lambda each: each[0]))
                waiting = []

    def summary(self) -> Summary:
        return replace(self._ledger.summary(), ranks=self._ranks)

    def notes(self) -> list[str]:
        spans = self._spans
        notes = lost_frames_note(spans.variable, self._ledger, self._statistics, spans.boxes)
        if self._too_coarse:
            notes.append(
                "quantisation costs more than 0.05 dB, as the values lie far from zero "
                "for their range; subtract their mean, or use a quality target"
            )
        return notes

    def _bricks_on_models(
        self, waiting: list[tuple[int, Box, StoredModel]]
    ) -> Iterator[tuple[int, bytes]]:
        numbers, origins, models = zip(*waiting, strict=True)
        lazy_boxes = self._bricks.lazy_boxes(self._workers, numbers)
        coded = self._workers.map(
            _brick_on_model, lazy_boxes, origins, models, repeat(self._parameters)
        )
        for lazy_box, brick in zip(lazy_boxes, coded, strict=True):
            self._ledger.add(lazy_box.box, brick.distortion)
            yield records.BRICK, brick.data

    def operand(self, model_box: Box) -> AbstractContextManager[tensor.Operand]:
        """The tensor that the model of a box is fitted to."""
        return model_fitting.operand_of(self._bricks, model_box, self._filling, self._workers)

    def _coded_models(self, boxes: list[Box], covered: list[list[int]]) -> Iterator[CodedModel]:
        """A model that one worker can hold is one task. A larger one has all the workers."""
        source, workers, tasks = self._bricks, self._workers, map(self._task, boxes, covered)
        samples = math.prod(box_shape(boxes[0]))
        # In this thread, a long fit can be interrupted and reports its passes.
        if samples > model_fitting.HELD_SAMPLES or (len(boxes) == 1 and workers.shares_memory):
            yield from (task.run(source, workers, self._progress) for task in tasks)
            return
        if samples > model_fitting.SLAB_SAMPLES:
            workers = workers.for_large_tasks()
        lazy_boxes = workers.lazy_boxes(source.variable, source.readers, boxes)
        for coded in workers.map(ModelTask.run_whole, tasks, lazy_boxes):
            self._progress(1.0)
            yield coded

    def _task(self, model_box: Box, numbers: list[int]) -> ModelTask:
        variable, spans = self._spans.variable, [self._statistics.bricks[n] for n in numbers]
        lows, highs = np.moveaxis(np.stack([span.extrema for span in spans]), -1, 0)
        extrema = np.stack([np.fmin.reduce(lows), np.fmax.reduce(highs)], axis=-1)
        return ModelTask(
            model_box,
            [self._spans.boxes[number] for number in numbers],
            usable_ranks(variable, box_shape(model_box), self._settings)[1],
            np.nan_to_num(extrema).astype(variable.dtype),
            sum(span.valid for span in spans),
            self._peak,
            self._filling,
            self._parameters,
            self._settings,
        )


def _brick_on_model(
    lazy_box: LazyBox, model_box: Box, stored: StoredModel, parameters: CodingParameters
) -> CodedBrick:
    drift = DRIFT[np.float64] * float(np.abs(core_of(stored.model)).sum())
    values = stored.planes(lazy_box.variable, shifted(lazy_box.box, model_box))
    return on_model.write(BrickSamples(lazy_box.load(), parameters), values, drift)
