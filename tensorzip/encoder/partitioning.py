"""Choosing the shape of a variable's bricks."""

import itertools
import math
from dataclasses import replace
from functools import partial

from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.kernels.grid_coding import SIDE as GRID_SIDE
from tensorzip.container.header import Partition
from tensorzip.core import limits
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Shape

BRICK_SAMPLES = 1_300_000
SMALL_BRICK_SAMPLES = 1 << 18
"""Bricks shrink toward this until there are four: two to try a step, and two to correct it."""
ALIGNMENT = 4
"""Cuts fall on multiples of this, so that chroma samples and downsampled cells stay whole."""
LONGER_ROWS = 4
"""On a grid, cuts fall between tiles, and the last axis stays this much longer, for speed."""
LAYER_BYTES = 128 << 20
"""A layer is the bricks that share their range of the first axis. It is decoded as a whole."""
LEAST_DEPTH = 32
VIDEO_DEPTH = 128
MOVING_SAMPLES = 17_000_000
"""Where a layer needs several bricks, two are in memory at once, at some 14 bytes a sample."""
MODEL_LAYER_BYTES = 32 << 20
MANY_MODEL_BRICKS = 128
"""A model's bricks are quick to rebuild, so where this many remain they are the largest."""


def choose_partition(variable: Variable, model: Shape = (), effort: str = "default") -> Partition:
    """Cut a variable of known length. `model` is the shape that one model covers, if any."""
    shape = model or variable.shape
    frame_bytes = variable.nbytes // variable.shape[0]
    if model:
        depth = max(MODEL_LAYER_BYTES // frame_bytes, ALIGNMENT)
    else:
        depth = VIDEO_DEPTH if variable.video else max(LAYER_BYTES // frame_bytes, LEAST_DEPTH)
    parts = [-(-shape[0] // (depth // ALIGNMENT * ALIGNMENT))] + [1] * (len(shape) - 1)
    total, on_grid = math.prod(shape), EFFORTS[effort].on_grid
    most = min(BRICK_SAMPLES, max(SMALL_BRICK_SAMPLES, total // 3))
    if not model and (effort == "max" or (len(shape) > 3 and not on_grid)):
        # Each cut costs bits, the more so where many axes make the sides short.
        most = min(limits.BRICK_SAMPLES, max(SMALL_BRICK_SAMPLES, total * 2 // 3))
    if model and total >= MANY_MODEL_BRICKS * limits.BRICK_SAMPLES:
        most = limits.BRICK_SAMPLES
    # A video keeps its depth: what stands still is coded once in each layer.
    free = range(variable.video and not model, len(shape))
    side = partial(_side, alignment=GRID_SIDE if on_grid else ALIGNMENT)
    weights = [1.0] * (len(shape) - 1) + [1 / LONGER_ROWS if on_grid else 1]
    while math.prod(sides := list(map(side, shape, parts))) > most:
        parts[max(free, key=lambda axis: (sides[axis] > 1, sides[axis] * weights[axis]))] *= 2
    return Partition(tuple(sides), model)


def moving_partition(variable: Variable) -> Partition:
    """The fewest bricks that a layer can be cut into, and of those the squarest."""
    frames, height, width = variable.shape
    depth = _side(frames, -(-frames // VIDEO_DEPTH))
    samples = variable.with_length(depth).samples
    if samples <= limits.MOVING_BRICK_SAMPLES:
        return Partition((depth, height, width), may_move=True)
    for count in itertools.count(max(samples // MOVING_SAMPLES, 2)):
        cuts = ((rows, count // rows) for rows in range(1, count + 1) if count % rows == 0)
        shapes = [(depth, _side(height, rows), _side(width, across)) for rows, across in cuts]
        best = min(shapes, key=lambda shape: shape[1] + shape[2])
        is_slim = count > 3 and max(best[1:]) > 3 * min(best[1:]) < 3 * min(height, width)
        if replace(variable, shape=best).samples <= MOVING_SAMPLES and not is_slim:
            break
    return Partition(best, may_move=True)


def _side(length: int, parts: int, alignment: int = ALIGNMENT) -> int:
    side = -(-length // parts)
    alignment = alignment if side >= alignment else ALIGNMENT
    return side if parts == 1 or side < alignment else -(-side // alignment) * alignment
