"""The limits of the format. Encoder and decoder check them before they allocate."""

import math

from tensorzip.core.dataset import Variable
from tensorzip.errors import LimitError

AXES = range(1, 33)
TUCKER_AXES = range(2, 6)
"""Of a tile, and of the core of a model."""
SAMPLES = 1 << 42
IMAGE_SAMPLES = 1 << 28
"""In the last two axes, not counting the first axis."""
BRICK_SAMPLES = 1 << 21
MOVING_BRICK_SAMPLES = 20_000_000
"""In all the planes of a brick that may follow motion."""
LIFTING_LEVELS = 6
LIFTED_FRAMES = 1024
"""In a brick that is lifted. Each frame costs time and memory, however few samples it has."""
BRICKS = 1 << 23
"""In all of a file's variables."""
SMALL_BRICKS = 256
SMALL_BRICK_SAMPLES = 1 << 12
"""A model's bricks need no records, so only SMALL_BRICKS a tile may be smaller than this."""
VARIABLES = 1 << 16
HEADER_BYTES = 16 << 20
RECORD_BYTES = 1 << 30
ATTACHMENTS = 16
ATTACHMENT_BYTES = 1 << 30
"""Audio and subtitle tracks have no limit."""
MODEL_ELEMENTS = 1 << 26
MODEL_SIDE = 1 << 22
"""The FFT of a prime length takes hundreds of bytes a sample."""
RANK = 4096
SALVAGE_SAMPLES = 1 << 28
SALVAGE_FACTOR = 100
"""A salvage covers at most SALVAGE_SAMPLES, and this many times the samples that are left."""


def check(value: int, limit: int, what: str, fix: str = "") -> None:
    if value > limit:
        raise LimitError(f"{what}: {value:,} is over the limit of {limit:,}{fix and '; '}{fix}")


def check_variable(variable: Variable) -> None:
    check(len(variable.shape), AXES[-1], "axes", "reshape it")
    check(math.prod(variable.shape), SAMPLES, "samples in a variable", "split it")
    check(math.prod(variable.shape[1:][-2:]), IMAGE_SAMPLES, "samples in one image", "split it")
