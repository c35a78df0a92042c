"""A cheap look at a few frames, which tells whether a search for motion could pay."""

import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from tensorzip.codec.kernels.motion_field import empty_fields
from tensorzip.codec.kernels.motion_search import search_fields
from tensorzip.core.regions import Box, Shape, spread_boxes

LEAST_SHAPE = (3, 32, 32)
PROBED_SHARE = 1 / 100
LEAST_PROBED, MOST_PROBED = 1 << 12, 1 << 18
"""These are areas. The probe keeps few threads busy, so it must not grow with a large array."""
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


def share_left_by_motion(
    runs: np.ndarray, step: float, spread: Callable[..., Iterator[float]]
) -> float:
    """The bits of the runs' middle frames with motion, over those without.

    The runs are float32, in C order. `spread` maps their searches over threads.
    """
    extrema = float(np.min(runs)), float(np.max(runs))
    if not extrema[1] - extrema[0] > step:
        return 1.0

    def bits(run: np.ndarray, thoroughness: int) -> float:
        fields, hints = (empty_fields(1, *run.shape[1:]) for _ in range(2))
        return search_fields(run, fields, hints, extrema, step, SETTLED_BITS, thoroughness)

    count = len(runs)
    found = list(spread(bits, [*runs, *runs], [0] * count + [-1] * count))
    return (1 + sum(found[:count])) / (1 + sum(found[count:]))
