# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Single passes between samples, of any type and strides, and floats.

NumPy would make a pass for each cast, product, sum, clamp and rounding.
"""

import cython
import numpy as np
from cython import cast, p_char, pointer
from cython.cimports.libc.math import rint, rintf
from cython.cimports.libc.stdint import (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tensorzip.codec.kernels.memory import start_of
from cython.cimports.tensorzip.codec.kernels.passes import (
    CENTRED,
    CLAMPED,
    DIFFERENCE,
    FIRST_FLOAT,
    PIECE,
    TWO_PIECES,
    Operand,
    Sample,
    Walk,
)

_CODES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
KINDS = {np.dtype(code): kind for kind, code in enumerate(_CODES)} | {np.dtype(bool): 0}


@cython.cfunc
@cython.exceptval(check=True)
def _new_walk(arrays: tuple) -> Walk:
    walk = cython.declare(Walk)
    walk.operands, walk.axes, walk.shape[0], walk.index[0] = len(arrays), 1, 1, 0
    strides = [array.strides for array in arrays]
    for n in range(walk.operands):
        walk.operand[n].at = cast(p_char, start_of(arrays[n]))
        walk.operand[n].kind, walk.operand[n].strides[0] = KINDS[arrays[n].dtype], 0
    for axis, side in reversed(list(enumerate(arrays[0].shape))):
        last: cython.int = walk.axes - 1
        follows: cython.bint = True
        for n in range(walk.operands):
            follows &= strides[n][axis] == walk.operand[n].strides[last] * walk.shape[last]
        if follows or side == 1:
            walk.shape[last] *= side
            continue
        last += walk.shape[last] != 1
        walk.axes, walk.shape[last], walk.index[last] = last + 1, side, 0
        for n in range(walk.operands):
            walk.operand[n].strides[last] = strides[n][axis]
    return walk


@cython.cfunc
@cython.inline
@cython.nogil
def _next_row(walk: pointer[Walk]) -> cython.bint:
    for axis in range(1, walk.axes):
        walk.index[axis] += 1
        is_inside: cython.bint = walk.index[axis] < walk.shape[axis]
        for n in range(walk.operands):
            walk.operand[n].at += walk.operand[n].strides[axis] * (
                1 if is_inside else 1 - walk.shape[axis]
            )
        if is_inside:
            return True
        walk.index[axis] = 0
    return False


@cython.cfunc
@cython.inline
@cython.nogil
def _convert_with_stride(
    at: pointer[Sample],
    stride: cython.Py_ssize_t,
    values: pointer[cython.floating],
    count: cython.int,
    stores: cython.bint,
) -> cython.void:
    """Samples in a mapped file may lie at any address, so they go through `memcpy`."""
    sample: Sample = 0
    if stores:
        for i in range(count):
            sample = cast(cython.typeof(sample), values[i])
            memcpy(cast(p_char, at) + i * stride, cython.address(sample), cython.sizeof(sample))
    else:
        for i in range(count):
            memcpy(cython.address(sample), cast(p_char, at) + i * stride, cython.sizeof(sample))
            values[i] = sample


@cython.cfunc
@cython.inline
@cython.nogil
def _convert_as(
    at: pointer[Sample],
    stride: cython.Py_ssize_t,
    values: pointer[cython.floating],
    count: cython.int,
    stores: cython.bint,
) -> cython.void:
    # A stride that the compiler knows lets it vectorise.
    if stride == cython.sizeof(at[0]):
        _convert_with_stride(at, cython.sizeof(at[0]), values, count, stores)
    else:
        _convert_with_stride(at, stride, values, count, stores)


@cython.cfunc
@cython.nogil
def _convert(
    operand: pointer[Operand],
    start: cython.Py_ssize_t,
    values: pointer[cython.floating],
    count: cython.int,
    stores: cython.bint,
) -> cython.void:
    """Load a piece of the current row into `values`, or store it from there."""
    kind, stride = operand.kind, operand.strides[0]
    at = operand.at + start * stride
    if kind == 0:
        _convert_as(cast(pointer[uint8_t], at), stride, values, count, stores)
    elif kind == 1:
        _convert_as(cast(pointer[int8_t], at), stride, values, count, stores)
    elif kind == 2:
        _convert_as(cast(pointer[uint16_t], at), stride, values, count, stores)
    elif kind == 3:
        _convert_as(cast(pointer[int16_t], at), stride, values, count, stores)
    elif kind == 4:
        _convert_as(cast(pointer[uint32_t], at), stride, values, count, stores)
    elif kind == 5:
        _convert_as(cast(pointer[int32_t], at), stride, values, count, stores)
    elif kind == 6:
        _convert_as(cast(pointer[uint64_t], at), stride, values, count, stores)
    elif kind == 7:
        _convert_as(cast(pointer[int64_t], at), stride, values, count, stores)
    elif kind == 8:
        _convert_as(cast(cython.p_float, at), stride, values, count, stores)
    else:
        _convert_as(cast(cython.p_double, at), stride, values, count, stores)


@cython.cfunc
@cython.nogil
def _run(
    walk: pointer[Walk], job: cython.int, numbers: cython.p_double, values: pointer[cython.floating]
) -> cython.void:
    """`values` has room for two pieces. The last operand is the output."""
    first: cython.floating = numbers[0]
    second: cython.floating = numbers[1]
    low: cython.floating = numbers[2]
    high: cython.floating = numbers[3]
    others: pointer[cython.floating] = values + PIECE
    out = cython.address(walk.operand[walk.operands - 1])
    memset(values, 0, TWO_PIECES * cython.sizeof(first))
    has_more: cython.bint = True
    while has_more:
        start: cython.Py_ssize_t = 0
        while start < walk.shape[0]:
            count: cython.int = min(walk.shape[0] - start, PIECE)
            _convert(walk.operand, start, values, count, False)
            # Whole vectors leave no remainder for a slow loop. What lies beyond is not stored.
            padded: cython.int = (count + 15) & ~15
            if job == CENTRED:
                for i in range(padded):
                    values[i] = (values[i] - first) * second
            elif job == DIFFERENCE:
                _convert(walk.operand + 1, start, others, count, False)
                for i in range(padded):
                    values[i] -= others[i]
            else:
                for i in range(padded):
                    value: cython.floating = values[i] * first + second
                    # In this form, NaN becomes the minimum.
                    value = value if value > low else low
                    values[i] = value if value < high else high
                for i in range(padded if out.kind < FIRST_FLOAT else 0):
                    values[i] = (
                        rintf(values[i]) if cython.floating is cython.float else rint(values[i])
                    )
            _convert(out, start, values, count, True)
            start += PIECE
        has_more = _next_row(walk)


def _of_known_kind(array: np.ndarray, work: np.dtype) -> np.ndarray:
    """Half floats and swapped bytes are left to NumPy."""
    return array.astype(work if array.dtype.kind == "f" else array.dtype.newbyteorder("="))


def _pass(job: cython.int, work: np.dtype, arrays: tuple, numbers: tuple = ()) -> np.ndarray:
    out = arrays[len(arrays) - 1]
    known = tuple([each if each.dtype in KINDS else _of_known_kind(each, work) for each in arrays])
    walk = _new_walk(known)
    four = cython.declare(cython.double[4], (*numbers, 0, 0, 0, 0)[:4])
    singles = cython.declare(cython.float[TWO_PIECES])
    doubles = cython.declare(cython.double[TWO_PIECES])
    is_single: cython.bint = work == np.float32
    if out.size:
        with cython.nogil:
            if is_single:
                _run(cython.address(walk), job, four, cast(cython.p_float, singles))
            else:
                _run(cython.address(walk), job, four, cast(cython.p_double, doubles))
    if out.dtype not in KINDS:
        np.copyto(out, known[len(known) - 1], casting="unsafe")
    return out


def centred(
    samples: np.ndarray, centre: float, factor: float, work: type, out: np.ndarray
) -> np.ndarray:
    """Write (samples − centre) × factor, worked out in `work`."""
    return _pass(CENTRED, np.dtype(work), (samples, out), (centre, factor))


def clamped(
    values: np.ndarray, scale: float, offset: float, low: float, high: float, out: np.ndarray
) -> np.ndarray:
    """Write values × scale + offset, within the bounds, and rounded if `out` holds integers."""
    return _pass(CLAMPED, values.dtype, (values, out), (scale, offset, low, high))


def difference(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> np.ndarray:
    return _pass(DIFFERENCE, out.dtype, (first, second, out))
