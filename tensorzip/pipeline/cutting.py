"""Choosing the shape of a variable's bricks."""

import math

from tensorzip import limits
from tensorzip.container.header import Cuts
from tensorzip.dataset import Shape, Variable

BRICK_SAMPLES = 1_300_000
SMALL_BRICK_SAMPLES = 1 << 18
"""Bricks shrink toward this until there are four: two to try a step, and two to correct it."""
ALIGNMENT = 4
"""Cuts fall on multiples of this, so that chroma samples and preview cells stay whole."""
LAYER_BYTES = 128 << 20
"""A layer is the bricks that share their range of the first axis. It is decoded as a whole."""
LEAST_DEPTH = 32
VIDEO_DEPTH = 128
MODEL_LAYER_BYTES = 32 << 20


def is_video(variable: Variable) -> bool:
    return variable.bits > 0


def choose_cuts(variable: Variable, tile: Shape = (), large: bool = False) -> Cuts:
    """For a variable of known length. `tile` is what one model covers, if there are models."""
    shape = tile or variable.shape
    frame_bytes = variable.nbytes // variable.shape[0]
    if tile:
        depth = max(MODEL_LAYER_BYTES // frame_bytes, ALIGNMENT)
    else:
        depth = VIDEO_DEPTH if is_video(variable) else max(LAYER_BYTES // frame_bytes, LEAST_DEPTH)
    parts = [-(-shape[0] // (depth // ALIGNMENT * ALIGNMENT))] + [1] * (len(shape) - 1)
    total = math.prod(shape)
    most = min(BRICK_SAMPLES, max(SMALL_BRICK_SAMPLES, total // 3))
    if not tile and (large or len(shape) > 3):
        # Each cut costs bits, the more so where many axes make the sides short.
        most = min(limits.BRICK_SAMPLES, max(SMALL_BRICK_SAMPLES, total * 2 // 3))
    # A video keeps its depth: what stands still is coded once in each layer.
    free = range(is_video(variable) and not tile, len(shape))
    while math.prod(sides := list(map(_side, shape, parts))) > most:
        parts[max(free, key=sides.__getitem__)] *= 2
    return Cuts(tuple(sides), tile)


def _side(length: int, parts: int) -> int:
    side = -(-length // parts)
    return side if parts == 1 or side < ALIGNMENT else -(-side // ALIGNMENT) * ALIGNMENT
