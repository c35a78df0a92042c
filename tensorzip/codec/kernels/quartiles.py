# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Means of magnitudes, clipped at their third quartile to withstand outliers."""

import cython
import numpy as np
from cython import cast, ulonglong
from cython.cimports.libc.math import NAN, isfinite, sqrt
from cython.cimports.libc.string import memcpy

# The mean of a standard normal's magnitude once it is clipped, and where it is clipped.
CLIPPED_MEAN = cython.declare(cython.const[cython.double], 0.673)
QUARTILE = cython.declare(cython.const[cython.double], 1.15)
# The relative standard error of that mean, times the root of the number of values.
STANDARD_ERROR = cython.declare(cython.const[cython.double], 0.9)
GROUP_BITS = cython.declare(cython.const[cython.int], 28)


@cython.cfunc
@cython.inline
@cython.nogil
def _magnitude(key: ulonglong) -> cython.double:
    value: cython.double = 0
    key = key << GROUP_BITS >> 1
    memcpy(cython.address(value), cython.address(key), 8)
    return value


def clipped_means(
    magnitudes: cython.floating[::1], groups: cython.int[::1], count: cython.int, fewest: cython.int
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's deviation, if it has `fewest` finite magnitudes, and its relative error."""
    # One sort orders the groups and their magnitudes: a key is a group and a float64's first bits.
    keys: ulonglong[::1] = np.empty(magnitudes.shape[0], np.ulonglong)
    found: cython.double[:, ::1] = np.empty((2, count))
    size: cython.Py_ssize_t = 0
    bits: ulonglong = 0
    with cython.nogil:
        for i in range(magnitudes.shape[0]):
            value: cython.double = magnitudes[i]
            memcpy(cython.address(bits), cython.address(value), 8)
            keys[size] = cast(ulonglong, groups[i]) << 64 - GROUP_BITS | bits << 1 >> GROUP_BITS
            size += isfinite(value) != 0
    keys.base[:size].sort()
    start: cython.Py_ssize_t = 0
    with cython.nogil:
        for group in range(count):
            stop = start
            while stop < size and keys[stop] >> 64 - GROUP_BITS == cast(ulonglong, group):
                stop += 1
            length, below = stop - start, (stop - start) * 3 // 4
            quartile: cython.double = _magnitude(keys[start + below]) if length else 0
            total: cython.double = (length - below) * quartile
            for i in range(start, start + below):
                total += _magnitude(keys[i])
            mean: cython.double = total / max(length, 1) / CLIPPED_MEAN
            # Long tails put the quartile further above the mean, and make both less certain.
            tails: cython.double = min(max(quartile / mean / QUARTILE, 1), 2) if mean else 1
            found[0, group] = mean if length >= fewest and isfinite(mean) else NAN
            found[1, group] = STANDARD_ERROR * tails * tails / sqrt(max(length, 1))
            start = stop
    return tuple(found.base)
