"""The levels of lifting. They work in place, on planes of float32 frames.

Level n predicts the frames at odd multiples of 2ⁿ from those at even multiples, and leaves their
residuals there as a high band. What is left after the last level is the low band.

    frame     0   1   2   3   4   5   6   7   8
    level 0       H       H       H       H
    level 1           H               H
    low       L               L               L
"""

from collections.abc import Sequence

import numpy as np

from tensorzip.codec.kernels import compensation
from tensorzip.codec.kernels.motion_field import code_fields, empty_fields
from tensorzip.codec.kernels.motion_search import search_fields
from tensorzip.codec.motion.effort import MotionEffort
from tensorzip.core.regions import Shape
from tensorzip.core.subtasks import subtasks

RUN = 8
"""Fields copy from the one before within runs of this many, which are searched side by side."""


def high_band(level: int) -> slice:
    return slice(1 << level, None, 2 << level)


def low_band(levels: int) -> slice:
    return slice(0, None, 1 << levels)


def new_fields(shape: Shape, level: int) -> np.ndarray:
    return empty_fields(len(range(shape[0])[high_band(level)]), *shape[1:])


def find_motion(
    plane: np.ndarray,
    level: int,
    finer: np.ndarray | None,
    extrema: tuple[float, float],
    step: float,
    effort: MotionEffort,
) -> np.ndarray:
    """The fields of a level, for a plane that is lifted up to it. `finer` are the last level's."""
    frames, fields = plane[low_band(level)], new_fields(plane.shape, level)
    hints = np.zeros_like(fields) if finer is None else _doubled(finer, len(fields))

    smallest = 16 if level < effort.coarse_levels else 8
    how = (extrema, step, effort.settled_bits, effort.thoroughness, smallest)

    def search(first: int) -> None:
        run = slice(first, first + RUN)
        search_fields(frames[2 * first :], fields[run], hints[run], *how)

    subtasks(search, range(0, len(fields), RUN))
    return fields


def lift(
    planes: Sequence[np.ndarray], steps: Sequence[Shape], level: int, fields: np.ndarray
) -> None:
    """`steps` has each plane's subsampling."""
    _predict(planes, steps, level, fields, -1)
    _update(planes, steps, level, fields, 1)


def unlift(
    planes: Sequence[np.ndarray], steps: Sequence[Shape], level: int, fields: np.ndarray
) -> None:
    _update(planes, steps, level, fields, -1)
    _predict(planes, steps, level, fields, 1)


def unlift_all(
    planes: Sequence[np.ndarray], steps: Sequence[Shape], fields: Sequence[np.ndarray]
) -> None:
    for level in reversed(range(len(fields))):
        unlift(planes, steps, level, fields[level])


def code_motion(coder: object, fields: np.ndarray, frames: int, level: int) -> None:
    """Write a level's fields to a Writer, or fill empty ones from a Reader."""
    code_fields(coder, fields, 2 * len(fields) << level < frames, RUN)


def _predict(
    planes: Sequence[np.ndarray], steps: Sequence[Shape], level: int, fields: np.ndarray, sign: int
) -> None:
    def one(index: int, field: np.ndarray) -> None:
        for plane, step in zip(planes, steps, strict=True):
            compensation.predict(plane, index, 1 << level, field, np.array(step[1:], np.intc), sign)

    subtasks(one, range(len(planes[0]))[high_band(level)], fields)


def _update(
    planes: Sequence[np.ndarray], steps: Sequence[Shape], level: int, fields: np.ndarray, sign: int
) -> None:
    def one(index: int) -> None:
        for plane, step in zip(planes, steps, strict=True):
            compensation.update(plane, index, 1 << level, fields, np.array(step[1:], np.intc), sign)

    subtasks(one, range(len(planes[0]))[low_band(level + 1)])


def _doubled(finer: np.ndarray, count: int) -> np.ndarray:
    """A guess at the motion over twice the distance, from the fields on either side of a frame."""
    before, after = (
        finer[: 2 * count : 2],
        finer[np.minimum(2 * np.arange(count) + 1, len(finer) - 1)],
    )
    hints = before.copy()
    hints[..., 2::2] = before[..., 2::2] - before[..., 3::2]
    hints[..., 3::2] = after[..., 3::2] - after[..., 2::2]
    return hints
