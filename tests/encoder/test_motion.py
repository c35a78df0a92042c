"""Moving clips are lifted, and keep every promise that other arrays do."""

import math
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from container.parts import Parts
from encoder.cases import (
    EFFORTS,
    Stream,
    compress,
    encoded,
    errors_of,
    field,
    joined,
    planes_in,
    round_trip,
    small_bricks,
    source_of,
)
from encoder.clips import codings, lifted_at_random, moving_clip, panning

import tensorzip
from tensorzip.codec.brick import tiles
from tensorzip.container import records
from tensorzip.container.reader import Container
from tensorzip.encoder import motion_probe, partitioning

SHAPE = (11, 67, 83)


def is_lifted(data):
    return any(coding.levels for coding in codings(data))


def has_large_bricks(data):
    return Container(data).header.partitions[0].may_move


def with_cut(clip):
    variable, planes = clip
    return variable, tuple(np.concatenate([each[:6], each[6:, ::-1, ::-1]]) for each in planes)


CLIPS = {
    "yuv420": lambda: moving_clip(SHAPE),
    "alpha": lambda: moving_clip(SHAPE, "YUVA", (2, 4), bits=10),
    "rgb": lambda: moving_clip(SHAPE, "RGB"),
    "deep": lambda: moving_clip(SHAPE, "YA", bits=16),
    "cut": lambda: with_cut(moving_clip(SHAPE)),
}


@pytest.mark.parametrize("effort", EFFORTS[1:])
def test_a_panning_texture_is_much_smaller_with_motion(effort):
    frames = np.rint(255 * panning((16, 64, 96))).astype("u1")
    data = compress(frames, psnr=38, effort=effort)
    with mock.patch.object(motion_probe, "may_move", return_value=False):
        plain = compress(frames, psnr=38, effort=effort)
    assert is_lifted(data) and not has_large_bricks(plain)
    assert len(data) < 0.6 * len(plain)


def test_a_volume_gets_no_large_bricks():
    texture = panning((1, 48 * 64, 64))[0].reshape(48, 64, 64)
    for volume in field((48, 64, 64)), texture, np.cumsum(texture - texture.mean(), axis=0):
        assert not has_large_bricks(compress(volume.astype("f4"), psnr=40))


def test_a_smooth_still_scene_with_noise_gets_no_large_bricks():
    y, x = np.ogrid[:120, :120]
    noise = np.random.default_rng(0).normal(0, 0.03, (40, 120, 120))
    assert not has_large_bricks(compress(np.float32(np.sin(y / 12) * np.cos(x / 15) + noise)))


def test_only_the_fast_effort_leaves_the_motion_of_floats_alone():
    frames = panning((16, 64, 96)).astype("f4")
    assert has_large_bricks(compress(frames, psnr=38))
    assert not has_large_bricks(compress(frames, psnr=38, effort="fast"))


