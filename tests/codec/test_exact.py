import numpy as np
import pytest

from tensorzip.codec.exact import decode_exact, encode_exact, least_exact_size
from tensorzip.core.versions import CURRENT


def counts(shape, amplitude):
    z, y, x = np.indices(shape, sparse=True)
    noise = np.random.default_rng(0).normal(0, 3, shape)
    return np.rint(amplitude * np.sin(z / 9) * np.cos(y / 31) * np.sin(x / 27) + noise)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("amplitude", [100, 10_000])
def test_whole_numbers_cost_little_more_as_floats(dtype, amplitude):
    values = counts((32, 128, 128), amplitude).astype(dtype)
    integers = len(encode_exact(values.astype("i2")))
    values[0, 0, :3] = np.nan, -0.0, np.inf
    coded = encode_exact(values)
    assert len(coded) < 1.5 * integers
    assert decode_exact(coded, values.shape, values.dtype, CURRENT).tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_small_array_is_no_smaller_than_its_estimate(dtype):
    random, shape = np.random.default_rng(0), (8, 9, 10)
    ramp = np.arange(720).reshape(shape)
    for values in random.normal(size=shape), counts(shape, 10_000), ramp, ramp / 7, ramp % 3:
        values = values.astype(dtype)
        assert least_exact_size(values) <= len(encode_exact(values))
    assert least_exact_size(random.normal(size=shape).astype("f4")) > 720
