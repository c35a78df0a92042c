"""With no target, an array's error follows its own noise."""

import numpy as np
import pytest
from encoder.cases import EFFORTS, cases, compress, field, round_trip, small_bricks
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorzip
from tensorzip.container.reader import Container

pytestmark = pytest.mark.filterwarnings("error")

few = settings(max_examples=settings().max_examples // 3)
ESTIMATE = 1.1
"""The noise is estimated from a sample, so the truth may be this much lower."""


def random(seed=0):
    return np.random.default_rng(seed)


def decoded(array, **options):
    return tensorzip.decompress(compress(array, **options), threads=1)


def rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values, dtype=float), axis))


def summary(data):
    return Container(data).summaries[0]


@few
@given(
    st.sampled_from([(3, 120, 130), (40, 44, 48), (2, 12, 40, 40), (6, 5, 4, 20, 20)]),
    st.integers(0, 4),
    st.sampled_from([1, 1.5, 10, 3000]),
    st.sampled_from(["f4", "f8", "i4"]),
    st.sampled_from(EFFORTS[:3]),
    st.sampled_from([0.25, 0.25, 0.1, 0.6]),
    st.integers(0, 99),
)
def test_noise_of_known_size_on_any_axis_sets_the_error(
    shape, axis, span, dtype, effort, share, seed
):
    rng, order = random(seed), np.roll(np.arange(len(shape)), axis)
    sigma = 40 * rng.permutation(np.geomspace(1, span, shape[0])).reshape(
        -1, *[1] * (len(shape) - 1)
    )
    signal = 3 * field(shape, seed, noise=0) + rng.uniform(-50, 500, sigma.shape)
    array = (sigma * (signal + rng.normal(size=shape))).astype(dtype)
    with small_bricks():
        back = decoded(np.ascontiguousarray(array.transpose(order)), noise=share, effort=effort)
    errors = (back.transpose(np.argsort(order)) - array.astype(float)).reshape(shape[0], -1)
    errors /= share * sigma.reshape(-1, 1)
    assert rms(errors, 1).max() <= ESTIMATE
    assert np.abs(errors).max() <= 4 * ESTIMATE
    # Nor is much given away, unless the samples are stored exactly.
    assert rms(errors) > 0.7 or not errors.any()


def test_noise_that_varies_along_two_axes_is_followed_on_both():
    sigma = np.multiply.outer(np.geomspace(1, 100, 20), [1, 0.02, 3])[..., None, None]
    array = (sigma * (50 + random().normal(size=(20, 3, 40, 40)))).astype("f4")
    assert rms((decoded(array) - array) / sigma, (2, 3)).max() <= 0.25 * 1.2


@settings(max_examples=2 * settings().max_examples)
@given(cases(), st.sampled_from(EFFORTS))
def test_any_array_keeps_its_zeros_and_the_error_that_its_file_states(case, effort):
    array, options = case.build()
    data, errors = round_trip(array, effort=effort, **options)
    np.testing.assert_array_equal(tensorzip.decompress(data) == 0, array == 0)
    if errors.largest:
        assert summary(data).channels[0].over_noise <= 0.25
        assert (
            len(data) <= 0.8 * len(compress(array, lossless=True, effort=effort, **options)) + 300
        )


@pytest.mark.parametrize("kind", ["hot pixel", "spikes"])
def test_outliers_change_nothing_for_the_rest(kind):
    if kind == "hot pixel":
        clean, outliers = random().poisson(200, (32, 64, 64)).astype("u2"), [60000]
    else:
        waves = 280 + 5 * np.sin(np.indices((32, 64, 64)).sum(axis=0) / 9)
        clean, outliers = waves.astype("f4"), [1e6, 1.01e6, 0.98e6]
    array, places = clean.copy(), random().choice(clean.size, len(outliers))
    array.flat[places] = outliers
    before, after = compress(clean), compress(array)
    errors = [
        tensorzip.decompress(d) - a.astype(float) for d, a in ((before, clean), (after, array))
    ]
    assert rms(errors[1]) == pytest.approx(rms(errors[0]), rel=0.1)
    assert len(after) <= 1.03 * len(before) + 200
    assert not errors[1].flat[places].any()


