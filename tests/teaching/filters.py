"""Section 9: the restoration filter."""

import numpy as np

OFFSETS = [
    *[(0, 0, 1), (0, 1, -1), (0, 1, 0), (0, 1, 1), (1, -1, -1), (1, -1, 0), (1, -1, 1), (1, 0, -1)],
    *[(1, 0, 0), (1, 0, 1), (1, 1, -1), (1, 1, 0), (1, 1, 1), (2, 0, 0), (0, 2, 0), (0, 0, 2)],
]


def read_filter(fields):
    """The limit and each offset's three weights, or None."""
    if not fields.varint():
        return None
    limit = 2 ** (fields.signed() / 4)
    return limit, [[fields.signed() / unit for unit in (256, 512, 4096)] for _ in OFFSETS]


def filtered(values, limit, weights):
    volumes = values.reshape(-1, *(1, 1, *values.shape)[-3:])
    result = volumes.copy()
    for offset, (a, b, c) in zip(OFFSETS, weights, strict=True):
        for sign in 1, -1:
            d = neighbours(volumes, sign * np.array(offset)) - volumes
            result += a * np.clip(d, -limit, limit) + b * np.clip(d, -4 * limit, 4 * limit) + c * d
    return result.reshape(values.shape)


def neighbours(volumes, offset):
    for axis, distance in enumerate(offset, 1):
        side = volumes.shape[axis]
        volumes = volumes.take(np.clip(np.arange(side) + distance, 0, side - 1), axis)
    return volumes
