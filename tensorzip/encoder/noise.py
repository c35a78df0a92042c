"""Estimating a plane's noise: the typical difference between neighbours, where that is smallest.

On smooth data this is the gentlest gradient, so the same figure protects gradients.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorzip.core.dataset import Variable
from tensorzip.core.noise import Noise
from tensorzip.core.regions import Shape
from tensorzip.encoder.neighbours import Neighbours

CLIPPED_MEAN = 0.673
"""The mean of a standard normal's magnitude, once that is clipped at its third quartile."""
QUARTILE = 1.15
STANDARD_ERROR = 0.9
"""The relative standard error of that mean, times the root of the number of values."""
FEWEST = 6
"""Noise is not judged from fewer differences than this."""
POINTS_A_BIN = 24
"""Along an axis that has fewer points than this for each index, neighbouring indices are pooled."""
SURELY = 3.5
"""An estimate is taken to differ from the others when it is this many standard errors away."""
LEAST_DIP = 1.03
LEAST_OTHER_DIP = 3
"""An axis is followed if a slice is this many times quieter than the whole: for the first axis or
a short one, and for any other."""
SMOOTHING = 11
"""The width of the window that smooths a profile."""
COMMON = 0.01
"""An extreme value that this share of the samples have is a background."""
FEW_CHANNELS = 16
CHANNEL_NAMES = frozenset({"c", "channel", "channels", "band", "bands", "component"})
WHITE = 0.93
"""Second differences show white noise if third ones are at least this share of them."""
DEEPEST_FLOOR = 3
"""Such noise counts only if the first differences are no more than this many times as large."""


class _Estimates(NamedTuple):
    """One for each group of points. A group with too few differences has NaN."""

    values: np.ndarray
    errors: np.ndarray
    """Their relative standard errors."""


def named_channel_axis(variable: Variable) -> int | None:
    found = (n for n, name in enumerate(variable.axes) if name.lower() in CHANNEL_NAMES)
    return next((axis for axis in found if variable.shape[axis] > 1), None)


def estimate_noise(
    neighbours: Neighbours,
    variable: Variable,
    shape: Shape,
    extrema: Sequence[float],
    dips: bool = True,
) -> Noise:
    """The noise of a plane of `shape`. Without `dips`, only one axis is followed."""
    if not neighbours.runs:
        return Noise()
    backgrounds = _backgrounds(neighbours, variable, extrema)
    differences = _Differences(neighbours, backgrounds, shape)
    typical = differences.smallest(None).values[0]
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    depths = {axis: differences.dip(axis) for axis in axes}
    main = named_channel_axis(variable)
    if main is None and max(depths.values()) > LEAST_DIP:
        main = max(
            depths,
            key=lambda axis: _spread(differences.across(axis)) if depths[axis] > LEAST_DIP else -1,
        )
    levels = _lower(differences.smallest(main))
    white = differences.white_share(main, variable.dtype.kind != "f")
    found = {}
    if main is not None and levels.any():
        differences.divide(main, levels)
        # The axis of the levels may itself be the quietest direction, as time is in fMRI.
        white = np.minimum(white, differences.along(main))
        for axis in sorted(set(axes) - {main}, key=depths.__getitem__, reverse=True):
            least = LEAST_DIP if shape[axis] <= FEW_CHANNELS else LEAST_OTHER_DIP
            if dips and depths[axis] > LEAST_DIP and differences.dip(axis) > least:
                profile = _lower(differences.across(axis)) / differences.pooled(axis)
                profile = np.where(profile * least < 1, profile, 1)
                differences.divide(axis, profile)
                found[axis] = differences.unbinned(axis, profile)
    levels = levels * white
    typical = float(np.nan_to_num(typical)) if main is not None else float(levels[0])
    return Noise(typical, main, differences.unbinned(main, levels), found, backgrounds)


def useful_share(neighbours: Neighbours, extrema: Sequence[float]) -> float:
    """The share of the points that are neither holes nor could be a background."""
    values = next(iter(neighbours.runs.values()), np.zeros((1, 1)))[0]
    return float(np.mean(~np.isnan(values) & ~np.isin(values, (0, *extrema))))


