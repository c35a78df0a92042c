"""Arrays whose memory is used again. A fresh page costs more than most passes over its samples."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tensorzip.codec.kernels.memory import address_of
from tensorzip.core.regions import Shape

CACHE_LINE = 64
REUSED_BYTES = range(1 << 17, 1 << 25)
"""The C library reuses smaller blocks by itself, and larger ones are too much to keep."""
KEPT_BYTES = 96 << 20
"""The most that waits for its next use."""

_waiting: defaultdict[int, list[np.ndarray]] = defaultdict(list)


def aligned(shape: Shape, dtype: DTypeLike) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector of it lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + CACHE_LINE, np.uint8)
    start = -address_of(block) % CACHE_LINE
    return block[start : start + size].view(dtype).reshape(shape)


def reused(shape: Shape, dtype: DTypeLike) -> np.ndarray:
    """An empty array. Once it and its views are gone, its memory waits for the next."""
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    return np.asarray(_Loan(shape, dtype, size)) if size in REUSED_BYTES else np.empty(shape, dtype)


class _Loan:
    """It needs no lock: a list's `pop` and `append` are atomic."""

    def __init__(self, shape: Shape, dtype: np.dtype, size: int) -> None:
        capacity = 1 << (size - 1).bit_length()
        try:
            self._block = _waiting[capacity].pop()
        except IndexError:
            self._block = aligned((capacity,), np.uint8)
        self.__array_interface__: dict[str, Any] = {
            "shape": shape,
            "typestr": dtype.str,
            "data": (address_of(self._block), False),
            "version": 3,
        }

    def __del__(self) -> None:
        kept = sum(capacity * len(blocks) for capacity, blocks in list(_waiting.items()))
        if kept + len(self._block) <= KEPT_BYTES:
            _waiting[len(self._block)].append(self._block)
