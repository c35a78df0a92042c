"""Fitting one model, and quantising it as coarsely as its measured error allows."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick.samples import CodingParameters
from tensorzip.codec.distortion import Distortion, error_table, errors_of, merged, total_distortion
from tensorzip.codec.holes import find_holes
from tensorzip.codec.model.encoder import QuantisedModel, fit_error, quantise
from tensorzip.codec.model.record import StoredModel
from tensorzip.codec.rounding import magnitude_of, to_samples, work_dtype
from tensorzip.core.dataset import Planes, read_box
from tensorzip.core.regions import Box, Shape, box_shape, shifted, whole
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.model_fitting import SLAB_SAMPLES, HoleFilling, fit, operand_of
from tensorzip.parallel.workers import LazyBox, SubtaskWorkers, Workers

ALLOWED_LOSS = 10 ** (0.05 / 10)
"""Quantisation may multiply the squared error by this."""
GOOD_ENOUGH_DB = {True: 60, False: 100}
"""Quantisation need not keep a higher PSNR than this, for 8-bit data and for other data."""
USED_ALLOWANCE = 0.97
GOOD_FORECAST = (0.96, 1.08)
"""A forecast of the allowance within these factors of the measured one is kept."""
ROUNDS = 8
CACHED_SAMPLES = 1 << 19
FEWEST_RUNS = 64
"""Bricks are measured together only while that leaves this many tasks."""


class CodedModel(NamedTuple):
    packed: QuantisedModel
    distortions: list[Distortion]
    """Each brick that the model covers has one."""
    too_coarse: bool
    """Even the quantiser's finest setting has cost more than is allowed."""


@dataclass(frozen=True)
class ModelTask:
    """What the encoding of one model needs, apart from its samples."""

    box: Box
    bricks: list[Box]
    ranks: Shape
    extrema: np.ndarray
    """Each plane has a row with its minimum and maximum in `box`."""
    valid: int
    """This many samples in `box` are not holes."""
    peak: float
    filling: HoleFilling | None
    parameters: CodingParameters
    settings: Settings

    def run(
        self, source: BrickSet, workers: Workers, progress: Callable[[float], None] | None = None
    ) -> CodedModel:
        """Spread the passes over `workers`. `source` has the variable and its readers."""
        with operand_of(source, self.box, self.filling, workers, progress) as operand:
            model = fit(operand, self.ranks, self.settings)
        # The decoder clamps in the model's precision, and float32 rounds wide integers outward.
        limit = min(50 * self.peak, math.inf if source.variable.dtype.kind == "f" else 2**24)
        if self.parameters.bound is not None or magnitude_of(self.extrema) > limit:
            model = replace(model, precision="float64")
        has_bricks = self.filling is not None or self.parameters.bound is not None
        return self._quantised(StoredModel(model, self.extrema, has_bricks), source, workers)

    def run_whole(self, samples: LazyBox) -> CodedModel:
        """Encode a model whose samples one worker can hold, as a single task."""
        variable = replace(samples.variable, shape=box_shape(self.box))
        bricks = [shifted(brick, self.box) for brick in self.bricks]
        moved = replace(self, box=whole(variable.shape), bricks=bricks)
        return moved.run(BrickSet(variable, samples.load(), bricks), SubtaskWorkers())

    def _quantised(self, stored: StoredModel, source: BrickSet, workers: Workers) -> CodedModel:
        settings, unit = self.settings, self.parameters.unit
        widths = settings.core_bits, settings.factor_bits
        within = partial(quantise, stored, unit, settings.quantizer, *widths)

        runs = _runs(self.bricks)
        spans = [(*run[0][:-1], slice(run[0][-1].start, run[-1][-1].stop)) for run in runs]
        samples = workers.lazy_boxes(source.variable, source.readers, spans)

        def measures(candidate: StoredModel) -> list[Callable[[LazyBox], list[Distortion]]]:
            return [partial(_measure, self.box, candidate, self.parameters, run) for run in runs]

        # The search keeps only one thread busy, so it starts on a forecast while others measure.
        forecast = self._allowance(fit_error(stored.model, unit), self.valid)
        budget = USED_ALLOWANCE * forecast
        packed, *found = workers.map(operator.call, [within, *measures(stored)], [budget, *samples])
        before = total_distortion(list(chain.from_iterable(found)))
        allowance = self._allowance(before.squares, before.count)
        if not GOOD_FORECAST[0] * allowance < forecast < GOOD_FORECAST[1] * allowance:
            budget = USED_ALLOWANCE * allowance or 1e-14 * before.count
            packed = within(budget)
        for rounds_left in reversed(range(ROUNDS)):
            found = list(workers.map(operator.call, measures(packed.stored), samples))
            distortions = list(chain.from_iterable(found))
            loss = total_distortion(distortions).squares - before.squares
            if loss <= allowance or any(widths):
                return CodedModel(packed, distortions, too_coarse=False)
            if rounds_left:
                budget = min(packed.squared_distance, budget) * max(0.9 * allowance / loss, 0.05)
                packed = within(budget)
        return CodedModel(packed, distortions, too_coarse=allowance > 0)

    def _allowance(self, squares: float, count: int) -> float:
        """What quantisation may add to a model's squared error over `count` samples."""
        decibels = GOOD_ENOUGH_DB[self.parameters.variable.dtype.itemsize == 1]
        enough = (self.peak / self.parameters.unit) ** 2 * 10 ** (-decibels / 10)
        return float(max(ALLOWED_LOSS * squares, enough * count) - squares)


def _runs(bricks: list[Box]) -> list[list[Box]]:
    """Join neighbours along the last axis, as a file gives long rows far faster than short ones."""
    count = min(len(bricks) // FEWEST_RUNS, SLAB_SAMPLES // math.prod(box_shape(bricks[0]))) or 1
    rows = (list(row) for _, row in groupby(bricks, lambda brick: brick[:-1]))
    return [row[start : start + count] for row in rows for start in range(0, len(row), count)]


def _measure(
    model_box: Box, stored: StoredModel, parameters: CodingParameters, run: list[Box], span: LazyBox
) -> list[Distortion]:
    """Each brick is rebuilt alone, as the decoder does it, so that it is rounded alike."""
    variable, planes = span.variable, span.load()
    return [
        _distortion(
            read_box(variable, planes, shifted(brick, span.box)),
            stored.planes(variable, shifted(brick, model_box)),
            stored,
            parameters,
        )
        for brick in run
    ]


def _distortion(
    planes: Planes, rebuilt: list[np.ndarray], stored: StoredModel, parameters: CodingParameters
) -> Distortion:
    tables = []
    for plane, values, extrema, axis in zip(
        planes, rebuilt, stored.extrema, parameters.channel_axes, strict=False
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
