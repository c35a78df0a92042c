"""The trellis quantiser: what it writes is read back, is close, and beats plain rounding."""

import numpy as np
import pytest

from tensorzip.codec.kernels import arrays
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core.versions import CURRENT

# The search goes in stretches of 28 coefficients.
SHAPES = [(1,), (27,), (28,), (29,), (56,), (3000,), (1, 1, 1), (50, 3), (7, 1, 30), (3,) * 5]


def coded(core, step):
    """Check that the reader finds what the writer returned. Return that and the bytes it took."""
    writer = new_writer()
    expected = arrays.write_trellis_core(writer, core, step)
    data = writer.finish()
    reader = new_reader(data, CURRENT)
    np.testing.assert_array_equal(arrays.read_trellis_core(reader, core.shape, step), expected)
    reader.finish()
    return expected, len(data)


def rmse(first, second):
    return np.sqrt(np.mean(np.square(first - second)))


@pytest.mark.parametrize("scale", [0, 0.1, 1, 20, 1e5, 1e12])
@pytest.mark.parametrize("step", [1e-9, 1, 37.5])
def test_values_come_back_on_half_steps_and_within_the_bound(scale, step):
    for seed, shape in enumerate(SHAPES):
        core = np.random.default_rng(seed).laplace(0, scale * step, shape)
        found = coded(core, step)[0] / step
        np.testing.assert_allclose(2 * found, np.rint(2 * found), rtol=1e-15, atol=1e-9)
        # A level is one of the value's two neighbours on a grid of whole steps, or else zero.
        error = np.abs(found - core / step)
        assert (error <= np.where(found == 0, 4, 1.001)).all()


def test_sparse_and_decaying_cores():
    rng = np.random.default_rng(0)
    shape = (20, 30, 40)
    sparse = rng.normal(0, 50, shape) * (rng.random(shape) < 0.01)
    decaying = rng.normal(0, 1e4, shape) / np.prod(np.indices(shape) + 1, axis=0) ** 1.5
    for core in sparse, decaying:
        found = coded(core, 1.0)[0]
        assert (np.abs(found - core) <= np.where(found == 0, 4, 1.001)).all()
        assert rmse(found, core) < 0.3


@pytest.mark.parametrize("distribution", ["normal", "laplace"])
@pytest.mark.parametrize("scale", [2, 10, 300])
def test_it_needs_fewer_bytes_than_rounding_at_equal_error(distribution, scale):
    core = getattr(np.random.default_rng(0), distribution)(0, scale, (200, 300))
    found, length = coded(core, 1.0)
    # Rounding's error is uniform. Its step is a little larger here, so that it has no less error.
    step = 1.01 * np.sqrt(12) * rmse(found, core)
    levels, writer = np.rint(core / step), new_writer()
    arrays.write_integers(writer, levels, "scalar")
    assert rmse(found, core) <= rmse(levels * step, core)
    saved_bits = 8 * (len(writer.finish()) - length) / core.size
    assert saved_bits > 0.1
