"""The restoration filter: where it is used, what it gains, and that regions agree with it."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from encoder.cases import blobs, compress, errors_of, laid_out, small_bricks, source_of
from encoder.clips import eager_filters, filters_in, moving_clip
from golden.files import golden
from golden.motion_cases import in_small_cells
from golden.valid_cases import encoded
from teaching.filters import filtered

import tensorzip
from tensorzip.codec.brick import tiles
from tensorzip.codec.brick.restoration import TERMS, WEIGHT_UNITS, Restoration
from tensorzip.container.reader import Container
from tensorzip.decoder.archive import Archive
from tensorzip.decoder.selection import Selection
from tensorzip.parallel.workers import Workers

RANDOM = Restoration(3, tuple(np.random.default_rng(0).integers(-50, 50, TERMS).tolist()))


def has_filter(data):
    return any(map(any, filters_in(data)))


def assert_region_is_a_slice(data, region):
    """Regions are in the file's own order of axes."""
    with Archive(Container(data), Workers(1)) as archive:
        variable, planes = archive.description.variables[0], archive.read(0)
    selection = Selection(region[::-1] if variable.fastest_first else region)
    with Archive(Container(data), Workers(1), selection) as archive:
        parts = archive.read(0)
    for part, plane, box in zip(parts, planes, variable.plane_boxes(region), strict=True):
        if plane.dtype.kind == "f":
            np.testing.assert_allclose(part, plane[box], rtol=0, atol=1e-5)
        else:
            assert np.abs(part.astype(int) - plane[box]).max() <= 1
            assert np.count_nonzero(part != plane[box]) <= 1 + part.size // 1000


@pytest.mark.parametrize(
    "name",
    ["1_axis", "2_axes", "volume", "4_axes", "short_axes", "holes", "rgb", "lifted", "cells"],
)
def test_a_region_is_a_slice_of_the_whole(name):
    data, rng = golden(f"filter_{name}"), np.random.default_rng(0)
    variable = Container(data).description.variables[0]
    for _ in range(12):
        region = []
        for side, step in zip(variable.shape, max(variable.plane_steps), strict=True):
            start = rng.integers(side) // step * step
            region.append(slice(int(start), int(rng.integers(start, side) + 1)))
        assert_region_is_a_slice(data, tuple(region))


def test_a_region_of_five_axes_may_cross_filtered_bricks():
    values = blobs((2, 3, 10, 12, 14))
    with eager_filters(), small_bricks():
        data = compress(values, psnr=32, effort="max")
    assert filters_in(data).count([True]) > 1
    assert_region_is_a_slice(data, np.s_[0:2, 1:3, 3:7, 5:8, 4:9])


@pytest.mark.parametrize("subsampling", [(2, 2), (4, 4)])
def test_chroma_finds_neighbours_in_cells_that_luma_does_not_need(subsampling):
    source = source_of(moving_clip((6, 37, 61), subsampling=subsampling, grain=2))
    with eager_filters():
        data = in_small_cells(0, encoded, source, psnr=30, effort="max")
    assert filters_in(data) == [[True] * 3]
    for start in range(0, 56, subsampling[1]):
        assert_region_is_a_slice(data, np.s_[0:6, 0:8, start : start + 4])


def test_blobs_are_smaller_with_a_filter():
    values = blobs((32, 40, 48))
    data = compress(values, psnr=32, effort="max")
    psnr = errors_of(values, tensorzip.decompress(data)).psnr
    with mock.patch.object(tiles, "fit_restoration", return_value=None):
        plain = compress(values, psnr=32, effort="max")
    assert (
        has_filter(data) and 32 <= psnr > errors_of(values, tensorzip.decompress(plain)).psnr - 0.05
    )
    assert len(data) < 0.97 * len(plain)


def test_white_noise_gets_no_filter():
    values = np.random.default_rng(0).standard_normal((24, 28, 32), "f4")
    data = compress(values, psnr=40, effort="max")
    assert len(data) < values.size and not has_filter(data)


@pytest.mark.parametrize(
    ("options", "is_filtered"),
    [
        ({"psnr": 32}, True),
        ({"psnr": 32, "effort": "default"}, False),
        ({"psnr": 32, "max_error": 0.2}, False),
        ({"max_error": 0.05}, False),
        ({"max_rel_error": 0.2}, False),
        ({}, False),
    ],
)
def test_only_max_effort_without_a_guarantee_filters(options, is_filtered):
    noise = np.random.default_rng(1).normal(1, 0.02, (14, 16, 18)).astype("f4")
    with eager_filters():
        data = compress(blobs(noise.shape) + noise, **{"effort": "max"} | options)
    assert len(data) < noise.nbytes / 2 and has_filter(data) == is_filtered


@pytest.mark.parametrize(
    ("shape", "dtype", "scale", "layout"),
    [
        ((10, 12, 14), "f8", 1e200, "C"),
        ((10, 12, 14), "f8", 1e-200, "strided"),
        ((10, 12, 14), "i4", 2e9, "swapped"),
        ((10, 12, 14), "f4", 1, "F"),
        ((40, 50), "i4", 1000, "F"),
        ((700, 2, 1), "f4", 1, "C"),
        ((3, 4, 5), "f4", 1, "C"),
        ((1, 2), "f8", 1, "C"),
    ],
)
def test_any_type_layout_and_size_keeps_its_psnr(shape, dtype, scale, layout):
    values = laid_out((blobs(shape).astype(float) * scale).astype(dtype), layout)
    with eager_filters():
        data = compress(values, psnr=32, effort="max")
    psnr = errors_of(values, tensorzip.decompress(data)).psnr
    assert psnr >= 32 and has_filter(data) == (values.size > 1000)
    assert values.size < 1000 or psnr == pytest.approx(tensorzip.stats(data)["psnr"], abs=0.01)


@pytest.mark.parametrize("layout", ["C", "F", "strided"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (3, 2, 1), (2, 1, 5, 2), (70, 70, 3)])
def test_the_kernel_follows_the_format_in_any_layout(shape, layout):
    values = np.random.default_rng(0).normal(0, 4, shape).astype("f4")
    weights = (WEIGHT_UNITS * RANDOM.weight_codes).reshape(-1, 3)
    expected = filtered(values.astype(float), RANDOM.limit, weights)
    np.testing.assert_allclose(RANDOM.applied(laid_out(values, layout)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("sides", "most"), [((1, 1, 1), 3), ((1, 1), 3), ((2, 2, 2), 12), ((3, 3, 3), 18)]
)
def test_short_axes_do_not_multiply_the_memory_far(sides, most):
    values = np.zeros(((1 << 18) // np.prod(sides), *sides), "f4")
    tracemalloc.start()
    try:
        RANDOM.applied(values)
        assert tracemalloc.get_traced_memory()[1] < most * values.nbytes
    finally:
        tracemalloc.stop()
