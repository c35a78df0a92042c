"""Kinds of input that have broken other compressors."""

import json
import tracemalloc

import numpy as np
import pytest
from encoder.cases import (
    DTYPES,
    LAYOUTS,
    Case,
    compress,
    errors_of,
    field,
    laid_out,
    round_trip,
)

import tensorzip
from tensorzip import TensorzipWarning

pytestmark = pytest.mark.filterwarnings("error")

TARGETS = [
    {},
    {"psnr": 45},
    {"rmse": 1},
    {"rel_error": 0.01},
    {"size": 9000},
    {"max_error": 2},
    {"lossless": True},
    {"ranks": 4},
    {"ranks": 4, "model": "cp"},
    {"ranks": 4, "max_error": 2},
]
every_target = pytest.mark.parametrize("target", TARGETS, ids=str)
SHAPE = (20, 30, 40)


def assert_met(target, data, errors):
    assert errors.psnr >= target.get("psnr", 0)
    assert errors.rmse <= target.get("rmse", np.inf)
    assert errors.rmse <= target.get("rel_error", np.inf) * (errors.rms or 1)
    assert errors.largest <= target.get("max_error", 0 if "lossless" in target else np.inf)
    assert len(data) <= target.get("size", np.inf)


@every_target
@pytest.mark.parametrize("value", [0, 7])
def test_a_constant_is_exact_and_tiny(value, target):
    for dtype in ("u1", "i4", "f2", "f8", "?"):
        array = np.full((10, 10, 10), value, dtype)
        data = compress(array, **target)
        assert tensorzip.decompress(data).tobytes() == array.tobytes()
        assert len(data) < 350
        stats = json.loads(json.dumps(tensorzip.stats(data), allow_nan=False))
        assert (stats["psnr"], stats["mse"], stats["max_error"]) == (None, 0, 0)


@every_target
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (1, 64, 64), (6, 20, 20, 20), (64, 64), (2, 1, 9, 1, 9)]
)
def test_odd_shapes(shape, target):
    assert_met(target, *round_trip(Case(shape, "u2").build()[0], **target))


@pytest.mark.parametrize(
    ("shape", "asked", "used"),
    [((10, 48, 64), (15, 40, 40), [10, 40, 40]), ((60, 20, 20), (50, 2, 2), [4, 2, 2])],
)
def test_a_rank_that_cannot_be_used_is_lowered_with_a_note(shape, asked, used):
    with pytest.warns(TensorzipWarning) as notes:
        data = tensorzip.compress(field(shape), ranks=asked)
    assert f"axis0 is lowered from {asked[0]} to {used[0]}" in str(notes[0].message)
    assert tensorzip.stats(data)["ranks"] == used


