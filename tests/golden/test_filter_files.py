"""The golden files of the restoration filter use what they stand for."""

from unittest import mock

import numpy as np
import pytest
from encoder.clips import codings, filters_in
from golden.files import FOLDER, golden, tensorzip_results
from golden.invalid_cases import with_filter
from golden.test_golden import assert_close, teaching_results
from teaching import bricks

import tensorzip

PLANES = {
    **dict.fromkeys(["volume", "1_axis", "2_axes", "4_axes", "short_axes", "holes"], (True,)),
    "rgb": (True, True, True),
    "lifted": (True, False, True),
    "cells": (True, True, True),
}


@pytest.mark.parametrize("name", PLANES)
def test_a_decoder_without_the_filter_would_fail(name):
    data = golden(f"filter_{name}")
    assert filters_in(data) == [list(PLANES[name])]
    with mock.patch.object(bricks, "filtered", lambda values, *others: values):
        found = teaching_results(data)
    with np.load(FOLDER / "valid" / f"filter_{name}.npz") as expected:
        for plane in (f"plane.0.{index}" for index in np.flatnonzero(PLANES[name])):
            with pytest.raises(AssertionError):
                assert_close(found[plane], expected[plane], float(expected["drift"]))


def test_filters_meet_both_methods_and_holes():
    volume, lifted, cells, holes = (
        codings(golden(f"filter_{name}"))[0] for name in ("volume", "lifted", "cells", "holes")
    )
    assert [each[:2] for each in (volume, lifted, cells)] == [(1, 0), (5, 2), (5, 0)]
    assert all(holes.header.holes)


@pytest.mark.parametrize(("limit_code", "weight_code"), [(64, 8191), (-64, -8191)])
def test_the_limits_themselves_are_valid(limit_code, weight_code):
    """Two invalid files are each one past these."""
    data = with_filter(limit_code, weight_code)
    found, expected = (each(data)["plane.0.0"] for each in (tensorzip_results, teaching_results))
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("step_code", [-522_240, 0, 522_240])
@pytest.mark.parametrize("centre", [-3e38, 0, 3e38])
def test_numbers_that_overflow_raise_and_warn_of_nothing(step_code, centre, recwarn):
    fields = {"extrema": np.array([[-3e38, 1e38]], "f4"), "centres": np.array([centre], "f4")}
    data = with_filter(64, 8191, step_code=step_code, **fields)
    assert tensorzip.decompress(data, threads=1).shape == (10, 14, 18) and not recwarn


@pytest.mark.parametrize("name", ["scaled", "double", "flat"])
def test_some_bricks_can_have_no_filter(name):
    with pytest.raises(tensorzip.DamagedError, match="a filter on a brick"):
        tensorzip.decompress(FOLDER / "invalid" / f"filter_{name}.DamagedError.tzp")