@pytest.mark.parametrize("target", ["psnr", "rmse", "max_error", "size", "default"])
@pytest.mark.parametrize("name", CLIPS)
def test_a_moving_clip_keeps_its_targets_promise(name, target):
    variable, planes = clip = CLIPS[name]()
    peak = 2**variable.bits - 1
    value = {"psnr": 37, "rmse": peak / 80, "max_error": peak // 20, "size": 6000}.get(target)
    data = encoded(source_of(clip), **({target: value} if value else {}))
    errors = joined(planes_in(data)).astype(float) - joined(planes)
    rmse, largest, stats = (
        math.sqrt(np.mean(errors**2)),
        np.abs(errors).max(),
        tensorzip.stats(data),
    )
    assert is_lifted(data)
    np.testing.assert_allclose([stats["rmse"], stats["max_error"]], [rmse, largest], rtol=1e-5)
    if target == "psnr":
        assert value <= 20 * math.log10(peak / rmse) < value + 1
    elif value:
        assert {"rmse": rmse, "max_error": largest, "size": len(data)}[target] <= value


@pytest.mark.parametrize(
    "target",
    [
        {"psnr": 40},
        {"rel_error": 0.01},
        {"max_error": 0.03},
        {"psnr": 30, "max_error": 0.05},
        {"max_rel_error": 0.03},
        {"ratio": 40},
        {"noise": 1},
    ],
    ids=str,
)
def test_moving_floats_with_holes_keep_their_targets_promise(target):
    frames = (panning(SHAPE) + 0.5).astype("f4")
    frames += np.random.default_rng(0).normal(0, 0.005, SHAPE)
    frames[2:5, 10:20, 30:37], frames[7, 3, 3] = np.nan, np.inf
    with mock.patch.object(motion_probe, "may_move", return_value=True):
        data, errors = round_trip(frames, **target)
    assert is_lifted(data)
    assert errors.psnr >= target.get("psnr", 0)
    assert errors.largest <= target.get("max_error", np.inf)
    assert errors.rmse <= target.get("rel_error", 1) * errors.rms
    assert len(data) * target.get("ratio", 1) <= frames.nbytes
    if "noise" in target:
        assert errors.rmse <= tensorzip.stats(data)["noise"]
    valid = np.isfinite(frames)
    shares = np.abs(tensorzip.decompress(data)[valid].astype("f8") / frames[valid] - 1)
    assert shares.max() <= target.get("max_rel_error", np.inf)


@pytest.fixture(scope="module", params=[(5, 3), (5, 0), (6, 0)], ids=str)
def layered(request):
    """Three layers of two bricks with several cells, by this method and with this many levels."""
    method, levels = request.param
    with small_bricks(), lifted_at_random(levels), pytest.MonkeyPatch.context() as patch:
        patch.setattr(partitioning, "MOVING_SAMPLES", 40_000)
        patch.setattr("tensorzip.core.limits.MOVING_BRICK_SAMPLES", 40_000)
        if method == 6:
            patch.setattr(tiles, "write", lambda plan, log_step: plan.samples.exact)
        data = encoded(source_of(moving_clip((40, 37, 70))), effort="fast")
    assert [coding[:2] for coding in codings(data)] == [request.param] * 6
    return data


def assert_same_samples(found, expected, data):
    """A part of a plain tile is summed in another order than the whole, and may round otherwise."""
    errors = np.abs(found.astype(int) - expected)
    assert found.shape == expected.shape and errors.mean() < 0.001
    assert errors.max() <= (codings(data)[0][:2] == (5, 0))


def test_regions_and_frames_are_slices_of_the_whole(layered):
    whole, rng = tensorzip.decompress(layered, threads=1), np.random.default_rng(0)
    for _ in range(8):
        # Even starts keep chroma samples where they were.
        starts = rng.integers(0, whole.shape[:3]) // (1, 2, 2) * (1, 2, 2)
        box = tuple(map(slice, starts.tolist(), rng.integers(starts, whole.shape[:3]) + 1))
        found = tensorzip.decompress(layered, region=box[::-1], threads=2)
        assert_same_samples(found, whole[box], layered)
        found = tensorzip.decompress(layered, frames=box[0], threads=1)
        assert_same_samples(found, whole[box[0]], layered)


def test_frames_need_only_their_layers(layered):
    parts, expected = Parts.of(layered), tensorzip.decompress(layered)[17:30]
    body = [
        (records.BRICK, 0, each[2] if n in (2, 3) else b"") for n, each in enumerate(parts.body)
    ]
    gutted = replace(parts, body=tuple(body)).pack()
    assert_same_samples(tensorzip.decompress(gutted, frames=slice(17, 30)), expected, layered)
    with pytest.raises(tensorzip.DamagedError):
        tensorzip.decompress(gutted, frames=slice(15, 30))


def test_a_stream_that_starts_to_move_is_lifted_from_then_on():
    variable, (frames,) = moving_clip((32, 64, 64), "")
    frames[:16] = frames[16]
    with small_bricks():
        data = encoded(Stream(variable, (frames,)), psnr=38)
    first, second = codings(data)
    assert has_large_bricks(data) and first.method == 5 and second.levels
    assert errors_of(frames, planes_in(data)[0]).psnr >= 38


@pytest.mark.parametrize("options", [{}, {"psnr": 38}, {"max_error": 9, "effort": "fast"}], ids=str)
def test_bytes_and_samples_do_not_depend_on_the_threads(options):
    """There are two runs of fields, and several streams."""
    source = source_of(moving_clip((20, 41, 50)))
    with small_bricks():
        data = encoded(source, 1, **options)
        assert is_lifted(data) and encoded(source, 3, **options) == data
    np.testing.assert_array_equal(*(tensorzip.decompress(data, threads=n) for n in (1, 3)))


@pytest.mark.parametrize("options", [{}, {"psnr": 70}, {"max_error": 1}], ids=str)
@pytest.mark.parametrize("content", ["noise", "two values", "constant"])
def test_a_lossy_video_is_no_larger_than_its_lossless_form(content, options):
    variable, planes = moving_clip((12, 40, 52))
    rng = np.random.default_rng(0)
    make = {
        "noise": lambda plane: rng.integers(0, 256, plane.shape, "u1"),
        "two values": lambda plane: np.uint8(200) * (plane[[0] * 12] > 128),
        "constant": np.ones_like,
    }[content]
    source = source_of((variable, tuple(map(make, planes))))
    with small_bricks():
        lossy, exact = encoded(source, **options), encoded(source, lossless=True)
    assert has_large_bricks(lossy) and len(lossy) <= len(exact), (len(lossy), len(exact))
