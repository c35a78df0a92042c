"""Size against error for a whole variable, from real codings of a sample of it.

Every cell of the variable gets a cheap forecast. At a few steps some cells are then coded for real,
and the ratio of real to forecast corrects the whole. So the forecast supplies only the curve's
shape between those steps and the differences between cells, and its constants cancel.
"""

import math
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick import flat, tiles
from tensorzip.codec.brick.forecast import LOG_STEPS, Forecast, log_step_of
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters
from tensorzip.codec.brick.tiles import TilePlan
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.streams import new_writer
from tensorzip.core.regions import Box, box_shape
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.parallel.workers import LazyBox, Workers

CELL_SAMPLES = 1 << 18
SPACING = 10
"""The most positions between two steps that are planned."""
FINER = 4
"""A plan is coded twice, this many positions apart, since planning is what takes time."""
COARSE_EMPHASIS = 4
CODED_SHARE = 1.4
"""Of the variable's samples, over all those steps."""
LEAST_CODED, MOST_CODED = 1 << 20, 1 << 24
"""Samples at each step."""
FREE_SAMPLES = 1 << 20
"""So many take no time to speak of, so a small variable is planned at more steps."""


class SizeCurve(NamedTuple):
    """From the finest step to the coarsest. Errors are sums of squares in the recipe's unit."""

    errors: np.ndarray
    sizes: np.ndarray

    def size_at(self, error: float) -> float:
        return math.exp(np.interp(math.log(error), np.log(self.errors), np.log(self.sizes)))


class CurveMeter:
    def __init__(self, part: BrickSet, parameters: CodingParameters, workers: Workers) -> None:
        cells = [cell for box in part.boxes for cell in _cells(box, parameters)]
        self._bricks, self._part = len(part.boxes), replace(part, boxes=cells)
        self._parameters, self._workers = parameters, workers
        cheap = replace(parameters, effort=EFFORTS["fast"])
        found = list(self._part.map(workers, _forecast, cheap))
        self._errors = np.array([forecast.error for forecast, _ in found])
        self._sizes = np.array([forecast.size + least for forecast, least in found])
        self._least = np.array([least for _, least in found])

    @property
    def largest_error(self) -> float:
        """About that of a file with no coefficients."""
        return float(self._errors[:, -1].sum())

    def measure(self, low: float, high: float) -> SizeCurve:
        """A curve that is accurate between two errors."""
        errors, sizes = self._errors.sum(axis=0) + 1e-300, self._sizes.sum(axis=0)
        ends = np.interp(np.log([low, high]), np.log(np.maximum.accumulate(errors)), LOG_STEPS)
        first, last = np.rint(np.minimum(ends, LOG_STEPS[-1] - FINER)).astype(int)
        samples = self._part.variable.samples
        count = max(math.ceil((last - first - FINER) / SPACING) + 1, FREE_SAMPLES // samples, 1)
        steps = np.unique(np.linspace(last, first + FINER, count).round().astype(int))
        # Cells differ most at coarse steps, where they are also the quickest to code.
        shares = np.geomspace(1, COARSE_EMPHASIS, len(steps))
        shares = np.clip(CODED_SHARE * samples * shares / shares.sum(), LEAST_CODED, MOST_CODED)
        logs = {
            log_step: np.log(ratios)
            for step, share in zip(steps.tolist(), shares / samples, strict=True)
            for log_step, ratios in self._ratios(step, share).items()
        }
        log_steps = sorted(logs)
        for curve, column in zip(
            (errors, sizes), np.array([logs[p] for p in log_steps]).T, strict=True
        ):
            curve *= np.exp(np.interp(LOG_STEPS, log_steps, column))
        # A brick has one layout and one stream, where each of its cells had its own.
        spare = (self._least.mean() + len(new_writer().finish())) * (
            len(self._least) - self._bricks
        )
        sizes = np.maximum(sizes - spare, self._least.mean() * self._bricks)
        return SizeCurve(np.maximum.accumulate(errors), np.minimum.accumulate(sizes))

    def _ratios(self, step: int, share: float) -> dict[int, np.ndarray]:
        """Of the real error and size to their forecasts, at a step and at a finer one."""
        log_steps = [max(step - FINER, 0), step]
        expected = np.stack([self._errors[:, log_steps] + 1e-300, self._sizes[:, log_steps]], -1)
        importance = (expected / expected.sum(axis=0)).sum(axis=(1, 2))
        chosen, weights = _spread_sample(importance, max(math.ceil(share * len(importance)), 2))
        part = self._part
        lazy_boxes = self._workers.lazy_boxes(
            part.variable, part.readers, [part.boxes[n] for n in chosen]
        )
        real = list(
            self._workers.map(_coded, lazy_boxes, repeat(self._parameters), repeat(log_steps))
        )
        ratios = np.tensordot(weights, real, 1) / np.tensordot(weights, expected[chosen], 1)
        return dict(zip(log_steps, np.maximum(ratios, 1e-6), strict=True))


def _spread_sample(importance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells at even strides through the running sum of importance, and their weights."""
    if count >= len(importance):
        return np.arange(len(importance)), np.ones(len(importance))
    order = np.argsort(importance, kind="stable")
    sums = np.cumsum(importance[order])
    hits = order[np.searchsorted(sums, (np.arange(count) + 0.5) / count * sums[-1])]
    chosen, times = np.unique(hits, return_counts=True)
    return chosen, times / importance[chosen]


def _cells(box: Box, parameters: CodingParameters) -> list[Box]:
    """A brick, halved only along sides that no tile could span anyway."""
    shape = box_shape(box)
    axis = max(range(parameters.variable.video, len(shape)), key=shape.__getitem__)
    if math.prod(shape) <= CELL_SAMPLES or shape[axis] <= parameters.effort.largest_side:
        return [box]
    side, unit = box[axis], max(parameters.variable.plane_steps)[axis]
    middle = side.start + shape[axis] // 2 // unit * unit
    return [
        cell
        for half in (slice(side.start, middle), slice(middle, side.stop))
        for cell in _cells((*box[:axis], half, *box[axis + 1 :]), parameters)
    ]


def _forecast(lazy_box: LazyBox, parameters: CodingParameters) -> tuple[Forecast, int]:
    """And the bytes that the cell takes at any step, such as those of its holes."""
    samples = BrickSamples(lazy_box.load(), parameters)
    forecast = TilePlan(samples, log_step_of(parameters.unit / 100, parameters.unit)).forecast
    return forecast, len(flat.write(samples).data)


def _coded(
    lazy_box: LazyBox, parameters: CodingParameters, log_steps: list[int]
) -> list[tuple[float, int]]:
    plan = TilePlan(BrickSamples(lazy_box.load(), parameters), sum(log_steps) / len(log_steps))
    return [
        (coded.distortion.squares, len(coded.data))
        for coded in map(tiles.write, repeat(plan), log_steps)
    ]
