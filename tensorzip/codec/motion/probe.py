"""A cheap look at a few frames, which tells whether a search for motion could pay."""

import math
import operator

import numpy as np

from tensorzip.codec.kernels.motion_field import empty_fields
from tensorzip.codec.kernels.motion_search import search_fields
from tensorzip.core.regions import Box, Shape, spread_boxes

LEAST_SHAPE = (3, 32, 32)
PROBED_SHARE = 1 / 100
LEAST_PROBED, MOST_PROBED = 1 << 12, 1 << 18
"""These are areas. The probe runs on one thread, so it must not grow with a large array."""
MOST_RUNS = 6
RUN_AREA = 128**2
SETTLED_BITS = 20


def has_room_for_motion(shape: Shape) -> bool:
    return len(shape) == 3 and all(map(operator.ge, shape, LEAST_SHAPE))


def probed_boxes(shape: Shape) -> list[Box]:
    """A few runs of three frames from all over an array, cropped so that they cost little."""
    frames, height, width = shape
    budget = min(max(PROBED_SHARE * math.prod(shape), LEAST_PROBED), MOST_PROBED)
    count = min(MOST_RUNS, max(round(budget / RUN_AREA), 1), frames // 3)
    shrink = math.sqrt(budget / count / height / width)
    block = (3, *(min(side, max(round(side * shrink / 8) * 8, 32)) for side in (height, width)))
    return spread_boxes(shape, block, count)


def share_left_by_motion(runs: np.ndarray, step: float) -> float:
    """The bits of the runs' middle frames with motion, over those without.

    The runs are float32, in C order.
    """
    extrema = float(np.min(runs)), float(np.max(runs))
    if not extrema[1] - extrema[0] > step:
        return 1.0
    bits = np.ones(2)
    for run in runs:
        for index, thoroughness in enumerate((0, -1)):
            fields, hints = (empty_fields(1, *run.shape[1:]) for _ in range(2))
            search = (extrema, step, SETTLED_BITS, thoroughness)
            bits[index] += search_fields(run, fields, hints, *search)
    return float(bits[0] / bits[1])
