"""What every target promises, on arrays of every shape, dtype, scale and layout."""

import math
import re

import numpy as np
import pytest
from encoder.cases import EFFORTS, Case, bits_of, cases, compress, errors_of, round_trip
from hypothesis import given
from hypothesis import strategies as st

import tensorzip

pytestmark = pytest.mark.filterwarnings("error")

efforts = st.sampled_from(EFFORTS)
shares = st.sampled_from([1e-2, 1e-3, 0.3, 0.05, 1e-5, 1e-7, 1e-12, 20])
ordinary = cases(
    shape=st.sampled_from([(150, 170), (30, 33, 40), (9, 14, 17, 20), (5, 6, 9, 10, 12)]),
    dtype=st.sampled_from(["u1", "i2", "u4", "f4", "f8"]),
    content=st.sampled_from(["smooth", "saturated"]),
    scale=st.sampled_from([0, 2]),
    holes=st.sampled_from(["", "fill"]),
)


def described(array, options):
    """Its range and size, without its declared holes."""
    fills = tuple(options.values())
    return errors_of(array, array.astype(array.dtype.newbyteorder("=")), fills)


@given(cases(), efforts, shares, st.sampled_from(["psnr", "rmse", "rel_error"]))
def test_an_error_target_is_met(case, effort, share, target):
    array, options = case.build()
    value = {
        "psnr": abs(20 * math.log10(share)),
        "rmse": share * described(array, options).range,
        "rel_error": share,
    }
    given = {target: value[target]}
    _, errors = round_trip(array, effort=effort, **given, **options)
    allowed = {
        "psnr": errors.peak * 10 ** (-value["psnr"] / 20),
        "rmse": value["rmse"],
        "rel_error": share * errors.rms,
    }
    assert errors.rmse <= allowed[target]


@given(ordinary, efforts, st.integers(38, 52))
def test_an_error_target_is_overshot_by_a_tenth_of_a_decibel_at_most(case, effort, psnr):
    array, options = case.build()
    data, errors = round_trip(array, psnr=psnr, effort=effort, **options)
    assert errors.psnr >= psnr
    # In a file of a kilobyte or so, one coefficient can be worth more than that.
    # A brick is exact where that is the smaller form.
    assert errors.psnr <= psnr + 0.1 or len(data) < 2000 or errors.psnr == np.inf


@given(cases(), efforts, st.sampled_from([0.5, 1.1, 2, 5, 20, 100, 10_000]), st.booleans())
def test_a_size_is_never_exceeded_and_a_refusal_names_one_that_works(case, effort, ratio, in_bytes):
    array, options = case.build()
    name, value = ("size", math.ceil(array.nbytes / ratio)) if in_bytes else ("ratio", ratio)
    try:
        data, _ = round_trip(array, effort=effort, **{name: value}, **options)
    except tensorzip.TargetError as error:
        value = (int if in_bytes else float)(re.search(f"--{name} (.+)", str(error))[1])
        data, _ = round_trip(array, effort=effort, **{name: value}, **options)
    assert len(data) <= (value if in_bytes else array.nbytes / value)


@pytest.mark.parametrize("content", ["smooth", "noise", "saturated"])
def test_a_tiny_array_meets_a_size_that_its_lossless_form_meets(content):
    array, options = Case((12, 12, 1, 1), "u1", content, scale=1, holes="fill").build()
    size = len(compress(array, lossless=True, **options))
    assert len(round_trip(array, size=size, **options)[0]) <= size


@given(ordinary, efforts, st.floats(0.05, 0.6))
def test_a_size_is_missed_by_two_percent_at_most(case, effort, share):
    array, options = case.build()
    least, most = (
        len(compress(array, **each, **options)) for each in ({"psnr": 1}, {"lossless": True})
    )
    size = round(least + share * (most - least))
    data, _ = round_trip(array, size=size, effort=effort, **options)
    assert 0.98 * size <= len(data) <= size


@given(
    cases(), efforts, shares, st.sampled_from([{}, {}, {"psnr": 20}, {"psnr": 70}, {"ranks": 2}])
)
def test_a_pointwise_bound_holds_alone_and_beside_a_target(case, effort, share, target):
    array, options = case.build()
    bound = share * described(array, options).range or 1
    try:
        _, errors = round_trip(array, max_error=bound, effort=effort, **target, **options)
    except tensorzip.ArgumentError:
        assert "ranks" in target
        assert np.abs(array.astype(float)).max() > 2**52
        return
    assert errors.largest <= bound
    assert errors.psnr >= target.get("psnr", -math.inf)


@given(cases(), st.booleans())
def test_lossless_is_bit_exact(case, any_bits):
    array, options = case.build()
    if any_bits:
        noise = np.random.default_rng(case.seed).bytes(array.nbytes)
        array = np.frombuffer(noise, array.dtype).reshape(array.shape)
    data = compress(array, lossless=True, **options)
    np.testing.assert_array_equal(bits_of(tensorzip.decompress(data)), bits_of(array))
    assert len(data) <= array.nbytes + 200


@given(
    cases(),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from([{}, {"model": "hosvd"}, {"model": "cp"}, {"tile": 16}, {"init": "random"}]),
    st.sampled_from(["auto", "fixed", "log"]),
)
def test_any_array_takes_any_model(case, rank, model, quantizer):
    array, options = case.build()
    rank = min(rank, 4) if model.get("model") == "cp" else rank
    try:
        data, _ = round_trip(array, ranks=rank, quantizer=quantizer, **model, **options)
    except tensorzip.ArgumentError:
        assert np.abs(array.astype(float)).max() > 2**52
        return
    assert max(tensorzip.stats(data)["ranks"]) <= rank
