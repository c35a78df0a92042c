"""The promises on the paths that large inputs take: waves, streams, spools and many variables."""

import re
from dataclasses import replace

import numpy as np
import pytest
from encoder.cases import (
    EFFORTS,
    Case,
    Stream,
    cases,
    clip,
    compress,
    encoded,
    errors_of,
    joined,
    planes_in,
    round_trip,
    small_bricks,
    source_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorzip
from tensorzip.container.reader import Container
from tensorzip.core.dataset import Variable
from tensorzip.decoder import outputs
from tensorzip.decoder.archive import Archive
from tensorzip.parallel.workers import Workers
from tensorzip.storage import spool

pytestmark = pytest.mark.filterwarnings("error")

TARGETS = [
    {},
    {"psnr": 42},
    {"ratio": 6},
    {"max_error": 3},
    {"max_error": 4, "psnr": 45},
    {"lossless": True},
    {"ranks": 4},
    {"ranks": 4, "tile": 16, "max_error": 9},
    {"ranks": 4, "model": "cp", "init": "random"},
]
few = settings(max_examples=settings().max_examples // 4)
volumes = cases(
    shape=st.sampled_from([(300, 310), (50, 41, 47), (10, 21, 18, 25)]),
    dtype=st.sampled_from(["u1", "i2", "f4"]),
    content=st.sampled_from(["smooth", "saturated", "noise", "sparse"]),
    scale=st.sampled_from([0, 2]),
    holes=st.sampled_from(["", "", "nan", "fill"]),
)
ends = st.sampled_from([(0, 0), (0, 0.6), (0.4, 1)])


def with_blank_end(array, shares):
    """Earlier waves cannot count on later ones, nor the other way round."""
    array[slice(*(round(share * len(array)) for share in shares))] = array[np.isfinite(array)].min()
    return array


@few
@given(volumes, ends, st.sampled_from(EFFORTS), st.integers(32, 50))
def test_an_error_target_over_many_waves(case, end, effort, psnr):
    array, options = case.build()
    with small_bricks():
        _, errors = round_trip(with_blank_end(array, end), psnr=psnr, effort=effort, **options)
    assert errors.psnr >= psnr
    assert errors.psnr <= psnr + 0.1 or case.content == "sparse"


@few
@given(volumes, ends, st.sampled_from(EFFORTS), st.floats(0.05, 0.4))
def test_a_size_target_over_many_waves(case, end, effort, share):
    array, options = case.build()
    array = with_blank_end(array, end)
    with small_bricks():
        least, most = (
            len(compress(array, **each, **options)) for each in ({"psnr": 1}, {"lossless": True})
        )
        size = round(least + share * abs(most - least)) + 20
        data, errors = round_trip(array, size=size, effort=effort, **options)
    assert len(data) <= size
    assert len(data) >= 0.98 * size or not errors.largest


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_the_bytes_are_the_same_at_any_thread_count_and_on_repeats(target):
    array, options = Case((40, 41, 47), "u2", holes="fill").build()
    with small_bricks():
        files = {compress(array, threads=n, **target, **options) for n in (1, 1, 2, 5)}
    assert len(files) == 1
    data = files.pop()
    assert len({tensorzip.decompress(data, threads=n).tobytes() for n in (1, 3)}) == 1


@pytest.mark.parametrize("target", TARGETS, ids=str)
@pytest.mark.parametrize(
    ("frames", "colour", "subsampling", "bits"),
    [(40, "YUV", (2, 2), 8), (32, "RGB", (1, 1), 8), (5, "YUVA", (1, 2), 10), (17, "", (1, 1), 8)],
)
def test_a_video_of_unknown_length(frames, colour, subsampling, bits, target):
    variable, planes = clip((frames, 35, 45), colour, subsampling, bits)
    with small_bricks():
        data = encoded(Stream(variable, planes), **target)
        assert data == encoded(Stream(variable, planes), threads=3, **target)
    errors, stats = errors_of(joined(planes), joined(planes_in(data))), tensorzip.stats(data)
    psnr = replace(errors, peak=2**bits - 1).psnr
    assert stats["shape"] == [45, 35, frames]
    assert (stats["rmse"], stats["max_error"]) == pytest.approx((errors.rmse, errors.largest))
    assert errors.largest <= target.get("max_error", 0 if "lossless" in target else np.inf)
    assert psnr >= target.get("psnr", 0)
    if not target:
        assert 38 <= psnr <= 50
    elif "ratio" in target:
        assert 0.98 <= len(data) / (variable.nbytes / target["ratio"]) <= 1
    elif list(target) == ["psnr"]:
        assert psnr <= target["psnr"] + 0.1


@pytest.mark.parametrize("black", [np.s_[:16], np.s_[16:32], np.s_[-8:]], ids=str)
@pytest.mark.parametrize("target", [{"psnr": 42}, {"rel_error": 0.01}], ids=str)
def test_a_stream_with_black_frames_meets_its_target(black, target):
    variable, (plane,) = clip((56, 35, 45), "", (1, 1))
    plane[black] = 0
    with small_bricks():
        errors = errors_of(
            plane, tensorzip.decompress(encoded(Stream(variable, (plane,)), **target))
        )
    allowed = 255 * 10 ** (-42 / 20) if "psnr" in target else 0.01 * errors.rms
    assert allowed / 2 < errors.rmse <= allowed


@pytest.mark.parametrize("target", [{"psnr": 45}, {"ratio": 6}, {"ranks": 4}], ids=str)
@pytest.mark.parametrize("memory", [1000, spool.MEMORY_BYTES])
def test_a_source_that_only_reads_in_order_gives_the_same_bytes(target, memory, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", memory)
    pair = clip((20, 35, 45))
    assert encoded(Stream(*pair, length_known=True), **target) == encoded(source_of(pair), **target)


@pytest.mark.parametrize("memory", [1000, outputs.HELD_LAYER_BYTES])
def test_slabs_add_up_to_the_whole_decode(memory, monkeypatch):
    monkeypatch.setattr(outputs, "HELD_LAYER_BYTES", memory)
    monkeypatch.setattr(spool, "MEMORY_BYTES", memory)
    monkeypatch.setattr(outputs, "SPOOLED_SLAB_BYTES", 8000)
    with small_bricks():
        data = encoded(source_of(clip((20, 35, 45))), psnr=40)
    slabs = [slab.planes for slab in Archive(Container(data), Workers(2)).slabs(0)]
    for plane, parts in zip(planes_in(data), zip(*slabs, strict=True), strict=True):
        np.testing.assert_array_equal(np.concatenate(parts), plane)


def climate():
    arrays = {
        "wind": Case((12, 40, 50), "f4", holes="nan").build()[0],
        "latitude": Case((1, 40), "f8").build()[0],
        "pressure": Case((60, 70), "i2", seed=1).build()[0],
        "rain": Case((12, 40, 50), "f8", "saturated", scale=1).build()[0],
    }
    return arrays, source_of(
        *(
            (Variable(array.shape, array.dtype, name=name, exact=name == "latitude"), (array,))
            for name, array in arrays.items()
        )
    )


def test_each_variable_meets_the_target_in_its_own_range():
    arrays, source = climate()
    data = encoded(source, psnr=50)
    for (name, array), stats in zip(
        arrays.items(), tensorzip.stats(data)["variables"], strict=True
    ):
        psnr = errors_of(array, tensorzip.decompress(data, variable=name)).psnr
        assert psnr == np.inf if name == "latitude" else 50 <= psnr <= 50.1
        assert psnr == pytest.approx(stats["psnr"] or np.inf)
    with pytest.raises(tensorzip.ArgumentError, match="'wind', 'latitude'"):
        tensorzip.decompress(data)
    with pytest.raises(tensorzip.ArgumentError, match="needs one variable"):
        encoded(source, rmse=1)


def test_variables_share_a_size():
    source = climate()[1]
    with pytest.raises(tensorzip.TargetError) as refusal:
        encoded(source, size=9)
    least = int(re.search(r"--size (\d+)", str(refusal.value))[1])
    for size in (least, least + 2000, least + 30_000):
        assert 0.98 * size <= len(encoded(source, size=size)) <= size


@pytest.mark.parametrize("dtype", ["i2", "f4"])
@pytest.mark.parametrize("name", ["max_error", "rmse", "rel_error"])
def test_errors_are_in_the_units_that_users_see(name, dtype):
    array, _ = Case((20, 30, 40), dtype).build()
    scale = -40 / np.ptp(array).item()
    variable = Variable(array.shape, array.dtype, scale=scale, offset=273.15)
    target = 1e-3 if name == "rel_error" else 0.1
    data = encoded(source_of((variable, (array,))), **{name: target})
    errors = errors_of(
        *(a.astype(float) * scale + 273.15 for a in (array, tensorzip.decompress(data)))
    )
    found = {
        "max_error": errors.largest,
        "rmse": errors.rmse,
        "rel_error": errors.rmse / errors.rms,
    }
    assert 0.95 * target <= found[name] <= target
    assert tensorzip.stats(data)["rmse"] == pytest.approx(errors.rmse, rel=1e-5)
