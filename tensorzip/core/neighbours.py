"""Short runs of neighbouring samples from all over a plane, which show its noise and its edges."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tensorzip.core.regions import Box, Shape

RUN = 4
"""A run has this many samples. A shorter axis has no runs."""


class Neighbours(NamedTuple):
    places: np.ndarray
    """For each axis, the index of each of the points at which runs were taken."""
    runs: dict[int, np.ndarray]
    """For each axis that is long enough, RUN × points of floats, with NaN for holes."""


def take_runs(
    plane: np.ndarray, holes: np.ndarray | None, box: Box, shape: Shape, share: float
) -> Neighbours:
    """Runs at `share` of the samples of `plane`, which is the part `box` of a plane of `shape`."""
    count = min(math.ceil(share * plane.size), plane.size)
    places, indices = _points(plane.shape, count)
    runs = {}
    kind = np.float32 if plane.itemsize <= 2 or plane.dtype == np.float32 else np.float64
    for axis in (axis for axis, length in enumerate(shape) if length >= RUN):
        if axis not in indices:
            runs[axis] = np.full((RUN, count), np.nan, kind)
            continue
        with np.errstate(invalid="ignore"):
            runs[axis] = plane[indices[axis]].astype(kind, copy=False)
        if holes is not None:
            runs[axis][holes[indices[axis]]] = np.nan
    return Neighbours(places + np.array([[side.start] for side in box], np.int32), runs)


def joined(parts: Sequence[Neighbours]) -> Neighbours:
    runs = {axis: np.hstack([part.runs[axis] for part in parts]) for axis in parts[0].runs}
    return Neighbours(np.hstack([part.places for part in parts]), runs)


@lru_cache(8)
def _points(shape: Shape, count: int) -> tuple[np.ndarray, dict[int, tuple[np.ndarray, ...]]]:
    """One point at random in each of `count` equal stretches, and the indices of its runs."""
    size = math.prod(shape)
    edges = np.arange(count + 1) * size // count
    flat = edges[:-1] + (np.random.default_rng(0).random(count) * np.diff(edges)).astype(np.intp)
    wide = np.unravel_index(flat, shape)
    places, indices = np.array(wide, np.int32), {}
    for axis, side in enumerate(shape):
        if side >= RUN:
            # Near the end of the axis, a run goes backwards from its point.
            backwards = places[axis] > side - RUN
            starts = np.where(backwards, np.maximum(places[axis], RUN - 1), places[axis])
            along = starts + np.arange(RUN)[:, None] * np.where(backwards, -1, 1)
            indices[axis] = (*wide[:axis], along, *wide[axis + 1 :])
    return places, indices
