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
# It is prime to nearly every side of a tile, so that all places in a row are sampled alike.
RUN = cython.declare(cython.const[cython.int], 37)


def size_histogram(values: cython.floating[::1], stride: cython.int = 1) -> np.ndarray:
    """Count the values by the logarithm of their magnitude, read off their float32 squares.

    One run of values in every `stride` is counted, and stands for them all.
    """
    # Four sets of counters, so that neighbours of one size do not wait for each other.
    counts = cython.declare(cython.int[2048])
    square = cython.declare(FloatBits)
    total = np.empty(BINS)
    sums: cython.double[::1] = total
    with cython.nogil:
        memset(counts, 0, cython.sizeof(counts))
        for run in range((values.shape[0] + RUN * stride - 1) // (RUN * stride)):
            first = cython.address(values[run * RUN * stride])
            for i in range(min(RUN, values.shape[0] - run * RUN * stride)):
                square.value = first[i] * first[i]
                counts[(i & 3) << 9 | (square.bits >> 22) & 511] += 1
        for i in range(512):
            sums[i] = (counts[i] + counts[i + 512] + counts[i + 1024] + counts[i + 1536]) * stride
    return total
