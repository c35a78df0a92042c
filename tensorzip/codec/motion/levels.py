"""Over how many levels a brick is lifted, if at all. A sample of it is coded in each way."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick.samples import subsample
from tensorzip.codec.brick.tiles import QUANTISER_STEP
from tensorzip.codec.kernels.motion_field import CELL_SIDE
from tensorzip.codec.kernels.tile_coding import write_tiles
from tensorzip.codec.motion import lifting
from tensorzip.codec.motion.effort import MotionEffort
from tensorzip.codec.motion.probe import has_room_for_motion
from tensorzip.codec.motion.weighting import band_weight, fit_band
from tensorzip.codec.streams import new_writer
from tensorzip.core import limits
from tensorzip.core.regions import Shape
from tensorzip.core.subtasks import subtasks

MOST_LEVELS = limits.LIFTING_LEVELS
COLUMN = 32
BITS_PER_ERROR = 8.0
"""What a squared error of one nominal step is worth, at the slope at which tiles are coded."""
OUTLYING = 16
"""How many steps beyond nearly all others a sample is an outlier."""
CLEAR_GAIN = 0.985
"""A close call goes to plain tiles, whose learned factors may find what a column cannot show."""
HOPELESS = 1.05
"""No further level is tried after one that costs this many times as much as the best."""
STILL_SAVING = 0.04
"""The share of their bits that plain tiles save by being wider than a column."""


def lift_as_far_as_pays(
    planes: Sequence[np.ndarray], subsampling: Sequence[Shape], effort: MotionEffort
) -> list[np.ndarray]:
    """Lift float32 planes, which are in nominal steps, and return each level's fields."""
    first, fields = planes[0], list[np.ndarray]()
    extrema = _matched_range(first)
    if not has_room_for_motion(first.shape) or extrema[1] - extrema[0] < 1:
        return []
    levels = min((len(first) - 1).bit_length(), MOST_LEVELS)
    columns = _Columns(first, effort)
    costs = [columns.cost(first, fields)]
    while len(fields) < levels and costs[-1] < HOPELESS * min(costs):
        level, finer = len(fields), fields[-1] if fields else None
        step = 1 / band_weight(level, is_low=False)
        fields.append(lifting.find_motion(first, level, finer, extrema, step, effort))
        lifting.lift(planes, subsampling, level, fields[-1])
        costs.append(columns.cost(first, fields))
    best = int(np.argmin(costs)) if min(costs) < CLEAR_GAIN * costs[0] else 0
    for level in reversed(range(best, len(fields))):
        lifting.unlift(planes, subsampling, level, fields.pop())
    return fields


def _matched_range(frames: np.ndarray) -> tuple[float, float]:
    """Blocks are matched at 8 bits, so a few outliers must not stretch the range."""
    low, high = np.quantile(subsample(frames), (0.001, 0.999))
    return float(max(frames.min(), low - OUTLYING)), float(min(frames.max(), high + OUTLYING))


class _Trial(NamedTuple):
    bits: float
    """Of the whole band."""
    errors: np.ndarray


class _Columns:
    """A few columns through all frames, calm and busy ones, which stand side by side as a strip."""

    def __init__(self, frames: np.ndarray, effort: MotionEffort) -> None:
        rows, across = (side // COLUMN for side in frames.shape[1:])
        some = frames[:: max(len(frames) // 16, 1), : rows * COLUMN : 4, : across * COLUMN : 4]
        changes = np.abs(np.diff(some, axis=0)).mean(axis=0)
        activity = changes.reshape(rows, -1, across, COLUMN // 4).mean(axis=(1, 3)).reshape(-1)
        # A column is drawn by about its share of the bits, and stands for those that are not.
        shares = np.log1p(activity) + 0.05
        order = np.argsort(shares, kind="stable")
        count = max(round(effort.judged_share * len(order)), effort.least_columns)
        spacing = shares.sum() / count
        marks = np.searchsorted(np.cumsum(shares[order]), (np.arange(count) + 0.5) * spacing)
        drawn, times = np.unique(order[marks], return_counts=True)
        self._weights = times * spacing / shares[drawn] * frames[0].size / len(order) / COLUMN**2
        self._places, self._effort = [divmod(number, across) for number in drawn], effort
        self._highs, self._fields, self._motion_bits = list[_Trial](), list[np.ndarray](), 0.0

    def cost(self, frames: np.ndarray, fields: list[np.ndarray]) -> float:
        """The brick's bits, plus what its error is worth in bits. Call it after each level."""
        count = len(fields)
        if count:
            level = count - 1
            self._highs.append(self._trial(frames[lifting.high_band(level)], level, is_low=False))
            self._motion_bits += _motion_bits(fields[level], len(frames), level)
            self._fields.append(self._strip(fields[level], COLUMN // CELL_SIDE))
            sides = self._fields[level][..., 0]
            np.minimum(sides, COLUMN, out=sides)  # This cuts larger blocks to fit.
        low = self._trial(frames[lifting.low_band(count)], count, is_low=True)
        # The bands are not orthogonal, so their errors must be taken back to the frames.
        errors = np.empty((len(frames), *low.errors.shape[1:]), np.float32)
        errors[lifting.low_band(count)] = low.errors
        for level, high in enumerate(self._highs):
            errors[lifting.high_band(level)] = high.errors
        lifting.unlift_all([errors], [(1, 1, 1)], self._fields)
        lines = errors.reshape(-1, len(self._places), COLUMN)
        squares = float(self._weights @ np.einsum("ijk,ijk->j", lines, lines))
        bits = sum(each.bits for each in (low, *self._highs)) * (1 if count else 1 - STILL_SAVING)
        return bits + self._motion_bits + BITS_PER_ERROR * squares

    def _strip(self, band: np.ndarray, side: int = COLUMN) -> np.ndarray:
        parts = [band[:, y * side :, x * side :][:, :side, :side] for y, x in self._places]
        return np.concatenate(parts, axis=2)

    def _trial(self, band: np.ndarray, level: int, is_low: bool) -> _Trial:
        weight, step = band_weight(level, is_low), QUANTISER_STEP[True]

        def coded(column: np.ndarray) -> tuple[int, np.ndarray]:
            writer = new_writer(lifted=level > 0 or not is_low)
            tiles = fit_band(np.multiply(column, weight, order="C"), level, is_low, self._effort)
            values = write_tiles(writer, column.shape, *tiles, step, 1)
            return len(writer.finish()), values

        strip = self._strip(band)
        columns = np.split(strip, len(self._places), axis=2)
        sizes, decoded = zip(*subtasks(coded, columns), strict=True)
        # In a whole band, the tables soon learn what is empty, and it costs next to nothing.
        empty = coded(np.zeros_like(columns[0]))[0]
        errors = np.concatenate(decoded, axis=2) * (step / weight) - strip
        return _Trial(8 * float(self._weights @ np.maximum(np.subtract(sizes, empty), 0)), errors)


def _motion_bits(fields: np.ndarray, frames: int, level: int) -> float:
    writer = new_writer(lifted=True)
    lifting.code_motion(writer, fields, frames, level)
    return 8 * len(writer.finish())
