# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Working memory for kernels."""

import threading

import cython
from cython import cast, size_t
from cython.cimports.libc.stdlib import free, malloc
from cython.cimports.tensorzip.codec.kernels.pool import CACHE_LINE
from cython.cimports.tensorzip.codec.kernels.scratch import MOST_BUFFERS

_spare = threading.local()


@cython.cclass
class Buffers:
    """They stay out of the pool, since most of their pages are never touched."""

    def __dealloc__(self) -> None:
        for index in range(MOST_BUFFERS):
            free(self.starts[index])


@cython.cclass
class Scratch:
    """A scratch hands out buffers that last as long as it does.

    They then wait for the thread's next kernel: the page faults of fresh memory would cost more
    than most kernels' work.
    """

    def __init__(self) -> None:
        self.buffers = _spare.__dict__.pop("buffers", None) or Buffers()

    def take(self, count: cython.Py_ssize_t, itemsize: cython.Py_ssize_t) -> cython.p_void:
        assert self.taken < MOST_BUFFERS
        start, size = self.buffers.starts + self.taken, self.buffers.sizes + self.taken
        needed: size_t = count * itemsize + CACHE_LINE
        if size[0] < needed:
            free(start[0])
            start[0], size[0] = malloc(needed), 0
            if start[0] == cython.NULL:
                raise MemoryError
            size[0] = needed
        self.taken += 1
        return cast(cython.p_char, start[0]) + -cast(size_t, start[0]) % CACHE_LINE

    def __del__(self) -> None:
        _spare.buffers = self.buffers
