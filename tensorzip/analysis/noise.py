"""The white noise in a variable, from second differences along all of its axes at once.

Those cancel whatever is smooth along any one axis, and their median passes over edges.
"""

import math
from itertools import repeat

import numpy as np

from tensorzip.codec.brick.samples import CodingParameters
from tensorzip.codec.holes import find_holes
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.parallel.workers import LazyBox, Workers

MOST_BRICKS = 32
STENCILS = 4096
"""The noise is sampled at this many places in each plane of a brick."""
GAIN = math.sqrt(6)
"""A second difference multiplies the deviation of white noise by this."""
MEDIAN_MAGNITUDE = 0.6745
"""Half of the values of a standard normal variable are smaller in magnitude than this."""


def noise_rmse(bricks: BrickSet, parameters: CodingParameters, workers: Workers) -> float:
    """Estimate the noise in `parameters.unit`. Flat background counts too, and lowers it."""
    numbers = np.unique(np.linspace(0, len(bricks.boxes) - 1, MOST_BRICKS).round().astype(int))
    chosen = bricks.lazy_boxes(workers, numbers)
    squares, count = np.sum(list(workers.map(_noise, chosen, repeat(parameters))), axis=0)
    return math.sqrt(squares / count) if count else 0.0


def _noise(brick: LazyBox, parameters: CodingParameters) -> tuple[float, float]:
    """Estimate the noise's sum of squares in a brick, and the number of samples that it covers."""
    squares = count = 0.0
    for plane in brick.load():
        differences = _differences(plane, parameters)
        samples = plane.size * len(differences) / STENCILS
        if (live := differences[differences != 0]).size:
            deviation = np.median(np.abs(live)) / MEDIAN_MAGNITUDE
            squares += deviation**2 * samples * len(live) / len(differences)
        count += samples
    return squares, count


def _differences(plane: np.ndarray, parameters: CodingParameters) -> np.ndarray:
    """Take second differences at random places without holes, scaled to the noise's deviation."""
    sides = [3 if length >= 3 else 1 for length in plane.shape]
    if max(sides) == 1:
        return np.empty(0)
    windows = np.lib.stride_tricks.sliding_window_view(plane, sides)
    random = np.random.default_rng(0)
    stencils = windows[
        tuple(random.integers(n, size=STENCILS) for n in windows.shape[: plane.ndim])
    ]
    if (holes := find_holes(stencils, parameters.fills, parameters.variable)[0]) is not None:
        stencils = stencils[~holes.reshape(STENCILS, -1).any(axis=1)]
    values = stencils.astype(np.float64) / parameters.unit
    for axis, side in enumerate(sides, 1):
        values = np.diff(values, 2, axis) / GAIN if side > 1 else values
    return values.reshape(-1)
