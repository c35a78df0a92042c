# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Passes along the middle axis of three, for filling holes from coarse to fine."""

import cython
import numpy as np
from cython import pointer


def halved(values: cython.floating[:, :, ::1]) -> np.ndarray:
    """The sums of pairs. A last one that has no partner stays as it is."""
    outer, length, inner = values.shape[0], values.shape[1], values.shape[2]
    sums: cython.floating[:, :, ::1] = np.empty(
        (outer, (length + 1) // 2, inner), np.asarray(values).dtype
    )
    with cython.nogil:
        for i in range(outer):
            source: pointer[cython.floating] = cython.address(values[i, 0, 0])
            target: pointer[cython.floating] = cython.address(sums[i, 0, 0])
            if inner == 1:
                for j in range(length // 2):
                    target[j] = source[2 * j] + source[2 * j + 1]
            else:
                for j in range(length // 2):
                    for k in range(inner):
                        target[j * inner + k] = (
                            source[2 * j * inner + k] + source[(2 * j + 1) * inner + k]
                        )
            for k in range(inner * (length % 2)):
                target[length // 2 * inner + k] = source[(length - 1) * inner + k]
    return np.asarray(sums)


def blur_holes(values: cython.floating[:, :, ::1], holes: cython.uchar[:, :, ::1]) -> None:
    """Give each hole that has a neighbour on both sides the mean of the three."""
    inner: cython.Py_ssize_t = values.shape[2]
    count: cython.Py_ssize_t = (values.shape[1] - 2) * inner
    if count <= 0:
        return
    means: cython.floating[::1] = np.empty(count, np.asarray(values).dtype)
    third: cython.floating = 1 / 3.0
    with cython.nogil:
        for i in range(values.shape[0]):
            row: pointer[cython.floating] = cython.address(values[i, 1, 0])
            free: cython.p_uchar = cython.address(holes[i, 1, 0])
            mean: pointer[cython.floating] = cython.address(means[0])
            for j in range(count):
                mean[j] = (row[j - inner] + row[j + inner] + row[j]) * third
            for j in range(count):
                kept, blurred = row[j], mean[j]
                row[j] = blurred if free[j] else kept
