"""Robust sizes of the differences between neighbours, for a whole plane or index by index."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorzip.codec.kernels.quartiles import clipped_means
from tensorzip.core.neighbours import Neighbours
from tensorzip.core.regions import Shape

FEWEST = 6
"""Noise is not judged from fewer differences than this."""
POINTS_A_BIN = 24
"""Along an axis that has fewer points than this for each index, neighbouring indices are pooled."""
SURELY = 3.5
"""An estimate is taken to differ from the others when it is this many standard errors away."""
FEW_CHANNELS = 16
"""An axis up to this long is taken to hold channels, which have nothing to do with each other."""
ISOTROPIC, SMOOTH = 2.5, 0.6
"""Along an axis of space, first differences are at most this many times the smallest, and third
differences are at most this share of them."""
WHITE = 0.93
"""Second differences show white noise if third ones are at least this share of them."""
DEEPEST_FLOOR = 3
"""Such noise counts only if the first differences are no more than this many times as large."""


class Estimates(NamedTuple):
    """One for each group of points. A group with too few differences has NaN."""

    values: np.ndarray
    errors: np.ndarray
    """Their relative standard errors."""


class Differences:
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
        self.directions = list(self._runs)
        self._pooled: dict[int, Estimates] = {}
        self._across: dict[int, Estimates] = {}

    def smallest(self, axis: int | None) -> Estimates:
        """For each index of an axis, or for the whole plane, the least of all directions."""
        directions = self.directions
        found = [self.estimates(direction, axis) for direction in directions]
        values, errors = np.array(found).transpose(1, 0, 2)
        # The least of several equal estimates is low by chance, so the upper limits decide.
        best = np.fmin(values * (1 + 2 * errors), np.inf).argmin(axis=0)
        self._best = np.array(directions)[best]
        return Estimates(*np.take_along_axis(np.array([values, errors]), best[None, None], 1)[:, 0])

    def across(self, axis: int) -> Estimates:
        """For each index of an axis, along the direction that is quietest for the whole plane."""
        if axis not in self._across:
            self._across[axis] = self.estimates(self._direction(axis), axis)
        return self._across[axis]

    def spatial_axes(self) -> set[int]:
        """The long axes along which the data is smooth, and about as smooth as along any other."""
        first = {n: self.estimates(n, None).values[0] for n in self.directions}
        least, found = np.fmin.reduce(list(first.values())), set()
        for axis, runs in self._runs.items():
            if self._shape[axis] > FEW_CHANNELS and first[axis] <= ISOTROPIC * least:
                third = _typical(runs[:, :: -(-runs.shape[1] // 2000)], 3)
                found |= {axis} if third < SMOOTH * first[axis] else set()
        return found if len(found) > 1 else set()

    def pooled(self, axis: int) -> float:
        return float(self.estimates(self._direction(axis), None).values[0])

    def dip(self, axis: int) -> float:
        """How many times quieter than the whole plane the quietest slice surely is."""
        values, errors = self.across(axis)
        least = np.fmax(values * np.exp(SURELY * errors), 0).min()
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
            first, second, third = (_typical(runs, n, groups, count) for n in (1, 2, 3))
            # Rounding to whole numbers is white noise too, but none that users care to keep.
            shows = (
                (third >= WHITE * second)
                & (second * DEEPEST_FLOOR >= first)
                & (second > is_whole * 0.5)
            )
            return np.where(shows, np.minimum(second / first, 1), 1)

    def half_gaps(self, axis: int | None) -> np.ndarray | float:
        """The errors that keep samples in order, if they only rise or only fall along an axis."""
        if axis not in self._runs:
            return math.inf
        assert axis is not None
        with np.errstate(all="ignore"):
            steps = np.diff(self._runs[axis], axis=0)
        if not _are_in_order(np.sign(steps), self._places[axis]):
            return math.inf
        groups, count = self._groups(axis)
        gaps = np.full(count + 2, np.inf)
        np.fmin.at(gaps, groups + 1, np.abs(steps[0]))
        return 0.45 * np.minimum(np.minimum(gaps[:-2], gaps[2:]), gaps[1:-1])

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
        return min(others, key=lambda n: np.fmin(self.estimates(n, None).values[0], np.inf))

    def estimates(self, direction: int, axis: int | None) -> Estimates:
        if axis is not None:
            return self._estimates(direction, axis)
        if direction not in self._pooled:
            self._pooled[direction] = self._estimates(direction, None)
        return self._pooled[direction]

    def _estimates(self, direction: int, axis: int | None) -> Estimates:
        return Estimates(*clipped_means(self._first[direction], *self._groups(axis), FEWEST))

    def _groups(self, axis: int | None) -> tuple[np.ndarray, int]:
        if axis is None:
            return np.zeros(self._places.shape[1], np.int32), 1
        width = self._bin_width(axis)
        return self._places[axis] // width, -(-self._shape[axis] // width)

    def _bin_width(self, axis: int) -> int:
        length = self._shape[axis]
        return 1 if length <= FEW_CHANNELS else -(-POINTS_A_BIN * length // self._places.shape[1])


def _are_in_order(signs: np.ndarray, places: np.ndarray) -> bool:
    """Whether the runs that holes cut least each go one way. `signs` has a row for each step."""
    known = np.count_nonzero(~np.isnan(signs), axis=0)
    if (most := known.max()) > 1:
        return bool((np.abs(np.nansum(signs[:, known == most], axis=0)) == most).all())
    # One step shows no order, so the steps that start at the same index must agree instead.
    return not np.isin(places[signs[0] > 0], places[signs[0] < 0]).any()


def _typical(
    runs: np.ndarray, order: int, groups: np.ndarray | None = None, count: int = 1
) -> np.ndarray:
    """The noise that the differences of an order would show, if they showed only white noise."""
    with np.errstate(all="ignore"):
        magnitudes = np.abs(np.diff(runs[: order + 1], order, 0)[0])
    groups = np.zeros(len(magnitudes), np.int32) if groups is None else groups
    means, _ = clipped_means(magnitudes, groups, count, FEWEST)
    return means / math.sqrt(math.comb(2 * order, order))
