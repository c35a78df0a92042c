"""Files that are encoded with `ranks`."""

import threading

import numpy as np
import pytest
from encoder.cases import (
    Case,
    cases,
    clip,
    compress,
    encoded,
    errors_of,
    field,
    joined,
    planes_in,
    round_trip,
    source_of,
)
from hypothesis import given
from hypothesis import strategies as st

import tensorzip
from tensorzip.codec.model import record
from tensorzip.encoder import model_coding, model_fitting

pytestmark = pytest.mark.filterwarnings("error")

MODELS = [{}, {"model": "hosvd"}, {"model": "cp"}, {"blocks": 2}, {"model": "cp", "blocks": 2}]
QUANTIZERS = ["auto", "fixed", "log"]
FINEST = {"quantizer": "fixed", "core_bits": 28, "factor_bits": 28}


def assert_costs_little(psnr, unquantised, itemsize):
    assert psnr >= min(unquantised - 0.05, 60 if itemsize == 1 else 100)


@given(
    cases(dtype=st.sampled_from(["u1", "i2", "u4", "f2", "f4", "f8"])),
    st.integers(2, 6),
    st.sampled_from([*MODELS, {"tile": 16}]),
    st.sampled_from(QUANTIZERS),
)
def test_quantisation_costs_a_twentieth_of_a_decibel(case, rank, model, quantizer):
    array, options = case.build()
    if sorted(array.shape)[-2] == 1:
        model = {}
    finest, ours = (
        round_trip(array, ranks=rank, **model, **each, **options)[1]
        for each in (FINEST, {"quantizer": quantizer})
    )
    assert_costs_little(ours.psnr, finest.psnr, array.itemsize)


@pytest.mark.parametrize(
    ("model", "fit"),
    [("tucker", tensorzip.hooi), ("hosvd", tensorzip.hosvd), ("cp", tensorzip.cp_als)],
)
def test_a_file_is_as_good_as_the_toolbox_model(model, fit):
    array = np.load("samples/pines.npy")[:40, :40]
    values = np.clip(np.rint(fit(array, 6).reconstruct()), array.min(), array.max())
    unquantised = errors_of(array, values.astype(array.dtype))
    assert_costs_little(round_trip(array, ranks=6, model=model)[1].psnr, unquantised.psnr, 2)


@pytest.mark.parametrize("quantizer", QUANTIZERS)
@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize(("colour", "subsampling"), [("YUV", (2, 2)), ("RGBA", (1, 1))])
def test_quantisation_costs_as_little_in_colour(colour, subsampling, model, quantizer):
    variable, planes = clip((9, 21, 27), colour, subsampling)
    finest, ours = (
        errors_of(
            joined(planes),
            joined(planes_in(encoded(source_of((variable, planes)), ranks=6, **model, **each))),
        )
        for each in (FINEST, {"quantizer": quantizer})
    )
    assert_costs_little(ours.psnr, finest.psnr, 1)


@given(
    cases(
        shape=st.sampled_from([(60, 50), (20, 24, 28), (9, 10, 11, 12)]),
        dtype=st.sampled_from(["u1", "i2", "f4"]),
        content=st.sampled_from(["smooth", "saturated", "noise"]),
        scale=st.just(0),
        holes=st.sampled_from(["", "nan"]),
    ),
    st.sampled_from(["tucker", "cp"]),
    st.sampled_from(QUANTIZERS),
)
def test_each_further_block_lowers_the_error(case, model, quantizer):
    array, _ = case.build()
    data, whole = round_trip(array, ranks=8, blocks=4, model=model, quantizer=quantizer)
    rmse = [errors_of(array, tensorzip.decompress(data, blocks=k)).rmse for k in (1, 2, 3, 4)]
    assert rmse[0] > rmse[1] > rmse[2] > rmse[3] == whole.rmse


@pytest.mark.parametrize("dtype", ["i4", "u4"])
def test_a_model_does_not_wrap_around_at_the_ends_of_wide_integers(dtype):
    array, _ = Case((40, 50), dtype, "saturated", scale=1).build()
    assert round_trip(array, ranks=3)[1].psnr > 15


