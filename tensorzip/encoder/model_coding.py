"""Fitting one model, and quantising it as coarsely as its measured error allows."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick.samples import CodingParameters
from tensorzip.codec.distortion import Distortion, error_table, errors_of
from tensorzip.codec.holes import find_holes
from tensorzip.codec.model.encoder import QuantisedModel, fit_error, quantise
from tensorzip.codec.model.record import StoredModel
from tensorzip.codec.rounding import magnitude_of, to_samples, work_dtype
from tensorzip.core.regions import Box, Shape, box_shape, shifted, whole
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.model_fitting import HoleFilling, fit, operand_of
from tensorzip.parallel.workers import LazyBox, SubtaskWorkers, Workers

ALLOWED_LOSS = 10 ** (0.05 / 10)
"""Quantisation may multiply the squared error by this."""
GOOD_ENOUGH_DB = {True: 60, False: 100}
"""Quantisation need not keep a higher PSNR than this, for 8-bit data and for other data."""
USED_ALLOWANCE = 0.97
GOOD_FORECAST = (0.96, 1.08)
"""A forecast of the allowance within these factors of the measured one is kept."""
ROUNDS = 8

Tables = list[np.ndarray]
"""Each plane of a span has a table of its errors."""


class CodedModel(NamedTuple):
    packed: QuantisedModel
    errors: list[Tables]
    """They come in the order of the spans."""
    too_coarse: bool
    """Even the quantiser's finest setting has cost more than is allowed."""


@dataclass(frozen=True)
class ModelTask:
    """What the encoding of one model needs, apart from its samples."""

    box: Box
    spans: list[Box]
    """The error is measured in these parts of `box`, a task for each."""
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
        spans = [shifted(span, self.box) for span in self.spans]
        moved = replace(self, box=whole(variable.shape), spans=spans)
        return moved.run(BrickSet(variable, samples.load(), spans), SubtaskWorkers())

    def _quantised(self, stored: StoredModel, source: BrickSet, workers: Workers) -> CodedModel:
        settings, unit = self.settings, self.parameters.unit
        widths = settings.core_bits, settings.factor_bits
        within = partial(quantise, stored, unit, settings.quantizer, *widths)

        samples = workers.lazy_boxes(source.variable, source.readers, self.spans)

        def measure(candidate: StoredModel) -> Callable[[LazyBox], Tables]:
            return partial(_measure, self.box, candidate, self.parameters)

        # The search keeps only one thread busy, so it starts on a forecast while others measure.
        forecast = self._allowance(fit_error(stored.model, unit), self.valid)
        budget = USED_ALLOWANCE * forecast
        jobs = [within, *[measure(stored)] * len(samples)]
        packed, *found = workers.map(operator.call, jobs, [budget, *samples])
        before = Distortion.of(chain(*found))
        allowance = self._allowance(before.squares, before.count)
        if not GOOD_FORECAST[0] * allowance < forecast < GOOD_FORECAST[1] * allowance:
            budget = USED_ALLOWANCE * allowance or 1e-14 * before.count
            packed = within(budget)
        for rounds_left in reversed(range(ROUNDS)):
            errors = list(workers.map(measure(packed.stored), samples))
            loss = Distortion.of(chain(*errors)).squares - before.squares
            if loss <= allowance or any(widths):
                return CodedModel(packed, errors, too_coarse=False)
            if rounds_left:
                budget = min(packed.squared_distance, budget) * max(0.9 * allowance / loss, 0.05)
                packed = within(budget)
        return CodedModel(packed, errors, too_coarse=allowance > 0)

    def _allowance(self, squares: float, count: int) -> float:
        """What quantisation may add to a model's squared error over `count` samples."""
        decibels = GOOD_ENOUGH_DB[self.parameters.variable.dtype.itemsize == 1]
        enough = (self.peak / self.parameters.unit) ** 2 * 10 ** (-decibels / 10)
        return float(max(ALLOWED_LOSS * squares, enough * count) - squares)


def _measure(
    model_box: Box, stored: StoredModel, parameters: CodingParameters, span: LazyBox
) -> Tables:
    """The decoder rebuilds smaller boxes, which can differ only as another BLAS's would."""
    variable, fills, tables = span.variable, parameters.fills, []
    rebuilt = stored.planes(variable, shifted(span.box, model_box))
    for plane, values, extrema, axis in zip(
        span.load(), rebuilt, stored.extrema, parameters.channel_axes, strict=False
    ):
        holes = find_holes(plane, fills, variable)[0] if stored.has_bricks else None
        # Where the types allow it, each pass overwrites the values, which are in the cache.
        work, values = work_dtype(extrema), np.ascontiguousarray(values)
        out = values if values.dtype == plane.dtype else None
        decoded = to_samples(values, extrema, fills, out)
        errors = errors_of(plane, decoded, holes, work, values if values.dtype == work else None)
        tables.append(error_table(errors, holes, parameters.unit, axis))
    return tables
