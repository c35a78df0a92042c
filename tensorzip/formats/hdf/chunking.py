"""Stored chunk shapes that would cost far more to write than their samples do.

A .tzp may come from anyone, and `stats` shows only the size of its samples.
"""

import math
from collections.abc import Sequence

from tensorzip.core.regions import Shape

SPARE_BYTES = 128 << 20
"""The padding that any file may have, beyond what `excess_bytes` allows each array."""
_PADDING_FACTOR = 8
_MANY_CHUNKS, _TINY_CHUNKS_IN_ALL = 2048, 32_768
_TINY_CHUNK_BYTES = 128


def excess_bytes(shape: Shape, chunks: Shape, itemsize: int) -> int:
    """How far the padded chunks exceed several times the array's own size."""
    padded = _count(shape, chunks) * math.prod(chunks)
    return max(0, padded - _PADDING_FACTOR * math.prod(shape)) * itemsize


class Allowance:
    """What the arrays of one store may waste together, so that many cannot multiply it."""

    def __init__(self) -> None:
        self._bytes, self._tiny_chunks = SPARE_BYTES, _TINY_CHUNKS_IN_ALL

    def admits(self, shape: Shape, layouts: Sequence[Shape], itemsize: int) -> bool:
        """Whether an array may keep its shards and chunks. If so, their waste is taken off.

        It may not if they are nearly all padding, or thousands of files of a few samples.
        """
        excess = max(excess_bytes(shape, chunks, itemsize) for chunks in layouts)
        tiny = (each for each in layouts if math.prod(each) * itemsize < _TINY_CHUNK_BYTES)
        count = max((_count(shape, chunks) for chunks in tiny), default=0)
        if excess > self._bytes or count > min(_MANY_CHUNKS, max(1, self._tiny_chunks)):
            return False
        self._bytes, self._tiny_chunks = self._bytes - excess, self._tiny_chunks - count
        return True


def is_wasteful(shape: Shape, chunks: Shape, itemsize: int) -> bool:
    """Whether an array may not have these chunks even by itself."""
    return not Allowance().admits(shape, [chunks], itemsize)


def _count(shape: Shape, chunks: Shape) -> int:
    return math.prod(-(-length // side) for length, side in zip(shape, chunks, strict=True))
