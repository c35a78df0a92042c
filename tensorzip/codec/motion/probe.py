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
STILL = -1
"""At this thoroughness, a search tries no motion."""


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


def motion_pays(
    runs: np.ndarray, step: float, share: float, spread: Callable[..., Iterator[float]]
) -> bool:
    """Whether motion leaves less than `share` of the bits of the runs' middle frames.

    The runs are float32, in C order. `spread` maps their searches over threads.
    """
    extrema = float(np.min(runs)), float(np.max(runs))
    if not extrema[1] - extrema[0] > step:
        return False

    def bits(run: np.ndarray, thoroughness: int = STILL) -> float:
        fields, hints = (empty_fields(1, *run.shape[1:]) for _ in range(2))
        return search_fields(run, fields, hints, extrema, step, SETTLED_BITS, thoroughness)

    count = len(runs)
    found = list(spread(bits, [*runs, *runs], [0] * count + [STILL] * count))
    moving, still = 1 + sum(found[:count]), 1 + sum(found[count:])
    # A vector between samples smooths the noise, which saves bits even where nothing moves.
    return moving < share * still and moving < share * (1 + sum(spread(bits, _smoothed(runs))))


def _smoothed(runs: np.ndarray) -> np.ndarray:
    """The runs with their outer frames blurred."""
    smoothed, outer = runs.copy(), runs[:, ::2]
    rows = outer[..., :-2, :] + outer[..., 1:-1, :] + outer[..., 2:, :]
    smoothed[:, ::2, 1:-1, 1:-1] = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
    return smoothed
