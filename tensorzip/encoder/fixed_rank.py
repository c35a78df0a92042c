"""Encoding a variable as models of given ranks, one for each box that `--tile` cuts."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np

from tensorzip import tensor
from tensorzip.codec.brick import on_model
from tensorzip.codec.brick.corrections import DRIFT
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, CodingParameters
from tensorzip.codec.distortion import (
    Distortion,
    error_table,
    errors_of,
    merged,
    total_distortion,
)
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.holes import fill_smoothly, find_holes
from tensorzip.codec.model.encoder import QuantisedModel, fit_error, quantise
from tensorzip.codec.model.record import StoredModel, check_size, core_of, tensor_shape
from tensorzip.codec.rounding import largest_approximable, magnitude_of, to_samples, work_dtype
from tensorzip.container import records
from tensorzip.container.header import Partition
from tensorzip.container.trailer import Summary
from tensorzip.core import limits
from tensorzip.core.dataset import Planes, Variable, read_box
from tensorzip.core.metrics import peak_of
from tensorzip.core.notation import stored_ranks
from tensorzip.core.regions import Box, Shape, box_shape, grid_boxes, shifted
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.ledger import Ledger
from tensorzip.encoder.model_fitting import fit
from tensorzip.encoder.notes import lost_frames_note
from tensorzip.encoder.statistics import Wanted, gather_statistics
from tensorzip.encoder.targets import stored_bound
from tensorzip.errors import ArgumentError, InputError
from tensorzip.parallel.workers import LazyBox, Workers
from tensorzip.storage.spool import Spool

ALLOWED_LOSS = 10 ** (0.05 / 10)
"""Quantisation may multiply the squared error by this."""
GOOD_ENOUGH_DB = {True: 60, False: 100}
"""Quantisation need not keep a higher PSNR than this, for 8-bit data and for other data."""
USED_ALLOWANCE = 0.97
GOOD_FORECAST = (0.96, 1.08)
"""A forecast of the allowance within these factors of the measured one is kept."""
ROUNDS = 8
SLAB_SAMPLES = 1 << 24
CACHED_SAMPLES = 1 << 17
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
        parameters = CodingParameters(
            variable, EFFORTS["default"], bound=stored_bound(variable, settings)
        )
        self._statistics = gather_statistics(bricks, parameters, Wanted(frames=True), workers)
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
        self._has_holes = self._statistics.valid < variable.samples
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
        bricks, models = (
            self._partition.bricks(variable.shape),
            self._partition.models(variable.shape),
        )
        waiting: list[tuple[int, Box, StoredModel]] = []
        for model_box in models.boxes():
            numbers = list(bricks.touching(model_box))
            packed, distortions = self._encode_model(model_box, numbers)
            self._ranks = self._ranks or core_of(packed.stored.model).shape
            yield records.MODEL, packed.data
            if not packed.stored.has_bricks:
                for number, distortion in zip(numbers, distortions, strict=True):
                    self._ledger.add(self._bricks.boxes[number], distortion)
                continue
            waiting += [(number, model_box, packed.stored) for number in numbers]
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
        bricks = self._bricks
        notes = lost_frames_note(bricks.variable, self._ledger, self._statistics, bricks.boxes)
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

    def _encode_model(
        self, model_box: Box, numbers: list[int]
    ) -> tuple[QuantisedModel, list[Distortion]]:
        parameters, variable = self._parameters, self._bricks.variable
        extrema = np.stack([self._statistics.bricks[number].extrema for number in numbers])
        extrema = np.stack(
            [np.fmin.reduce(extrema[..., 0]), np.fmax.reduce(extrema[..., 1])], axis=-1
        )
        model = self._fit(model_box)
        extrema = np.nan_to_num(extrema).astype(variable.dtype)
        # The decoder clamps in the model's precision, and float32 rounds wide integers outward.
        limit = min(50 * self._peak, math.inf if variable.dtype.kind == "f" else 2**24)
        if parameters.bound is not None or magnitude_of(extrema) > limit:
            model = replace(model, precision="float64")
        has_bricks = self._has_holes or parameters.bound is not None
        return self._quantised(StoredModel(model, extrema, has_bricks), model_box, numbers)

    def _quantised(
        self, stored: StoredModel, model_box: Box, numbers: list[int]
    ) -> tuple[QuantisedModel, list[Distortion]]:
        """The model as coarse as is allowed, and its distortion in each brick."""
        settings, unit, lazy_boxes = (
            self._settings,
            self._parameters.unit,
            self._bricks.lazy_boxes(self._workers, numbers),
        )
        widths = settings.core_bits, settings.factor_bits
        within = partial(quantise, stored, unit, settings.quantizer, *widths)

        def measures(candidate: StoredModel) -> list[Callable[[LazyBox], Distortion]]:
            return [partial(_measure, model_box, candidate, self._parameters)] * len(lazy_boxes)

        # The search keeps only one thread busy, so it starts on a forecast while others measure.
        samples = sum(self._statistics.bricks[number].valid for number in numbers)
        forecast = self._allowance(fit_error(stored.model, unit), samples)
        budget = USED_ALLOWANCE * forecast
        packed, *distortions = self._workers.map(
            operator.call, [within, *measures(stored)], [budget, *lazy_boxes]
        )
        before = total_distortion(distortions)
        allowance = self._allowance(before.squares, before.count)
        if not GOOD_FORECAST[0] * allowance < forecast < GOOD_FORECAST[1] * allowance:
            budget = USED_ALLOWANCE * allowance or 1e-14 * before.count
            packed = within(budget)
        for rounds_left in reversed(range(ROUNDS)):
            distortions = list(
                self._workers.map(operator.call, measures(packed.stored), lazy_boxes)
            )
            loss = total_distortion(distortions).squares - before.squares
            if loss <= allowance or any(widths):
                return packed, distortions
            if rounds_left:
                budget = min(packed.squared_distance, budget) * max(0.9 * allowance / loss, 0.05)
                packed = within(budget)
        self._too_coarse |= allowance > 0
        return packed, distortions

    def _allowance(self, squares: float, count: int) -> float:
        """What quantisation may add to a model's squared error over `count` samples."""
        decibels = GOOD_ENOUGH_DB[self._bricks.variable.dtype.itemsize == 1]
        enough = (self._peak / self._parameters.unit) ** 2 * 10 ** (-decibels / 10)
        return float(max(ALLOWED_LOSS * squares, enough * count) - squares)

    def operand(self, model_box: Box) -> tensor.Operand:
        """The tensor that the model of a box is fitted to."""
        variable = self._bricks.variable
        shape = tensor_shape(variable, box_shape(model_box))
        steps = variable.plane_steps if variable.colour else ()
        slabs, count = self._slabs(model_box)
        operand = tensor.Operand(shape, slabs, steps, progress=self._progress, one_slab=count == 1)
        return replace(operand, map=Workers(self._workers.threads).map)

    def _fit(self, model_box: Box) -> tensor.Model:
        settings, variable, operand = self._settings, self._bricks.variable, self.operand(model_box)
        ranks = usable_ranks(variable, box_shape(model_box), settings)[1]
        return fit(operand, ranks, settings)

    def _slabs(self, model_box: Box) -> tuple[Callable[[], Iterator[Planes]], int]:
        """A function that starts a pass over the box, without holes, and the slabs in a pass."""
        variable, readers, shape = self._bricks.variable, self._bricks.readers, box_shape(model_box)
        cell = (max(1, SLAB_SAMPLES // math.prod(shape[1:])), *shape[1:])
        boxes = list(grid_boxes(shape, cell))
        if self._has_holes:
            variable = replace(variable, shape=shape, dtype=np.dtype(self._work))
            spool = Spool(variable)
            for box in boxes:
                planes = read_box(self._bricks.variable, readers, shifted(box, model_box, 1))
                spool.put(box, tuple(map(self._filled, planes)))
            return lambda: (read_box(variable, spool.readers(), box) for box in boxes), len(boxes)
        if len(boxes) == 1:
            kept = tuple(map(np.ascontiguousarray, read_box(variable, readers, model_box)))
            return lambda: iter([kept]), 1
        return lambda: (
            read_box(variable, readers, shifted(box, model_box, 1)) for box in boxes
        ), len(boxes)

    @property
    def _work(self) -> type:
        return work_dtype(np.array(self._statistics.extrema).astype(self._bricks.variable.dtype))

    def _filled(self, plane: np.ndarray) -> np.ndarray:
        holes = find_holes(plane, self._parameters.fills, self._parameters.variable)[0]
        with np.errstate(invalid="ignore"):
            values: np.ndarray = np.array(plane, self._work, order="C")
        if holes is not None:
            fill_smoothly(values, holes)
            if holes.all():
                values += sum(self._statistics.extrema) / 2
        return values


def _measure(
    model_box: Box, stored: StoredModel, parameters: CodingParameters, lazy_box: LazyBox
) -> Distortion:
    tables = []
    for plane, values, extrema, axis in zip(
        lazy_box.load(),
        stored.planes(lazy_box.variable, shifted(lazy_box.box, model_box)),
        stored.extrema,
        parameters.channel_axes,
        strict=False,
    ):
        # A few frames at a time stay in the cache through all their passes.
        count, parts = max(1, CACHED_SAMPLES // values[0].size), []
        for frames in (slice(start, start + count) for start in range(0, len(values), count)):
            holes = (
                find_holes(plane[frames], parameters.fills, parameters.variable)[0]
                if stored.has_bricks
                else None
            )
            decoded = to_samples(values[frames], extrema, parameters.fills)
            errors = errors_of(plane[frames], decoded, holes, work_dtype(extrema))
            parts.append(error_table(errors, holes, parameters.unit, 0))
        table = np.hstack(parts)
        tables.append(table if axis == 0 else merged(table)[:, None])
    return Distortion.of(tables)


def _brick_on_model(
    lazy_box: LazyBox, model_box: Box, stored: StoredModel, parameters: CodingParameters
) -> CodedBrick:
    drift = DRIFT[np.float64] * float(np.abs(core_of(stored.model)).sum())
    values = stored.planes(lazy_box.variable, shifted(lazy_box.box, model_box))
    return on_model.write(BrickSamples(lazy_box.load(), parameters), values, drift)
