"""The DCT of a few small blocks of a brick, from which a first step is guessed."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick.samples import BrickSamples
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.folding import folded_shape
from tensorzip.codec.kernels.fit import fit_tiles
from tensorzip.codec.kernels.passes import centred
from tensorzip.codec.kernels.search import choose_tiles
from tensorzip.codec.kernels.sizes import size_histogram
from tensorzip.core.regions import Box, Shape, spread_boxes

BLOCK_SIDES = {2: 32, 3: 16, 4: 8, 5: 6}
SAMPLED_SHARE = 1 / 24
_WHITE = size_histogram(np.ones(1))


class Spectrum(NamedTuple):
    counts: np.ndarray
    """A histogram of the coefficients' sizes."""
    step: float
    """The unit of the sizes."""
    samples: int


def sample_spectrum(samples: BrickSamples) -> Spectrum | None:
    if not samples.approximable:
        return None
    counts, step = np.zeros(1), samples.amplitude
    for plane, holes, centre in zip(samples.planes, samples.holes, samples.centres, strict=True):
        plane = plane.reshape(folded_shape(plane.shape))
        boxes, tree = _blocks(plane.shape)
        blocks = np.concatenate([plane[box] for box in boxes])
        if holes is not None:
            blocks[np.concatenate([holes.reshape(plane.shape)[box] for box in boxes])] = centre
        values = np.empty(blocks.shape, np.float32)
        centred(blocks, float(centre), 1 / step, np.float64, values)
        counts = counts + size_histogram(fit_tiles(values.reshape(-1), values.shape, tree, 0)[0])
    return Spectrum(counts, step, sum(plane.size for plane in samples.planes))


def white_spectrum(samples: BrickSamples) -> Spectrum | None:
    """A guess that costs nothing: no coefficient is small. Its step for an error is the finest."""
    if not samples.approximable:
        return None
    return Spectrum(_WHITE, samples.amplitude, sum(plane.size for plane in samples.planes))


@lru_cache(64)
def _blocks(shape: Shape) -> tuple[list[Box], bytes]:
    """Blocks spread evenly over `shape`, and the tree that tiles them once they are stacked."""
    block = tuple(min(side, BLOCK_SIDES[len(shape)]) for side in shape)
    count = 1 << max(0, round(math.log2(SAMPLED_SHARE * math.prod(shape) / math.prod(block))))
    boxes = spread_boxes(shape, block, count)
    stack = np.empty((count * block[0], *block[1:]), np.float32)
    return boxes, choose_tiles(stack, block, EFFORTS["fast"])[0]
