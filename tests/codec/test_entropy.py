"""The entropy coder gives back what it was given, and reports a stream of the wrong length."""

import numpy as np
import pytest

from tensorzip.codec.kernels import arrays, labels
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core.versions import CURRENT
from tensorzip.errors import DamagedError

families = pytest.mark.parametrize("family", arrays.FAMILIES)
SHAPES = [(1,), (7,), (5000,), (1, 1), (300, 1), (33, 65), (9, 1, 40), (3, 4, 5, 6, 7)]


def laplacian(shape, scale, seed=0):
    values = np.rint(np.random.default_rng(seed).laplace(0, scale, shape))
    return values.clip(-arrays.LARGEST_LEVEL, arrays.LARGEST_LEVEL).astype(np.intc)


def written(levels, family):
    writer = new_writer()
    arrays.write_integers(writer, levels, family)
    return writer.finish()


def read(data, shape, family):
    reader = new_reader(data, CURRENT)
    levels = arrays.read_integers(reader, shape, family)
    reader.finish()
    return levels


def round_trip(levels, family):
    """Check that the levels come back, and return the stream's length."""
    data = written(levels, family)
    np.testing.assert_array_equal(read(data, levels.shape, family), levels)
    return len(data)


@families
@pytest.mark.parametrize("scale", [0.15, 1, 30, 1e4, 1e8])
def test_levels_of_any_scale_and_shape(family, scale):
    for seed, shape in enumerate(SHAPES):
        round_trip(laplacian(shape, scale, seed), family)


@families
def test_magnitudes_around_every_power_of_two(family):
    edges = np.add.outer(2 ** np.arange(30), [-1, 0, 1]).clip(max=arrays.LARGEST_LEVEL).ravel()
    levels = np.concatenate([edges, -edges, np.arange(-3000, 3000)])
    round_trip(levels, family)
    round_trip(np.random.default_rng(0).permutation(levels), family)
    round_trip(np.full((40, 40), -arrays.LARGEST_LEVEL), family)


@families
@pytest.mark.parametrize("shape", [(2_000_000,), (1000, 2000), (100, 100, 200)])
def test_long_runs_of_zeros_cost_next_to_nothing(family, shape):
    levels = np.zeros(shape, np.intc)
    assert round_trip(levels, family) < 1000
    levels.flat[[0, 1, 70_000, 1_900_000, -1]] = 1, -1, arrays.LARGEST_LEVEL, -5, 1
    assert round_trip(levels, family) < 1500


@families
@pytest.mark.parametrize("scale", [1, 30, 1e4])
def test_levels_cost_little_more_than_their_entropy(family, scale):
    levels = laplacian((400, 500), scale)
    entropy = np.log2(2 * np.e * scale)
    assert 8 * round_trip(levels, family) / levels.size < entropy + 0.15


@pytest.mark.parametrize("top", [0, 1, 6, 2047, 2048, 1 << 20, 1 << 30])
def test_symbols_and_numbers(top):
    """Labels are single symbols, and a number wherever no neighbour is equal."""
    rng = np.random.default_rng(top)
    numbers = rng.integers(0, top + 1, (4, 20, 15)) >> rng.integers(0, 8, (4, 20, 15))
    numbers[-1, -1, -1] = top
    volume = numbers.repeat(2, 0).repeat(2, 1).repeat(2, 2).astype(np.intc)
    writer, found = new_writer(), np.empty_like(volume)
    labels.write_labels(writer, volume)
    reader = new_reader(writer.finish(), CURRENT)
    labels.read_labels(reader, found, top)
    reader.finish()
    np.testing.assert_array_equal(found, volume)


def test_a_number_above_its_limit_is_reported():
    writer, volume = new_writer(), np.full((1, 1, 1), 1000, np.intc)
    labels.write_labels(writer, volume)
    reader = new_reader(writer.finish(), CURRENT)
    labels.read_labels(reader, volume, 999)
    assert volume.item() <= 999
    with pytest.raises(DamagedError, match="contradicts itself"):
        reader.finish()


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (40, 7), (64, 64), (700, 3)])
@pytest.mark.parametrize("step", [0.5, 1e-2, 1e-7])
def test_the_levels_of_factors(shape, step):
    columns = np.linalg.qr(np.random.default_rng(0).standard_normal(shape))[0]
    writer = new_writer()
    coded = arrays.write_columns(writer, columns, np.full(shape[1], step))
    reader = new_reader(writer.finish(), CURRENT)
    np.testing.assert_array_equal(arrays.read_columns(reader, *shape), coded)
    reader.finish()
    np.testing.assert_allclose(coded.T @ coded, np.eye(shape[1]), atol=1e-12)
    # A column may come back with the other sign.
    assert (1 - np.abs(np.sum(coded * columns, axis=0))).max() < shape[0] * step**2 + 1e-12


def test_one_stream_holds_several_families_in_turn():
    parts = [(laplacian((20, 30), 4**n, n), name) for n, name in enumerate([*arrays.FAMILIES] * 2)]
    writer = new_writer()
    for levels, family in parts:
        arrays.write_integers(writer, levels, family)
    reader = new_reader(writer.finish(), CURRENT)
    for levels, family in parts:
        np.testing.assert_array_equal(arrays.read_integers(reader, levels.shape, family), levels)
    reader.finish()


def test_an_empty_stream_holds_nothing():
    data = new_writer().finish()
    new_reader(data, CURRENT).finish()
    for wrong in b"", data[:-1], data + b"\0":
        with pytest.raises(DamagedError):
            new_reader(wrong, CURRENT).finish()
    with pytest.raises(DamagedError):
        read(data, (100,), "scalar")


@families
@pytest.mark.parametrize("scale", [0.2, 50])
def test_a_cut_or_lengthened_stream_is_reported(family, scale):
    levels = laplacian((12, 20), scale)
    data = written(levels, family)
    cut = [data[:length] for length in range(len(data))]
    for wrong in *cut, data + b"\0", data + b"\xff" * 9:
        with pytest.raises(DamagedError):
            read(wrong, levels.shape, family)


def test_a_stream_that_is_not_read_to_its_end_is_reported():
    data = written(laplacian((12, 20), 5), "scalar")
    with pytest.raises(DamagedError, match="contradicts itself"):
        read(data, (11, 20), "scalar")
