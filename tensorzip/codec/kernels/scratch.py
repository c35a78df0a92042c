# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Working memory for kernels."""

import threading

import cython
import numpy as np
from cython import cast

from tensorzip.codec.buffers import aligned
from tensorzip.codec.kernels.memory import address_of

_spare = threading.local()


@cython.cclass
class Scratch:
    """A scratch hands out buffers that last as long as it does.

    They then wait for the thread's next kernel: the page faults of fresh memory would cost more
    than most kernels' work.
    """

    def __init__(self) -> None:
        self.owners, self.taken = getattr(_spare, "owners", []), 0
        _spare.owners = []

    def take(self, count: cython.Py_ssize_t, itemsize: cython.Py_ssize_t) -> cython.p_void:
        size = count * itemsize + 1
        if self.taken == len(self.owners):
            self.owners.append(_owner(size))
        elif self.owners[self.taken][0] < size:
            self.owners[self.taken] = _owner(size)
        self.taken += 1
        return cast(cython.p_void, cast(cython.size_t, self.owners[self.taken - 1][1]))

    def __del__(self) -> None:
        _spare.owners = self.owners


def _owner(size: int) -> tuple[int, int, np.ndarray]:
    """A buffer, after its size and its address."""
    buffer = aligned((size,), np.uint8)
    return size, address_of(buffer), buffer
