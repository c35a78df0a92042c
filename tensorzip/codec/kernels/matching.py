# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""How well the mean of two blocks of 8-bit samples matches a third. Sides are multiples of 8."""

import cython
from cython import cast, p_short, p_uchar
from cython.cimports.libc.math import M_PI, cos, sqrt
from cython.cimports.tensorzip.codec.kernels.fibres import FloatBits

_DCT = cython.declare(cython.float[64])


def _build_dct() -> None:
    for x in range(8):
        for k in range(8):
            _DCT[8 * x + k] = (0.5 if k else sqrt(0.125)) * cos(M_PI * (2 * x + 1) * k / 16)


_build_dct()


@cython.cfunc
@cython.nogil
def _filter(
    source: p_uchar, step: cython.Py_ssize_t, taps: p_short, out: p_uchar, count: cython.Py_ssize_t
) -> cython.void:
    """The taps sum to 64, so that the sums stay within 16 bits."""
    b, c, d, e, f, g = taps[1], taps[2], taps[3], taps[4], taps[5], taps[6]
    a, h = taps[0], taps[7]
    for i in range(count):
        total: cython.short = cast(
            cython.short,
            32
            + a * source[i - 3 * step]
            + b * source[i - 2 * step]
            + c * source[i - step]
            + d * source[i]
            + e * source[i + step]
            + f * source[i + 2 * step]
            + g * source[i + 3 * step]
            + h * source[i + 4 * step],
        )
        shifted: cython.short = total >> 6
        lowest: cython.short = 0
        highest: cython.short = 255
        out[i] = cast(cython.uchar, min(max(shifted, lowest), highest))


def interpolate(
    planes: p_uchar, rows: cython.int, stride: cython.int, filters: p_short
) -> cython.void:
    """From the first of 16 planes make the others: plane 4 × v + u is moved by u and v quarters."""
    size: cython.Py_ssize_t = cast(cython.Py_ssize_t, rows) * stride
    for u in range(4):
        if u:
            _filter(planes + 4, 1, filters + 8 * u, planes + u * size + 4, size - 8)
        for v in range(1, 4):
            first = 4 * stride
            _filter(
                planes + u * size + first,
                stride,
                filters + 8 * v,
                planes + (4 * v + u) * size + first,
                size - 2 * first,
            )


@cython.cfunc
@cython.inline
@cython.nogil
def _strip_difference(
    block: p_uchar,
    first: p_uchar,
    second: p_uchar,
    stride: cython.int,
    width: cython.int,
    height: cython.int,
) -> cython.int:
    total: cython.int = 0
    for _ in range(height):
        for i in range(width):
            mean: cython.uchar = (first[i] + second[i] + 1) >> 1
            total += abs(cast(cython.int, block[i]) - mean)
        block, first, second = block + stride, first + stride, second + stride
    return total


def absolute_difference(
    block: p_uchar,
    first: p_uchar,
    second: p_uchar,
    stride: cython.int,
    width: cython.int,
    height: cython.int,
) -> cython.int:
    total: cython.int = 0
    # Constant widths let the compiler use one instruction for a row.
    for strip in range(width // 16):
        at = 16 * strip
        total += _strip_difference(block + at, first + at, second + at, stride, 16, height)
    if width & 8:
        at = width - 8
        total += _strip_difference(block + at, first + at, second + at, stride, 8, height)
    return total


@cython.cfunc
@cython.inline
@cython.nogil
def _cell_bits(
    block: p_uchar, first: p_uchar, second: p_uchar, stride: cython.int, weight: cython.float
) -> cython.float:
    rows = cython.declare(cython.float[64])
    mixed = cython.declare(cython.float[64])
    spectrum = cython.declare(cython.float[8])
    products = cython.declare(cython.float[8])
    for j in range(8):
        for i in range(8):
            twice: cython.short = (
                2 * block[j * stride + i] - first[j * stride + i] - second[j * stride + i]
            )
            rows[8 * j + i] = twice
    # Even rows of the DCT are symmetric, and odd ones antisymmetric.
    for j in range(4):
        for i in range(8):
            upper, lower = rows[8 * j + i], rows[56 - 8 * j + i]
            rows[8 * j + i], rows[56 - 8 * j + i] = upper + lower, upper - lower
    for k in range(4):
        for i in range(8):
            mixed[16 * k + i] = (
                _DCT[2 * k] * rows[i]
                + _DCT[8 + 2 * k] * rows[8 + i]
                + _DCT[16 + 2 * k] * rows[16 + i]
                + _DCT[24 + 2 * k] * rows[24 + i]
            )
            mixed[16 * k + 8 + i] = (
                _DCT[2 * k + 1] * rows[56 + i]
                + _DCT[9 + 2 * k] * rows[48 + i]
                + _DCT[17 + 2 * k] * rows[40 + i]
                + _DCT[25 + 2 * k] * rows[32 + i]
            )
    one: cython.float = 1
    for k in range(8):
        products[k] = one
    for j in range(8):
        for k in range(8):
            spectrum[k] = mixed[8 * j] * _DCT[k]
        for x in range(1, 8):
            for k in range(8):
                spectrum[k] += mixed[8 * j + x] * _DCT[8 * x + k]
        # One logarithm serves a column's product. Each factor is capped, so that it stays finite.
        for k in range(8):
            products[k] *= min(one + weight * spectrum[k] * spectrum[k], cast(cython.float, 60000))
    total: cython.float = 0
    product = cython.declare(FloatBits)
    for k in range(8):
        product.value = products[k]
        fraction: cython.float = (product.bits & 0x7FFFFF) * cast(cython.float, 1.0 / 0x800000)
        total += (
            cast(cython.int, product.bits >> 23)
            - 127
            + fraction * (cast(cython.float, 1.346) - cast(cython.float, 0.346) * fraction)
        )
    return total / 2


def transform_bits(
    block: p_uchar,
    first: p_uchar,
    second: p_uchar,
    stride: cython.int,
    width: cython.int,
    height: cython.int,
    weight: cython.float,
    enough: cython.float,
) -> cython.float:
    """½ Σ log2(1 + `weight` × z²) over the 8×8 DCTs of the difference, or any sum past `enough`."""
    total: cython.float = 0
    for row in range(height // 8):
        for column in range(width // 8):
            at = 8 * (row * stride + column)
            total += _cell_bits(block + at, first + at, second + at, stride, weight / 4)
        if total > enough:
            break
    return total