def _backgrounds(
    neighbours: Neighbours, variable: Variable, extrema: Sequence[float]
) -> tuple[float, ...]:
    """A float's zero is one however rare it is, as an approximation would never hit it."""
    values = next(iter(neighbours.runs.values()))[0]
    least = max(COMMON * np.count_nonzero(~np.isnan(values)), FEWEST)
    common = {float(value) for value in (0, *extrema) if np.count_nonzero(values == value) >= least}
    return tuple(sorted(common | {0.0} if variable.dtype.kind == "f" else common))


class _Differences:
    """The differences between neighbours along each axis, to be grouped by index on any axis."""

    def __init__(self, neighbours: Neighbours, backgrounds: Sequence[float], shape: Shape) -> None:
        self._shape, self._places, self._runs = shape, neighbours.places, {}
        for axis, runs in neighbours.runs.items():
            flat = functools.reduce(np.logical_or, (runs == each for each in backgrounds), False)
            self._runs[axis] = np.where(flat, np.nan, runs) if np.any(flat) else runs
        useful = functools.reduce(
            np.logical_or, (~np.isnan(runs[0]) for runs in self._runs.values())
        )
        if 0 < np.mean(useful) < 0.8:
            self._places = self._places.compress(useful, axis=1)
            self._runs = {axis: runs.compress(useful, axis=1) for axis, runs in self._runs.items()}
        with np.errstate(all="ignore"):
            self._first = {
                n: np.abs(runs[1] - runs[0]) / math.sqrt(2) for n, runs in self._runs.items()
            }
        self._pooled: dict[int, _Estimates] = {}
        self._across: dict[int, _Estimates] = {}

    def smallest(self, axis: int | None) -> _Estimates:
        """For each index of an axis, or for the whole plane, the least of the other directions."""
        directions = [n for n in self._first if n != axis] or list(self._first)
        found = [self._estimates(direction, axis) for direction in directions]
        values, errors = np.array(found).transpose(1, 0, 2)
        # The least of several equal estimates is low by chance, so the upper limits decide.
        best = np.nan_to_num(values * (1 + 2 * errors), nan=np.inf).argmin(axis=0)
        self._best = np.array(directions)[best]
        return _Estimates(
            *np.take_along_axis(np.array([values, errors]), best[None, None], 1)[:, 0]
        )

    def across(self, axis: int) -> _Estimates:
        """For each index of an axis, along the direction that is quietest for the whole plane."""
        if axis not in self._across:
            self._across[axis] = self._estimates(self._direction(axis), axis)
        return self._across[axis]

    def along(self, direction: int) -> float:
        """The estimate for the whole plane along one direction, or infinity if it has none."""
        found = self._estimates(direction, None).values[0] if direction in self._first else np.nan
        return math.inf if np.isnan(found) else float(found)

    def pooled(self, axis: int) -> float:
        return float(self._estimates(self._direction(axis), None).values[0])

    def dip(self, axis: int) -> float:
        """How many times quieter than the whole plane the quietest slice surely is."""
        values, errors = self.across(axis)
        least = np.nan_to_num(values * np.exp(SURELY * errors)).min()
        return self.pooled(axis) / least if least else math.inf if self.pooled(axis) > 0 else 1.0

    def white_share(self, axis: int | None, is_whole: bool) -> np.ndarray:
        """The share of the smallest first differences that is white noise, where such noise shows.

        Higher differences cancel a smooth signal, and leave white noise at its own size.
        """
        groups, count = self._groups(
            axis if axis is not None and self._shape[axis] <= FEW_CHANNELS else None
        )
        directions = self._best[self._groups(axis)[0]]
        runs = next(iter(self._runs.values())).copy()
        for direction in set(self._best.tolist()):
            np.copyto(runs, self._runs[direction], where=directions == direction)
        with np.errstate(all="ignore"):
            first, second, third = (
                _clipped_means(np.abs(np.diff(runs[: n + 1], n, 0)[0]), groups, count).values
                / math.sqrt(math.comb(2 * n, n))
                for n in (1, 2, 3)
            )
            # Rounding to whole numbers is white noise too, but none that users care to keep.
            shows = (
                (third >= WHITE * second)
                & (second * DEEPEST_FLOOR >= first)
                & (second > is_whole * 0.5)
            )
            return np.where(shows, np.minimum(second / first, 1), 1)

    def divide(self, axis: int, profile: np.ndarray) -> None:
        """Take an axis's profile out, so that what is left shows along the other axes."""
        divisors = np.where(profile > 0, profile, np.nan)[self._groups(axis)[0]]
        with np.errstate(all="ignore"):
            self._first = {n: each / divisors for n, each in self._first.items()}
        self._pooled, self._across = {}, {}

    def unbinned(self, axis: int | None, profile: np.ndarray) -> np.ndarray:
        return (
            profile
            if axis is None
            else np.repeat(profile, self._bin_width(axis))[: self._shape[axis]]
        )

    def _direction(self, axis: int) -> int:
        others = [n for n in self._first if n != axis] or [axis]
        return min(
            others, key=lambda n: np.nan_to_num(self._estimates(n, None).values[0], nan=np.inf)
        )

    def _estimates(self, direction: int, axis: int | None) -> _Estimates:
        if axis is not None:
            return _clipped_means(self._first[direction], *self._groups(axis))
        if direction not in self._pooled:
            self._pooled[direction] = _clipped_means(self._first[direction], *self._groups(None))
        return self._pooled[direction]

    def _groups(self, axis: int | None) -> tuple[np.ndarray, int]:
        if axis is None:
            return np.zeros(self._places.shape[1], np.int32), 1
        width = self._bin_width(axis)
        return self._places[axis] // width, -(-self._shape[axis] // width)

    def _bin_width(self, axis: int) -> int:
        length = self._shape[axis]
        return 1 if length <= FEW_CHANNELS else -(-POINTS_A_BIN * length // self._places.shape[1])


def _clipped_means(magnitudes: np.ndarray, groups: np.ndarray, count: int) -> _Estimates:
    """Each group's mean, clipped at its third quartile to withstand outliers."""
    # One sort orders the groups and their magnitudes, with those that are not finite last.
    single = magnitudes.dtype == np.float32
    bits = magnitudes.view(np.uint32) if single else magnitudes.view(np.uint64) >> 32
    keys = np.sort(np.append(groups.astype(np.uint64) << 32 | bits, np.uint64(count << 32)))
    ordered = keys.astype(np.uint32).view(np.float32) if single else (keys << 32).view(np.float64)
    firsts = np.arange(count, dtype=np.uint64) << 32
    starts = np.searchsorted(keys, firsts)
    counts = np.searchsorted(keys, firsts | (0x7F800000 if single else 0x7FF00000)) - starts
    below = counts * 3 // 4
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(ordered, np.column_stack([starts, starts + below]).reshape(-1))[::2]
        quartiles = ordered[starts + below]
        means = (sums + (counts - below) * quartiles) / counts / CLIPPED_MEAN
        # Long tails put the quartile further above the mean, and make both less certain.
        tails = np.clip(np.nan_to_num(quartiles / means / QUARTILE, nan=1), 1, 2) ** 2
    errors = STANDARD_ERROR * tails / np.sqrt(np.maximum(counts, 1))
    return _Estimates(np.where((counts >= FEWEST) & np.isfinite(means), means, np.nan), errors)


def _spread(estimates: _Estimates) -> float:
    """The variance of the logarithms, less what chance explains. Exact slices count as very low."""
    known = ~np.isnan(estimates.values)
    if not known.any() or not estimates.values[known].any():
        return 0.0
    values = estimates.values[known]
    logs = np.log(np.maximum(values, values[values > 0].min() / 10))
    return max(float(np.var(logs) - np.mean(estimates.errors[known] ** 2)), 0.0)


def _lower(estimates: _Estimates) -> np.ndarray:
    """Estimates less their standard error. On a long axis, scatter by chance is smoothed out."""
    values, errors = np.nan_to_num(estimates.values), estimates.errors
    safe = values * np.exp(-errors)
    if len(values) <= FEW_CHANNELS:
        return safe
    window = np.hanning(SMOOTHING)
    weights = (values > 0) / errors**2
    logs = np.log(np.where(values > 0, values, 1))
    total = np.maximum(np.convolve(weights, window, "same"), 1e-9)
    smooth = np.convolve(logs * weights, window, "same") / total
    is_near = (values > 0) & (np.abs(logs - smooth) < 2.5 * errors)
    return np.where(is_near, np.exp(smooth - 1 / np.sqrt(total)), safe)
