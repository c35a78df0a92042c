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

from tensorzip.codec.brick_encoder import Plan, Recipe, Samples
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.forecast import POSITIONS, Forecast, position_of
from tensorzip.codec.kernels.entropy import Writer
from tensorzip.dataset import Box, box_shape
from tensorzip.pipeline.cutting import is_video
from tensorzip.pipeline.survey import Part
from tensorzip.pipeline.workers import Piece, Workers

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
    def __init__(self, part: Part, recipe: Recipe, workers: Workers) -> None:
        cells = [cell for box in part.boxes for cell in _cells(box, recipe)]
        self._bricks, self._part = len(part.boxes), replace(part, boxes=cells)
        self._recipe, self._workers = recipe, workers
        cheap = replace(recipe, effort=EFFORTS["fast"])
        found = [
            each
            for batch in self._part.batches(64)
            for each in workers.map(_forecast, self._part.pieces(workers, batch), repeat(cheap))
        ]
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
        ends = np.interp(np.log([low, high]), np.log(np.maximum.accumulate(errors)), POSITIONS)
        first, last = np.rint(np.minimum(ends, POSITIONS[-1] - FINER)).astype(int)
        samples = self._part.variable.samples
        count = max(math.ceil((last - first - FINER) / SPACING) + 1, FREE_SAMPLES // samples, 1)
        steps = np.unique(np.linspace(last, first + FINER, count).round().astype(int))
        # Cells differ most at coarse steps, where they are also the quickest to code.
        shares = np.geomspace(1, COARSE_EMPHASIS, len(steps))
        shares = np.clip(CODED_SHARE * samples * shares / shares.sum(), LEAST_CODED, MOST_CODED)
        logs = {
            position: np.log(ratios)
            for step, share in zip(steps.tolist(), shares / samples, strict=True)
            for position, ratios in self._ratios(step, share).items()
        }
        positions = sorted(logs)
        for curve, column in zip(
            (errors, sizes), np.array([logs[p] for p in positions]).T, strict=True
        ):
            curve *= np.exp(np.interp(POSITIONS, positions, column))
        # A brick has one layout and one stream, where each of its cells had its own.
        spare = (self._least.mean() + len(Writer().finish())) * (len(self._least) - self._bricks)
        sizes = np.maximum(sizes - spare, self._least.mean() * self._bricks)
        return SizeCurve(np.maximum.accumulate(errors), np.minimum.accumulate(sizes))

    def _ratios(self, step: int, share: float) -> dict[int, np.ndarray]:
        """Of the real error and size to their forecasts, at a step and at a finer one."""
        positions = [max(step - FINER, 0), step]
        expected = np.stack([self._errors[:, positions] + 1e-300, self._sizes[:, positions]], -1)
        importance = (expected / expected.sum(axis=0)).sum(axis=(1, 2))
        chosen, weights = _spread_sample(importance, max(math.ceil(share * len(importance)), 2))
        part = self._part
        pieces = self._workers.pieces(part.variable, part.readers, [part.boxes[n] for n in chosen])
        real = list(self._workers.map(_coded, pieces, repeat(self._recipe), repeat(positions)))
        ratios = np.tensordot(weights, real, 1) / np.tensordot(weights, expected[chosen], 1)
        return dict(zip(positions, np.maximum(ratios, 1e-6), strict=True))


def _spread_sample(importance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells at even strides through the running sum of importance, and their weights."""
    if count >= len(importance):
        return np.arange(len(importance)), np.ones(len(importance))
    order = np.argsort(importance, kind="stable")
    sums = np.cumsum(importance[order])
    hits = order[np.searchsorted(sums, (np.arange(count) + 0.5) / count * sums[-1])]
    chosen, times = np.unique(hits, return_counts=True)
    return chosen, times / importance[chosen]


def _cells(box: Box, recipe: Recipe) -> list[Box]:
    """A brick, halved only along sides that no tile could span anyway."""
    shape = box_shape(box)
    axis = max(range(is_video(recipe.variable), len(shape)), key=shape.__getitem__)
    if math.prod(shape) <= CELL_SAMPLES or shape[axis] <= recipe.effort.largest_side:
        return [box]
    side, unit = box[axis], max(recipe.variable.plane_steps)[axis]
    middle = side.start + shape[axis] // 2 // unit * unit
    return [
        cell
        for half in (slice(side.start, middle), slice(middle, side.stop))
        for cell in _cells((*box[:axis], half, *box[axis + 1 :]), recipe)
    ]


def _forecast(piece: Piece, recipe: Recipe) -> tuple[Forecast, int]:
    """And the bytes that the cell takes at any step, such as those of its holes."""
    samples = Samples(piece.load(), recipe)
    forecast = Plan(samples, position_of(recipe.unit / 100, recipe.unit)).forecast
    return forecast, len(samples.flat().data)


def _coded(piece: Piece, recipe: Recipe, positions: list[int]) -> list[tuple[float, int]]:
    plan = Plan(Samples(piece.load(), recipe), sum(positions) / len(positions))
    return [(coded.error.squares, len(coded.data)) for coded in map(plan.code, positions)]