def test_a_bead_on_a_background_of_single_photons_is_exact():
    array = random().poisson(0.5, (32, 64, 64)).astype("u1")
    array[15:18, 30:33, 30:33] = 150
    np.testing.assert_array_equal(decoded(array), array)


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("dim", [20, 0.5])
def test_a_dim_channel_keeps_its_spread_beside_a_bright_one(axis, dim):
    channels = np.stack([random().poisson(mean, (6, 64, 64)) for mean in (60000, dim)]).astype("u2")
    data = compress(np.ascontiguousarray(np.moveaxis(channels, 0, axis)))
    back = np.moveaxis(tensorzip.decompress(data), axis, 0)
    np.testing.assert_allclose(back.std(axis=(1, 2, 3)), channels.std(axis=(1, 2, 3)), rtol=0.05)
    assert summary(data).channel_axis == axis
    assert summary(data).channels[1].noise == pytest.approx(60000**0.5, rel=0.06)


def test_humidity_keeps_its_size_on_every_level_and_pressure_keeps_rising():
    rng, levels = random(), np.linspace(0, 1, 137)
    weather = np.cumsum(rng.normal(0, 0.1, (32, 1)) + rng.normal(0, 0.02, (32, 137)), axis=0)
    humidity = (2e-6 * np.exp(9 * levels**2 + weather)).astype("f4")
    assert np.mean(np.abs(decoded(humidity) / humidity - 1) > 0.1) < 0.05
    heights = np.sin(levels * np.pi / 2.1) ** 3
    pressure = (1e5 * heights + np.outer(rng.normal(0, 2000, 32), heights**3)).astype("f4")
    assert (np.diff(decoded(pressure)) > 0).all()


def test_the_gradient_of_a_smooth_field_survives():
    y, x = np.meshgrid(np.linspace(-1.5, 1.5, 121), np.linspace(0, 6.28, 240), indexing="ij")
    height = np.stack(
        [5e4 * n + 4000 * np.cos(y) ** 2 + 300 * np.sin(4 * x + n) * np.cos(y) for n in (1, 2)]
    )
    slope, found = (np.diff(each.astype(float)) for each in (height, decoded(height.astype("f4"))))
    assert rms(found - slope) <= 0.25 * rms(slope)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("signs", ["one", "both"])
def test_zeros_stay_zero_and_nothing_else_becomes_zero(dtype, signs):
    values = 300 * random().normal(-1 if signs == "one" else 0, 1, (20, 40, 50))
    array = np.where((values > 0) | ((signs == "both") & (values < -200)), values, 0).astype(dtype)
    back = decoded(array)
    np.testing.assert_array_equal(back == 0, array == 0)
    assert (back != array).any() or dtype == "i2"


def test_no_sign_appears_in_a_channel_that_lacks_it():
    noise = random().normal(size=(3, 100, 100))
    array = np.stack([np.abs(noise[0]), 5 * noise[1], -9 * np.abs(noise[2])]).astype("f4")
    back = decoded(array)
    assert back[0].min() > 0 > back[2].max()


def test_a_channel_without_noise_is_exact_beside_a_noisy_one():
    array = np.stack(
        [random().normal(100, 5, (90, 90)), np.floor(9 * field((90, 90), noise=0))]
    ).astype("f4")
    back = decoded(array)
    assert (back[1] == array[1]).all() and (back[0] != array[0]).any()


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (2, 3, 2)])
def test_an_array_too_small_to_judge_is_exact(shape):
    array = random().normal(size=shape)
    np.testing.assert_array_equal(decoded(array), array)


def test_a_loss_that_saves_under_a_fifth_is_not_taken():
    array = random().poisson(3, (16, 64, 64)).astype("u1") + 10
    np.testing.assert_array_equal(decoded(array), array)
    assert summary(compress(array)).channels[0].noise == pytest.approx(3**0.5, rel=0.15)


@pytest.mark.parametrize("empty", [[2], [2, 3]])
def test_empty_levels_do_not_make_the_others_look_ordered(empty):
    array = random().normal(size=(6, 30, 30))
    array[empty] = np.nan
    errors = np.delete(decoded(array) - array, empty, axis=0)
    assert 0.15 < rms(errors, (1, 2)).min() <= rms(errors, (1, 2)).max() <= 0.25 * ESTIMATE


@pytest.mark.parametrize("empty", [[2], [2, 3]])
def test_levels_stay_in_order_beside_empty_ones(empty):
    steps = random().uniform(0.02, 0.05, (6, 30, 30)) * np.geomspace(1, 30, 6)[:, None, None]
    array = np.cumsum(steps, axis=0) + random(1).normal(size=(30, 30))
    array[empty] = np.nan
    assert not (np.diff(decoded(array), axis=0) <= 0).any()