def peak_memory(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_large_ranks_take_memory_near_the_input():
    array = np.random.default_rng(0).random((1000, 1000, 5))
    _, peak = peak_memory(lambda: compress(array, ranks=(400, 300, 5), max_iter=1))
    assert peak < 4 * array.nbytes


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_psnr_is_relative_to_the_range(dtype):
    array = (field(SHAPE) - 101).astype(dtype)
    data = compress(array, psnr=50)
    psnr = -10 * np.log10(np.mean((array.astype(float) - tensorzip.decompress(data)) ** 2))
    assert 50 <= psnr <= 50.1
    assert tensorzip.stats(data)["psnr"] == pytest.approx(psnr)


@pytest.mark.parametrize("psnr", [120, 250, 300, 1000])
@pytest.mark.parametrize("content", ["noise", "smooth"])
def test_targets_finer_than_single_precision(content, psnr):
    assert round_trip(Case(SHAPE, "f8", content).build()[0], psnr=psnr)[1].psnr >= psnr


@pytest.mark.parametrize("bound", [0.1, 0.01, 0.002, 0.0005])
def test_a_bound_holds_after_the_cast(bound):
    array = (1e4 + 20 * field(SHAPE)).astype(np.float32)
    assert round_trip(array, max_error=bound)[1].largest <= bound


@pytest.mark.parametrize("scale", [2.0**-664, 2.0**664])
@pytest.mark.parametrize(
    "target",
    [{}, {"psnr": 60}, {"rel_error": 0.01}, {"ratio": 20}, {"max_error": 0.01}, {"ranks": 6}],
    ids=str,
)
def test_scale_changes_neither_quality_nor_size(scale, target):
    array = field(SHAPE)
    data, errors = round_trip(array, **target)
    target = {
        name: value * scale if name == "max_error" else value for name, value in target.items()
    }
    scaled, scaled_errors = round_trip(array * scale, **target)
    assert scaled_errors.psnr == pytest.approx(errors.psnr, abs=0.1)
    # A power of two rounds the default's scales alike, so its exceptions stay where they are.
    assert len(scaled) == pytest.approx(len(data), rel=0.03)


@every_target
def test_values_at_the_ends_of_a_dtype(target):
    for dtype in DTYPES:
        info = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
        array = np.array([info.min, 0, 1, info.max], dtype)[
            Case(SHAPE, "u1", "few").build()[0] // 64
        ]
        assert_met(target, *round_trip(array, **target))


@pytest.mark.parametrize("dtype", DTYPES)
def test_noise_is_no_larger_than_its_samples(dtype):
    array, _ = Case(SHAPE, dtype, "noise", scale=1).build()
    data, errors = round_trip(array, max_error=1e-6)
    assert errors.largest <= 1e-6
    assert len(data) <= array.nbytes + 200


@every_target
def test_every_kind_of_hole_together(target):
    array = (100 * field(SHAPE)).astype(np.float32)
    array[2:9, 3:12], array[11, 5], array[12, 6], array[:, 20:, 30:] = np.nan, np.inf, -np.inf, -999
    data, errors = round_trip(array, fill_value=-999, **target)
    assert_met(target, data, errors)
    assert errors.range <= 100
    assert errors.psnr > 25


@every_target
@pytest.mark.parametrize("value", [np.nan, np.inf, -999])
def test_nothing_but_holes(value, target):
    array = np.full(SHAPE, value, np.float32)
    data, _ = round_trip(array, fill_value=-999, **target)
    assert json.dumps(tensorzip.stats(data), allow_nan=False)
    assert len(data) < 350


@pytest.mark.parametrize(
    "target", [{}, {"psnr": 45}, {"max_error": 2}, {"ratio": 30}, {"ranks": 6}], ids=str
)
@pytest.mark.parametrize(
    ("dtype", "sentinels"),
    [
        ("f4", [-1e34]),
        ("f8", [9.96921e36, -1e34]),
        ("f4", [-9999]),
        ("i2", [-32768]),
        ("i4", [-(2**31) + 1]),
    ],
)
def test_an_undeclared_sentinel_is_a_fill_value_with_a_note(dtype, sentinels, target):
    array = (200 * field(SHAPE)).astype(dtype)
    for index, value in enumerate(sentinels):
        array[index::3, :9, 10:25] = value
    with pytest.warns(TensorzipWarning, match="kept exactly as a fill value"):
        data = tensorzip.compress(array, **target)
    errors = errors_of(array, tensorzip.decompress(data), sentinels)
    assert_met(target, data, errors)
    assert errors.psnr > 30


@pytest.mark.parametrize("fill", [-9223372036854775806, np.iinfo(np.int64).max])
def test_a_fill_value_that_no_float_holds_leaves_the_rest_sound(fill):
    array, _ = Case((80, 80, 80), "i8").build()
    array[:5, :5] = fill
    decoded = tensorzip.decompress(compress(array, psnr=50, fill_value=fill))
    assert errors_of(array, decoded, [fill]).psnr >= 50


@every_target
@pytest.mark.parametrize("dtype", ["i2", "f2"])
def test_no_sample_decodes_to_a_fill_value_inside_the_range(dtype, target):
    array = np.rint(20 * field(SHAPE, noise=0.05)).astype(dtype) + np.array(1024, dtype)
    data, errors = round_trip(array, fill_value=[1033, 1034], **target)
    assert_met(target, data, errors)


def test_the_payloads_of_holes_cost_little():
    array, _ = Case(SHAPE, holes="nan").build()
    holes = np.count_nonzero(~np.isfinite(array))
    plain = np.where(np.isfinite(array), array, np.nan)
    assert len(compress(array, psnr=40)) < len(compress(plain, psnr=40)) + holes


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4"])
def test_a_few_scattered_values_cost_a_few_bits(dtype):
    array = np.random.default_rng(0).choice([-128, 0, 1, 127], SHAPE).astype(dtype)
    assert 8 * len(compress(array, lossless=True)) < 3 * array.size


@every_target
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_nothing_leaves_the_range(dtype, target):
    array = np.clip(1500 * field(SHAPE) - 750, 0, 255).astype(dtype)
    decoded = tensorzip.decompress(compress(array, **target))
    assert 0 <= decoded.min() <= decoded.max() <= 255
    assert decoded[array == 0].mean() < 30
    assert decoded[array == 255].mean() > 200


@pytest.mark.parametrize(
    "target", [{"psnr": 50}, {"max_error": 20}, {"lossless": True}, {"ranks": 6}], ids=str
)
def test_layout_changes_neither_values_nor_size(target):
    array = np.load("samples/pines.npy")[:30, :40, :50].copy()
    data, errors = round_trip(array, **target)
    for layout in LAYOUTS[1:]:
        other, other_errors = round_trip(laid_out(array, layout), **target)
        assert other == data or layout == "F"
        assert other_errors.psnr == pytest.approx(errors.psnr, abs=0.1)
        assert len(other) == pytest.approx(len(data), rel=0.08)


def test_more_samples_than_32_bits_count():
    frames = np.zeros(2100, np.uint8)
    frames[-3:] = 10, 200, 90
    array = np.broadcast_to(frames[:, None, None], (2100, 1024, 1024))
    data, peak = peak_memory(lambda: compress(array, psnr=90, effort="fast"))
    assert array.size > 2**31
    assert peak < 300e6
    assert tensorzip.stats(data)["raw_bytes"] == array.size
    assert (tensorzip.stats(data)["psnr"] or np.inf) >= 90
    corner = tensorzip.open(data)[-4:, -1, -1]
    np.testing.assert_allclose(corner.astype(int), [0, 10, 200, 90], atol=2)
