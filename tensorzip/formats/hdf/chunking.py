"""Stored chunk shapes that would cost far more to write than their samples do.

A .tzp may come from anyone, and `stats` shows only the size of its samples.
"""

import math

from tensorzip.core.regions import Shape

SPARE_BYTES = 128 << 20
"""The padding that any file may have, beyond what `excess_bytes` allows each array."""
_PADDING_FACTOR = 8
_MANY_CHUNKS = 2048
_TINY_CHUNK_BYTES = 128


def excess_bytes(shape: Shape, chunks: Shape, itemsize: int) -> int:
    """How far the padded chunks exceed several times the array's own size."""
    padded = _count(shape, chunks) * math.prod(chunks)
    return max(0, padded - _PADDING_FACTOR * math.prod(shape)) * itemsize


def is_wasteful(shape: Shape, chunks: Shape, itemsize: int) -> bool:
    """Whether the chunks are nearly all padding, or thousands of files of a few samples."""
    are_tiny = math.prod(chunks) * itemsize < _TINY_CHUNK_BYTES
    is_scattered = are_tiny and _count(shape, chunks) > _MANY_CHUNKS
    return is_scattered or excess_bytes(shape, chunks, itemsize) > SPARE_BYTES


def _count(shape: Shape, chunks: Shape) -> int:
    return math.prod(-(-length // side) for length, side in zip(shape, chunks, strict=True))