@pytest.mark.parametrize("offset", [1e2, 1e4, 1e9])
def test_a_nearly_exact_model_keeps_its_decibels_far_from_zero(offset):
    assert round_trip(field((20, 24, 28)) + offset, ranks=100)[1].psnr >= 100


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_a_model_that_no_quantiser_resolves_gives_a_note_and_a_sound_file(quantizer):
    array = field((60, 64, 70), noise=0) + 1e9
    with pytest.warns(tensorzip.TensorzipWarning) as notes:
        data = tensorzip.compress(array, ranks=6, quantizer=quantizer)
    assert any("subtract their mean" in str(note.message) for note in notes)
    rmse = errors_of(array, tensorzip.decompress(data)).rmse
    assert tensorzip.stats(data)["rmse"] == pytest.approx(rmse)


# Each slab's holes are filled from that slab alone.
@pytest.mark.parametrize(("holes", "loss"), [("", 0.02), ("nan", 1.5)])
def test_a_model_can_be_fitted_in_slabs(holes, loss, monkeypatch):
    array, _ = Case((40, 20, 24), holes=holes).build()
    held = round_trip(array, ranks=5)[1]
    monkeypatch.setattr(model_fitting, "HELD_SAMPLES", 5000)
    monkeypatch.setattr(model_fitting, "SLAB_SAMPLES", 5000)
    monkeypatch.setattr("tensorzip.storage.spool.MEMORY_BYTES", 1000)
    assert round_trip(array, ranks=5)[1].psnr > held.psnr - loss


@pytest.mark.parametrize("options", [{}, {"tile": (40, 12, 20)}, {"max_error": 2}], ids=str)
@pytest.mark.parametrize(("dtype", "holes"), [("f4", ""), ("f4", "nan"), ("u1", "")])
def test_a_model_of_many_bricks_is_measured_in_fewer_tasks(dtype, holes, options, monkeypatch):
    array, _ = Case((40, 20, 24), dtype, holes=holes).build()
    monkeypatch.setattr("tensorzip.encoder.partitioning.BRICK_SAMPLES", 200)
    monkeypatch.setattr(model_fitting, "HELD_SAMPLES", 5000)
    monkeypatch.setattr(model_fitting, "SLAB_SAMPLES", 1000)
    monkeypatch.setattr(model_fitting, "MANY_TASKS", 4)
    measure, spans = model_coding._measure, []

    def watched(*given):
        spans.append(given[-1].load()[0].size)
        return measure(*given)

    monkeypatch.setattr(model_coding, "_measure", watched)
    data, errors = round_trip(array, ranks=5, threads=1, **options)
    assert 500 < max(spans) <= 1000
    assert tensorzip.stats(data)["rmse"] == pytest.approx(errors.rmse, rel=1e-4)
    assert compress(array, ranks=5, threads=3, **options) == data


@pytest.mark.parametrize("factor", [0, 0.01, 100])
def test_a_wrong_forecast_of_the_error_costs_neither_quality_nor_size(factor, monkeypatch):
    array, forecast = np.load("samples/pines.npy")[:40, :40], model_coding.fit_error
    size = len(tensorzip.compress(array, ranks=6))
    monkeypatch.setattr(model_coding, "fit_error", lambda *given: factor * forecast(*given))
    finest, ours = (round_trip(array, ranks=6, **each)[1] for each in (FINEST, {}))
    assert_costs_little(ours.psnr, finest.psnr, 2)
    assert len(tensorzip.compress(array, ranks=6)) < 1.03 * size


def test_each_tile_is_parsed_once_and_by_a_worker(monkeypatch):
    monkeypatch.setattr("tensorzip.encoder.partitioning.MODEL_LAYER_BYTES", 1)
    data = compress(Case((16, 24, 24)).build()[0], ranks=3, tile=8)
    parse, threads = record.parse_model, []
    monkeypatch.setattr(
        record, "parse_model", lambda *given: threads.append(threading.get_ident()) or parse(*given)
    )
    tensorzip.decompress(data, threads=2)
    assert len(threads) == 2 * 3 * 3 and threading.get_ident() not in threads


def test_given_widths_stand():
    array, _ = Case((20, 24, 28)).build()
    data = compress(array, ranks=4, quantizer="fixed", core_bits=5, factor_bits=4)
    model = tensorzip.read_model(data)
    assert len(np.unique(model.core)) <= 31
    assert all(len(np.unique(factor)) <= 15 for factor in model.factors)
