"""The single passes give what NumPy's several do, whatever the types and the layouts."""

import numpy as np
import pytest
from encoder.cases import DTYPES

from tensorzip.codec.kernels.passes import centred, clamped, difference

pytestmark = pytest.mark.filterwarnings("error")

# Rows go through in pieces of 512.
SHAPES = [(), (0,), (3, 0, 2), (1,), (511,), (512,), (2, 513), (1100, 1), (3, 1, 4, 5), (2,) * 7]
SHAPES += [(1,) * 29 + (2, 3, 17)]
GUARD = 0xA5


def strided(shape, dtype, steps, order, offset=0):
    """An array that lies anywhere in a block of guard bytes, and the block."""
    itemsize, strides = np.dtype(dtype).itemsize, [0] * len(shape)
    size = itemsize
    for axis in order:
        strides[axis] = size * steps[axis]
        size *= abs(steps[axis]) * shape[axis] if shape[axis] > 1 else 1
    start = (
        64 + offset - sum(min(s, 0) * max(n - 1, 0) for s, n in zip(strides, shape, strict=True))
    )
    block = np.full(size + 192, GUARD, np.uint8)
    return np.ndarray(shape, dtype, block, start, strides), block


def layouts(shape, dtype, random):
    """Packed in both orders, reversed, unaligned, and at random."""
    axes, ones = range(len(shape)), [1] * len(shape)
    yield strided(shape, dtype, ones, axes[::-1])
    yield strided(shape, dtype, ones, axes)
    yield strided(shape, dtype, [-1] * len(shape), axes[::-1])
    yield strided(shape, dtype, ones, axes[::-1], offset=1)
    steps = random.choice([1, 1, -1, 2, -3], len(shape)).tolist()
    yield strided(shape, dtype, steps, random.permutation(len(shape)), offset=3)


def samples_of(shape, dtype, random):
    dtype = np.dtype(dtype)
    if dtype.kind in "fb":
        return np.asarray(random.normal(0, 99, shape) * (random.random(shape) < 0.7), dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype.str[1:], True).astype(dtype)


def inputs(shape, dtype, random):
    for array, _ in layouts(shape, dtype, random):
        array[...] = samples_of(shape, dtype, random)
        array.flags.writeable = False
        yield array
    for axis in {0, len(shape) - 1} if shape else ():
        yield np.broadcast_to(
            samples_of(shape, dtype, random)[(slice(None),) * axis + (slice(1),)], shape
        )


def check(run, expected, input_dtype, output_dtype):
    random = np.random.default_rng(0)
    for shape in SHAPES:
        for array in inputs(shape, input_dtype, random):
            for out, block in layouts(shape, output_dtype, random):
                assert run(array, out) is out
                assert out.tobytes() == np.asarray(expected(array), output_dtype).tobytes()
                out[...] = np.full(out.itemsize, GUARD, np.uint8).view(out.dtype)[0]
                assert (block == GUARD).all()


@pytest.mark.parametrize(("work", "output"), [("f4", "f4"), ("f8", "f4"), ("f8", "f8")])
@pytest.mark.parametrize("dtype", [*DTYPES, "?", ">i2", ">f4"])
def test_centred(dtype, work, output):
    number = np.dtype(work).type
    check(
        lambda array, out: centred(array, 3.3, 0.7, number, out),
        lambda array: (array.astype(work) - number(3.3)) * number(0.7),
        dtype,
        output,
    )


@pytest.mark.parametrize("work", ["f4", "f8"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_clamped(dtype, work):
    """The product is exact, so it makes no difference whether the sum is fused with it."""
    low, high = 0 if dtype[0] == "u" else -100, 120

    def expected(array):
        values = np.clip(array * 0.5 + 7.25, low, high)
        return values if dtype[0] == "f" else np.rint(values)

    check(lambda array, out: clamped(array, 0.5, 7.25, low, high, out), expected, work, dtype)


@pytest.mark.parametrize("work", ["f4", "f8"])
@pytest.mark.parametrize("dtype", [*DTYPES, ">u2"])
def test_difference(dtype, work):
    def other(array):
        return np.flip(array).astype(array.dtype.newbyteorder("="))

    check(
        lambda array, out: difference(array, np.asarray(other(array)), out),
        lambda array: array.astype(work) - other(array).astype(work),
        dtype,
        work,
    )


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each[0] != "f"])
def test_ties_go_to_even_and_what_is_not_finite_to_a_bound(dtype):
    low, high = max(np.iinfo(dtype).min, -(2**52)), min(np.iinfo(dtype).max, 2**52)
    values = np.tile([0.5, 1.5, 2.5, np.nan, -np.inf, np.inf, 1e300, low, high, high - 1], 9)
    for work in ["f4", "f8"][np.dtype(dtype).itemsize > 2 :]:
        with np.errstate(over="ignore"):
            found = clamped(values.astype(work), 1, 0, low, high, np.empty(90, dtype))
        assert found.tolist() == [0, 2, 2, low, low, high, high, low, high, high - 1] * 9


def test_a_pass_may_write_over_its_input():
    values = np.arange(2000, dtype="f4").reshape(2, -1)
    expected = np.clip(2 * values + 1, 5, 3000)
    np.testing.assert_array_equal(clamped(values, 2, 1, 5, 3000, values), expected)
