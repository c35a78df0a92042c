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
"""In each plane of each of those bricks."""
GAIN = math.sqrt(6)
"""What a second difference multiplies white noise by."""
MEDIAN_SIZE = 0.6745
"""Of a standard normal variable."""


def noise_rmse(part: BrickSet, parameters: CodingParameters, workers: Workers) -> float:
    """In the recipe's unit, over all valid samples: flat background lowers it."""
    numbers = np.unique(np.linspace(0, len(part.boxes) - 1, MOST_BRICKS).round().astype(int))
    lazy_boxes = workers.lazy_boxes(part.variable, part.readers, [part.boxes[n] for n in numbers])
    squares, count = np.sum(list(workers.map(_noise, lazy_boxes, repeat(parameters))), axis=0)
    return math.sqrt(squares / count) if count else 0.0


def _noise(lazy_box: LazyBox, parameters: CodingParameters) -> tuple[float, float]:
    """The noise's sum of squares in a brick, and over how many samples."""
    squares = count = 0.0
    for plane in lazy_box.load():
        differences = _differences(plane, parameters)
        samples = plane.size * len(differences) / STENCILS
        if (live := differences[differences != 0]).size:
            deviation = np.median(np.abs(live)) / MEDIAN_SIZE
            squares += deviation**2 * samples * len(live) / len(differences)
        count += samples
    return squares, count


def _differences(plane: np.ndarray, parameters: CodingParameters) -> np.ndarray:
    """At random places without holes, scaled so that they have the deviation of the noise."""
    sides = [3 if length >= 3 else 1 for length in plane.shape]
    if max(sides) == 1:
        return np.empty(0)
    windows = np.lib.stride_tricks.sliding_window_view(plane, sides)
    random = np.random.default_rng(0)
    stencils = windows[
        tuple(random.integers(n, size=STENCILS) for n in windows.shape[: plane.ndim])
    ]
    if (holes := find_holes(stencils, parameters.fills)[0]) is not None:
        stencils = stencils[~holes.reshape(STENCILS, -1).any(axis=1)]
    values = stencils.astype(np.float64) / parameters.unit
    for axis, side in enumerate(sides, 1):
        values = np.diff(values, 2, axis) / GAIN if side > 1 else values
    return values.reshape(-1)
