# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""How large coefficients are."""

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.fibres import FloatBits

BINS = 512
BINS_PER_OCTAVE = 4
BIN_OF_ONE = 254


def size_histogram(values: cython.floating[::1], stride: cython.int = 1) -> np.ndarray:
    """Count the values by the logarithm of their magnitude, read off their float32 squares.

    Each value that `stride` picks stands for that many.
    """
    # Four sets of counters, so that neighbours of one size do not wait for each other.
    counts = cython.declare(cython.int[2048])
    square = cython.declare(FloatBits)
    phase: cython.int = 0
    total = np.empty(BINS)
    sums: cython.double[::1] = total
    with cython.nogil:
        memset(counts, 0, cython.sizeof(counts))
        for i in range(values.shape[0] // stride):
            # The place moves on now and then, in case rows are a multiple of the stride.
            phase = phase if i & 63 else phase + 1 if phase + 1 < stride else 0
            square.value = values[i * stride + phase] * values[i * stride + phase]
            counts[(i & 3) << 9 | (square.bits >> 22) & 511] += 1
        for i in range(512):
            sums[i] = (counts[i] + counts[i + 512] + counts[i + 1024] + counts[i + 1536]) * stride
    return total
