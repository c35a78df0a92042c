"""Video for viewing, relative bounds, the order of sizes, and the notes on explicit targets."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from encoder.cases import (
    EFFORTS,
    Stream,
    cases,
    clip,
    compress,
    encoded,
    field,
    planes_in,
    round_trip,
    small_bricks,
    source_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import tensorzip
from tensorzip.core.dataset import Variable

pytestmark = pytest.mark.filterwarnings("error")


def random(seed=0):
    return np.random.default_rng(seed)


def worst_patch(original, decoded):
    squares = np.square(decoded - original.astype(float))
    return np.sqrt(ndimage.uniform_filter(squares, (1, 8, 8), mode="constant").max())


def moving_dot(frames=40):
    array = np.full((frames, 90, 160), 128, "u1")
    for frame in range(frames):
        array[frame, 40:46, 3 * frame : 3 * frame + 6] = 200
    return array


def notes_of(array, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tensorzip.compress(array, **options)
    return [str(each.message) for each in caught]


@settings(max_examples=12)
@given(
    st.sampled_from(
        [("YUV", (2, 2), 8), ("RGB", (1, 1), 8), ("", (1, 1), 8), ("YUVA", (1, 2), 10)]
    ),
    st.sampled_from([1, 1, 0.3]),
    st.sampled_from(EFFORTS),
    st.integers(0, 99),
)
def test_no_patch_of_a_video_for_viewing_is_far_off(layout, brightness, effort, seed):
    variable, planes = clip((36, 43, 54), *layout)
    rng, top = random(seed), 2**variable.bits - 1
    specks = (
        np.where(rng.random(p.shape) < 0.003, rng.integers(top, size=p.shape), p) for p in planes
    )
    planes = tuple((brightness * each).astype(variable.dtype) for each in specks)
    with small_bricks():
        decoded = planes_in(encoded(Stream(variable, planes), effort=effort))
    assert 0 < max(map(worst_patch, planes, decoded)) <= 8 / 255 * top * brightness


@pytest.mark.parametrize("for_viewing", [True, False])
def test_a_dot_that_crosses_a_plain_clip_is_there(for_viewing):
    array = moving_dot()
    variable = replace(clip(array.shape, "", (1, 1))[0], for_viewing=for_viewing)
    decoded = tensorzip.decompress(encoded(source_of((variable, (array,)))))
    np.testing.assert_array_equal(decoded > 164, array > 164)


def test_a_video_that_is_a_measurement_follows_its_noise():
    array = np.rint(
        200 * field((40, 50, 60), noise=0) + random().normal(25, 4, (40, 50, 60))
    ).astype("u1")
    variable = replace(clip(array.shape, "", (1, 1))[0], for_viewing=False)
    with small_bricks():
        errors = tensorzip.decompress(encoded(Stream(variable, (array,)))) - array.astype(float)
    assert 0.7 < errors.std() <= 1.1 and np.abs(errors).max() <= 4


@settings(max_examples=2 * settings().max_examples)
@given(cases(), st.sampled_from(EFFORTS), st.sampled_from([1e-9, 1e-5, 1e-3, 0.02, 0.4, 3]))
def test_a_relative_bound_holds_for_every_sample(case, effort, bound):
    array, options = case.build()
    data, _ = round_trip(array, max_rel_error=bound, effort=effort, **options)
    valid = np.isfinite(array)
    original, decoded = (
        a[valid].astype(np.longdouble) for a in (array, tensorzip.decompress(data))
    )
    assert (np.abs(decoded - original) <= bound * np.abs(original)).all()
    np.testing.assert_array_equal(np.sign(decoded), np.sign(original))


def test_a_relative_bound_compresses_values_of_many_sizes():
    array = np.exp(40 * field((20, 40, 50), noise=0) - 30).astype("f4")
    data = compress(array, max_rel_error=0.01)
    assert len(data) < array.nbytes / 20
    np.testing.assert_allclose(tensorzip.open(data)[3:9, 5, 7:], array[3:9, 5, 7:], rtol=0.01)


def test_a_relative_bound_is_on_the_values_that_users_see():
    array = np.rint(60000 * field((20, 30, 40)) - 30000).astype("i2")
    variable = Variable(array.shape, array.dtype, scale=0.01, offset=250.0)
    decoded = tensorzip.decompress(encoded(source_of((variable, (array,))), max_rel_error=0.01))
    seen, found = array * 0.01 + 250, decoded * 0.01 + 250
    assert 0.004 < np.max(np.abs(found - seen) / np.maximum(np.abs(seen), 1e-9)) <= 0.01 + 1e-9


@pytest.mark.parametrize("effort", EFFORTS[:3])
def test_size_rises_with_quality_and_never_passes_the_lossless_size(effort):
    radius = np.linalg.norm(np.indices((64, 64, 64)) - 32, axis=0)
    ball = np.where(
        radius < 9, random().integers(0, 255, radius.shape), 255 * (radius < 26)
    ).astype("u1")
    # A name makes sure that this is not taken for labels.
    source = source_of((Variable(ball.shape, ball.dtype, name="ball"), (ball,)))
    sizes = [
        len(encoded(source, psnr={"ball": psnr}, effort=effort)) for psnr in (20, 28, 33, 38, 50)
    ]
    assert sizes == sorted(sizes)
    assert sizes[-1] <= len(encoded(source, max_error={"ball": 0}, effort=effort)) + 16


def test_one_note_says_where_an_explicit_target_passes_the_noise():
    array = np.stack([random().poisson(mean, (96, 96)) for mean in (60000, 20, 50000)], -1).astype(
        "u2"
    )
    array[..., 1] += (400 * random().random((12, 12))).astype("u2").repeat(8, 0).repeat(8, 1)
    (note,) = notes_of(array, psnr=50)
    assert "times the noise at index 1 of axis2" in note
    assert not notes_of(array, psnr=85) and not notes_of(array)


def test_one_note_names_the_frames_whose_content_the_ranks_lose():
    array = np.rint(250 * field((1, 90, 160), noise=0)).astype("u1").repeat(40, axis=0)
    assert not notes_of(array, ranks=(3, 9, 9))
    array[20:23] = 100 * (random().random((3, 90, 160)) < 0.5)
    (note,) = notes_of(array, ranks=(3, 9, 9))
    assert "slices 20 to 22" in note
    assert "lose much of the content" in notes_of(moving_dot(), ranks=2)[0]
