# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Codes, which are samples' bits as unsigned integers that sort as the samples do."""

import cython
import numpy as np
from cython import cast, p_double, p_ulonglong, pointer
from cython.cimports.libc.math import log2
from cython.cimports.tensorzip.codec.kernels.codes import Code
from cython.cimports.tensorzip.codec.kernels.memory import start_of
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch


def flip(bits: np.ndarray, out: Code[::1], if_clear: Code, if_set: Code) -> None:
    """Flip one of two sets of bits in each number, by whether its highest bit is set.

    `bits` is packed and aligned.
    """
    target: pointer[Code] = cython.address(out[0])
    source: pointer[Code] = cast(cython.typeof(target), start_of(bits))
    with cython.nogil:
        for i in range(out.shape[0]):
            target[i] = source[i] ^ (
                if_set if source[i] >> (8 * cython.sizeof(if_set) - 1) else if_clear
            )


@cython.cfunc
@cython.inline
@cython.nogil
def _place(palette: p_ulonglong, count: cython.int, code: cython.ulonglong) -> cython.int:
    first: cython.int = 0
    while count > 1:
        first += count // 2 if palette[first + count // 2] <= code else 0
        count -= count // 2
    return first


@cython.cfunc
@cython.nogil
def _difference_bits(numbers: p_double, axes: cython.int, probes: cython.int) -> cython.double:
    """The mean bits of the first or the second differences, along the axis where they are least."""
    least: cython.double = 64
    bits: cython.double
    product: cython.double
    for axis in range(axes):
        first = numbers + axis * probes
        second, third = first + axes * probes, first + 2 * axes * probes
        for order in range(2):
            bits, product = 0.0, 1.0
            for i in range(probes):
                difference = second[i] - first[i]
                product *= 1 + 2 * abs(third[i] - second[i] - difference if order else difference)
                # One logarithm serves as many as a product holds.
                if product > 1e280 or i == probes - 1:
                    bits, product = bits + log2(product), 1.0
            least = min(least, bits / probes)
    return least


def probed_bits(codes: cython.ulonglong[:, :, ::1], ordered: cython.ulonglong[::1]) -> float:
    """About the bits of a sample's difference from its neighbours.

    `codes` has three neighbours × axes × probes. `ordered` has them all sorted, and is overwritten.
    """
    size: cython.int = ordered.shape[0]
    scratch, runs = Scratch(), size // 3
    numbers = cast(p_double, scratch.take(size, 8))
    flat, palette = cython.address(codes[0, 0, 0]), cython.address(ordered[0])
    count: cython.int = 0
    start: cython.int = 0
    once: cython.int = 0
    twice: cython.int = 0
    adjacent: cython.int = 0
    equal: cython.int = 0
    with cython.nogil:
        for end in range(1, size + 1):
            if end == size or palette[end] != palette[start]:
                once, twice = once + (end - start == 1), twice + (end - start == 2)
                adjacent += end < size and palette[end] - palette[start] == 1
                palette[count], count, start = palette[start], count + 1, end
        for i in range(runs):
            equal += flat[i] == flat[runs + i]
        # Values that recur are coded by their place in a palette if they have gaps or form runs.
        recur: cython.bint = 4 * count < 3 * size and (4 * adjacent < count or 4 * equal > runs)
        # The probes miss many of a large palette's values. Chao's estimate counts those from below.
        stretch: cython.double = 1 + once * (once - 1.0) / (2 * (twice + 1)) / count
        for i in range(size):
            numbers[i] = _place(palette, count, flat[i]) * stretch if recur else flat[i]
        bits = _difference_bits(numbers, codes.shape[1], codes.shape[2])
    return float(bits)
