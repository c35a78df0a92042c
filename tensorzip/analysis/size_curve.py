"""Size against error for a whole variable, from real codings of a sample of it.

The bricks are cut into smaller cells, and every cell gets a cheap forecast. At a few log steps some
cells are then coded for real, and the ratio of real to forecast corrects the whole. So the forecast
supplies only the curve's shape between those log steps and the differences between cells, and its
constants cancel. Motion is lost at a cell's edges, so bricks that may follow it are coded whole.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick import flat, tiles
from tensorzip.codec.brick.forecast import LOG_STEPS, Forecast, log_step_of
from tensorzip.codec.brick.plans import plan_brick
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters
from tensorzip.codec.brick.tiles import TilePlan
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.streams import new_writer
from tensorzip.core.regions import Box, box_shape
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.targets import with_motion
from tensorzip.parallel.workers import LazyBox, Workers

CELL_SAMPLES = 1 << 18
SPACING = 10
"""The log steps at which tiles are planned are at most this far apart."""
FINER = 4
"""A plan is coded twice, this many log steps apart, since planning is what takes time."""
COARSE_EMPHASIS = 4
"""The coarsest log step gets this many times the samples of the finest."""
CODED_SHARE = 1.4
"""Over all log steps, about this many times the variable's samples are planned."""
LEAST_CODED, MOST_CODED = 1 << 20, 1 << 24
"""The number of samples that are planned at one log step stays between these."""
MOVING_BRICKS = 3
"""Of the large bricks that may follow motion, this many are planned at each log step."""
MOVING_TRIES, NEAR = 2, 1
"""They are planned again for an error whose log step proves further than NEAR from all so far."""
FREE_SAMPLES = 1 << 20
"""This many samples take hardly any time, so a small variable is planned at more log steps."""


class SizeCurve(NamedTuple):
    """The curve runs from the finest step to the coarsest.

    Its errors are sums of squares, in the unit of the coding parameters.
    """

    errors: np.ndarray
    sizes: np.ndarray

    def size_at(self, error: float) -> float:
        return math.exp(np.interp(math.log(error), np.log(self.errors), np.log(self.sizes)))


