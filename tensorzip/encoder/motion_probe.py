"""Whether a variable gets the large bricks in which motion is looked for."""

from collections.abc import Callable

import numpy as np

from tensorzip.codec.brick.samples import bulk_of, subsample
from tensorzip.codec.motion.effort import MOTION_EFFORTS
from tensorzip.codec.motion.probe import has_room_for_motion, motion_pays, probed_boxes
from tensorzip.container.header import Partition
from tensorzip.core.dataset import BoxReader, Variable
from tensorzip.core.settings import Settings
from tensorzip.encoder.partitioning import choose_partition, moving_partition
from tensorzip.parallel.workers import Workers

STEP_FOR_RMSE = 6
FINE_STEP, COARSE_STEP = 1 / 100, 1 / 20
"""Shares of the range. They serve a target that names no RMSE, and one that names a size."""
MOVES = {False: 0.72, True: 0.97}
"""Motion must leave less than this share of the bits, by whether the scene stays the same.

The slices of a volume drift too, but less of their difference is motion, and their scene changes.
"""
SAME_SCENE = 0.85
SHIFT = 16


def target_partition(
    variable: Variable,
    settings: Settings,
    readers: Callable[[], tuple[BoxReader, ...]],
    is_alone: bool,
    workers: Workers,
) -> Partition:
    """Cut a variable that may have a loss, for any target but fixed ranks."""
    # A file of several variables is no video, and would have to be spooled whole to be probed.
    if is_alone and may_move(variable, settings, readers, workers):
        return moving_partition(variable)
    return choose_partition(variable, effort=settings.effort)


def may_move(
    variable: Variable,
    settings: Settings,
    readers: Callable[[], tuple[BoxReader, ...]],
    workers: Workers,
) -> bool:
    """A video may start to move at any time. Any other array must show its motion to a probe."""
    if settings.effort not in MOTION_EFFORTS or not has_room_for_motion(variable.shape):
        return False
    # A relative bound is as tight as a brick's darkest sample needs, which favours small bricks.
    is_relative = settings.max_rel_error is not None
    follows_noise = settings.noise_share is not None and not variable.for_viewing
    if variable.video and not (is_relative or follows_noise):
        return True
    may_be_clip = variable.video or variable.dtype.itemsize == 1
    if not (may_be_clip or MOTION_EFFORTS[settings.effort].probes_wide_samples):
        return False
    reader, boxes = readers()[0], probed_boxes(variable.shape)
    with np.errstate(all="ignore"):
        runs = np.array([reader[box] for box in boxes], np.float32, order="C")
        # Outliers and holes must not hide the rest.
        np.copyto(runs, 0, where=np.isnan(runs))
        low, high = bulk_of(subsample(runs))
        runs, spread = np.clip(runs, low, high), high - low
        if not 1e-15 < spread < 1e15:
            return False
        half = variable.shape[0] // 2
        others = [(box[0].start + half) % variable.shape[0] for box in boxes]
        far = [reader[(slice(n, n + 1), *box[1:])] for n, box in zip(others, boxes, strict=True)]
        change = _change_of_scene(runs[:, 0], np.concatenate(far).astype(np.float32))
    step = min(_rough_step(variable, settings, spread), COARSE_STEP * spread)
    share = MOVES[change < SAME_SCENE and not is_relative]
    return motion_pays(runs, step, share, workers.local().map)


def _change_of_scene(frames: np.ndarray, later: np.ndarray) -> float:
    """How much frames differ from far later ones, over how much from themselves, shifted."""

    def distance(first: np.ndarray, second: np.ndarray) -> np.floating:
        # The root keeps the few things that move from outweighing the many that do not.
        return np.sqrt(np.abs(first - second)).mean()

    down = distance(frames[:, SHIFT:], frames[:, :-SHIFT])
    across = distance(frames[..., SHIFT:], frames[..., :-SHIFT])
    return float(distance(frames, later) / min(down, across))


def _rough_step(variable: Variable, settings: Settings, spread: float) -> float:
    """The finer the step, the more of the bits are noise, which no motion predicts."""
    if settings.psnr is not None:
        return STEP_FOR_RMSE * spread * 10 ** (-settings.psnr / 20)
    if settings.rmse is not None:
        return STEP_FOR_RMSE * settings.rmse / abs(variable.scale)
    return spread * (COARSE_STEP if settings.targets_size else FINE_STEP)
