# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Lossless prediction of integers from their coded neighbours, in integer arithmetic."""

import cython
import numpy as np
from cython import bint, cast, p_int, p_longlong
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.predict import LARGEST_WEIGHT, PIECE, TAPS, WEIGHT_BITS

# As (slice, row, column). A prediction is the sample to the left plus a weighted sum of how these
# differ from it.
NEIGHBOURS = (
    (0, 0, -2), (0, -1, 0), (0, -1, -1), (0, -1, 1),
    (0, -2, 0), (0, -1, 2), (0, -2, 1), (0, -1, -2),
    (-1, 0, 0), (-1, 0, -1), (-1, 0, 1), (-1, -1, 0),
    (-1, 1, 0), (-1, -1, -1), (-1, -1, 1), (-2, 0, 0),
)  # fmt: skip
WEIGHT_LIMIT = LARGEST_WEIGHT
_BORDER = cython.declare(cython.const[cython.int], 2)


@cython.cfunc
@cython.inline
@cython.nogil
def _row(
    here: p_int,
    residuals: p_int,
    width: cython.int,
    offsets: p_int,
    weights: p_longlong,
    top: cython.int,
    restoring: bint,
) -> cython.void:
    # Only the first neighbour lies in this row, so the others are summed as vectors beforehand.
    # float64 holds those sums exactly.
    sums = cython.declare(cython.double[PIECE])
    factors = cython.declare(cython.double[TAPS])
    starts = cython.declare(p_int[TAPS])
    second: cython.longlong = weights[0]
    all_weights: cython.longlong = 0
    for tap in range(TAPS):
        factors[tap] = weights[tap]
        all_weights += weights[tap]
    for piece in range((width + PIECE - 1) // PIECE):
        count: cython.int = min(width - piece * PIECE, PIECE)
        for tap in range(TAPS):
            starts[tap] = here + offsets[tap]
        for x in range(count):
            total: cython.double = 1 << (WEIGHT_BITS - 1)
            for tap in range(1, TAPS):
                total += factors[tap] * starts[tap][x]
            sums[x] = total
        before: cython.longlong = (here - 2)[0]
        left: cython.longlong = (here - 1)[0]
        for x in range(count):
            change = cast(cython.longlong, sums[x]) + second * before - all_weights * left
            guess: cython.longlong = min(max(left + (change >> WEIGHT_BITS), 0), top)
            before = left
            if restoring:
                here[x] = left = min(max(guess + residuals[x], 0), top)
            else:
                residuals[x], left = here[x] - guess, here[x]
        here, residuals = here + count, residuals + count


def convert(
    array: cython.int[:, :, ::1], weights: cython.longlong[:, ::1], top: cython.int, restoring: bint
) -> None:
    """Turn values from 0 to `top` into residuals in place, or back.

    The first slice uses the first row of `weights`, and the others the second.
    """
    depth, height, width = array.shape[0], array.shape[1], array.shape[2]
    stride: cython.int = width + 2 * _BORDER
    area: cython.int = stride * (height + _BORDER + 1)
    # The two slices before, then the one in hand, each inside a border.
    slices: cython.int[::1] = np.zeros(3 * area, np.intc)
    offsets = cython.declare(
        cython.int[TAPS], [i * area + j * stride + k for i, j, k in NEIGHBOURS]
    )
    first = cython.address(slices[2 * area + _BORDER * stride + _BORDER])
    with cython.nogil:
        for z in range(depth):
            for y in range(height):
                here, out = first + y * stride, cython.address(array[z, y, 0])
                (here - 2)[0] = (here - 1)[0] = (here - stride)[0]
                if not restoring:
                    memcpy(here, out, 4 * width)
                taps = cython.address(weights[min(z, 1), 0])
                _row(here, out, width, offsets, taps, top, restoring)
                if restoring:
                    memcpy(out, here, 4 * width)
                here[width] = here[width + 1] = here[width - 1]
            _next_slice(cython.address(slices[0]), stride, height, z == 0)


@cython.cfunc
@cython.nogil
def _next_slice(slices: p_int, stride: cython.int, height: cython.int, first: bint) -> cython.void:
    """Repeat the first and last rows into the border, which the next slice inherits."""
    area = stride * (height + _BORDER + 1)
    newest = slices + 2 * area
    for y in range(_BORDER):
        memcpy(newest + y * stride, newest + _BORDER * stride, 4 * stride)
    memcpy(newest + area - stride, newest + area - 2 * stride, 4 * stride)
    memcpy(slices, newest if first else slices + area, 4 * area)
    memcpy(slices + area, newest, 4 * area)