class CurveMeter:
    def __init__(self, bricks: BrickSet, parameters: CodingParameters, workers: Workers) -> None:
        parts = [_cells(box, parameters) for box in bricks.boxes]
        self._first_cells = np.cumsum([0, *map(len, parts[:-1])])
        cells = [cell for part in parts for cell in part]
        self._brick_count, self._cells = (
            len(bricks.boxes),
            replace(bricks, boxes=cells, may_move=False),
        )
        self._parameters, self._workers = parameters, workers
        cheap = replace(parameters, effort=EFFORTS["fast"])
        found = list(self._cells.map(workers, _forecast, cheap))
        self._errors = np.array([forecast.error for forecast, _ in found])
        self._sizes = np.array([forecast.size + overhead for forecast, overhead in found])
        self._overheads = np.array([overhead for _, overhead in found])
        if bricks.may_move:
            self._errors, self._sizes, self._overheads = (
                np.add.reduceat(each, self._first_cells)
                for each in (self._errors, self._sizes, self._overheads)
            )
            self._cells, self._first_cells = bricks, np.arange(len(parts))
            self._parameters = with_motion(parameters, bricks.variable, "default")

    @property
    def largest_error(self) -> float:
        """This is about the error of a file with no coefficients."""
        return float(self._errors[:, -1].sum())

    def brick_sizes(self, error: float) -> np.ndarray:
        """Forecast the size of each brick, at the one step that gives about this error."""
        log_step = np.abs(self._errors.sum(axis=0) - error).argmin()
        return np.add.reduceat(self._sizes[:, log_step], self._first_cells)

    def measure(self, wanted: Sequence[float]) -> SizeCurve:
        """Measure a curve that is accurate at the `wanted` errors."""
        if self._cells.may_move:
            return self._measure_moving(wanted)
        span = _log_steps_at(self._corrected({}).errors, [min(wanted), max(wanted)])
        first, last = np.minimum(span, LOG_STEPS[-1] - FINER)
        samples = self._cells.variable.samples
        count = max(math.ceil((last - first - FINER) / SPACING) + 1, FREE_SAMPLES // samples, 1)
        planned = np.unique(np.linspace(last, first + FINER, count).round().astype(int))
        # Cells differ most at coarse steps, where they are also the quickest to code.
        shares = np.geomspace(1, COARSE_EMPHASIS, len(planned))
        shares = np.clip(CODED_SHARE * samples * shares / shares.sum(), LEAST_CODED, MOST_CODED)
        ratios = {}
        for coarser, share in zip(planned.tolist(), shares / samples, strict=True):
            cells = max(math.ceil(share * len(self._cells.boxes)), 2)
            ratios.update(self._ratios([max(coarser - FINER, 0), coarser], cells))
        errors, sizes = self._corrected(ratios)
        # A brick has one header and one stream, where each of its cells had its own.
        spare = (self._overheads.mean() + len(new_writer().finish())) * (
            len(self._overheads) - self._brick_count
        )
        return SizeCurve(
            errors, np.maximum(sizes - spare, self._overheads.mean() * self._brick_count)
        )

    def _measure_moving(self, wanted: Sequence[float]) -> SizeCurve:
        """Plan once near each error: motion suits only the step that it was searched at."""
        ratios: dict[int, np.ndarray] = {}
        for error in sorted(wanted):
            for _ in range(MOVING_TRIES):
                log_step = int(_log_steps_at(self._corrected(ratios).errors, [error])[0])
                if any(abs(log_step - measured) <= NEAR for measured in ratios):
                    break
                ratios.update(self._ratios([log_step], MOVING_BRICKS))
        return self._corrected(ratios)

    def _corrected(self, ratios: dict[int, np.ndarray]) -> SizeCurve:
        """The forecast, times the ratios that were measured at some log steps."""
        curves = self._errors.sum(axis=0) + 1e-300, self._sizes.sum(axis=0)
        log_steps = sorted(ratios)
        columns = np.log([ratios[each] for each in log_steps]).T
        for curve, column in zip(curves, columns, strict=False):
            curve *= np.exp(np.interp(LOG_STEPS, log_steps, column))
        return SizeCurve(np.maximum.accumulate(curves[0]), np.minimum.accumulate(curves[1]))

    def _ratios(self, log_steps: list[int], count: int) -> dict[int, np.ndarray]:
        """Divide the real error and size of about `count` cells by their forecasts."""
        expected = np.stack([self._errors[:, log_steps] + 1e-300, self._sizes[:, log_steps]], -1)
        importance = (expected / expected.sum(axis=0)).sum(axis=(1, 2))
        chosen, weights = spread_sample(importance, count)
        sample = replace(self._cells, boxes=[self._cells.boxes[number] for number in chosen])
        real = list(sample.map(self._workers, _coded, self._parameters, log_steps))
        ratios = np.tensordot(weights, real, 1) / np.tensordot(weights, expected[chosen], 1)
        return dict(zip(log_steps, np.maximum(ratios, 1e-6), strict=True))


def spread_sample(importance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose cells at even strides through the running sum of importance, and weigh them."""
    if count >= len(importance):
        return np.arange(len(importance)), np.ones(len(importance))
    order = np.argsort(importance, kind="stable")
    sums = np.cumsum(importance[order])
    hits = order[np.searchsorted(sums, (np.arange(count) + 0.5) / count * sums[-1])]
    chosen, times = np.unique(hits, return_counts=True)
    return chosen, times / importance[chosen]


def _log_steps_at(errors: np.ndarray, wanted: Sequence[float]) -> np.ndarray:
    return np.rint(np.interp(np.log(wanted), np.log(errors), LOG_STEPS)).astype(int)


def _cells(box: Box, parameters: CodingParameters) -> list[Box]:
    """Cut a brick into cells, halving only the sides that no tile could span anyway."""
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


def _forecast(cell: LazyBox, parameters: CodingParameters) -> tuple[Forecast, int]:
    """Forecast a cell, and count the bytes that it takes whatever the step, as for its holes."""
    samples = BrickSamples(cell.load(), parameters)
    forecast = TilePlan(samples, log_step_of(parameters.unit / 100, parameters.unit)).forecast
    return forecast, len(flat.write(samples).data)


def _coded(
    cell: LazyBox, parameters: CodingParameters, log_steps: list[int]
) -> list[tuple[float, int]]:
    """Code a cell at each log step, and give its squared error and its size there."""
    plan = plan_brick(BrickSamples(cell.load(), parameters), sum(log_steps) / len(log_steps))
    return [
        (coded.distortion.squares, len(coded.data))
        for coded in map(tiles.write, repeat(plan), log_steps)
    ]
