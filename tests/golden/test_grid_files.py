"""The golden files of the grid method use what they stand for, as the teaching decoder finds."""

from functools import cache
from types import SimpleNamespace
from unittest import mock

import numcodecs
import numpy as np
import pytest
from container.parts import Parts
from encoder.clips import codings
from golden.files import FOLDER, VALID, golden
from teaching import grid_stream, grids
from teaching.decode import decode
from teaching.grid_stream import DEPTH, EXTENSION, LAST_LEVEL, FixedTable

import tensorzip
from tensorzip.codec.brick import grid

NAMES = [path.stem.removeprefix("grid_") for path in VALID if path.stem.startswith("grid_")]


@cache
def survey(name):
    found = SimpleNamespace(values=set(), tiles=[], depths=[])
    value, read_core = grid_stream.GridStream.value, grids.read_core

    def note_value(self, table, shift=0):
        found.values.add((table, shift, read := value(self, table, shift)))
        return read

    def note_core(stream, shape, last_depth):
        depth, core = read_core(stream, shape, last_depth)
        found.tiles.append(shape)
        found.depths.append(depth)
        return depth, core

    with (
        mock.patch.object(grid_stream.GridStream, "value", note_value),
        mock.patch.object(grids, "read_core", note_core),
    ):
        decode(golden(f"grid_{name}"))
    return found


@pytest.mark.parametrize("name", NAMES)
def test_every_brick_is_a_grid_with_levels(name):
    assert {each.method for each in codings(golden(f"grid_{name}"))} == {7}
    assert any(value and table <= LAST_LEVEL for table, _, value in survey(name).values)


@pytest.mark.parametrize(
    ("name", "tiles"),
    [
        ("1_axis", {(1, 1, 1, 16), (1, 1, 1, 12)}),
        ("2_axes", {(1, 1, 16, 16), (1, 1, 16, 1), (1, 1, 1, 16), (1, 1, 1, 1)}),
        ("4_axes", {(16, 3, 4, 16), (16, 3, 4, 2), (1, 3, 4, 16), (1, 3, 4, 2)}),
        ("5_axes", {(4, 6, 5, 16)}),
        ("6_axes", {(6, 4, 5, 7)}),
        ("short_last_axis", {(1, 16, 3, 16), (1, 16, 3, 3), (1, 3, 3, 16), (1, 3, 3, 3)}),
        ("yuv420", {(1, 12, 13, 16), (1, 12, 13, 2), (1, 7, 9, 12)}),
    ],
)
def test_planes_are_folded_arranged_and_cut(name, tiles):
    assert set(survey(name).tiles) == tiles


def test_a_run_starts_after_a_tile_with_levels_and_some_tiles_have_none():
    depths = survey("runs").depths
    assert len(depths) > 16 and depths[15] and 0 in depths and max(depths) > 27


def test_the_encoders_files_have_escapes_low_bits_and_extensions():
    seen = set().union(*(survey(name).values for name in set(NAMES) - {"widest", "extended"}))
    escaped = {(t, shift) for t, shift, value in seen if value >> shift > FixedTable(t).escape}
    assert {shift > 0 for table, shift in escaped if table < LAST_LEVEL} == {False, True}
    assert {shift for _, shift, _ in seen} >= set(range(14))
    extended = {t - EXTENSION for t, _, value in seen if EXTENSION <= t < DEPTH and value}
    assert min(extended) < grids.QUIET <= max(extended)


def test_the_later_stages_follow_a_grid():
    def header(name):
        return codings(golden(f"grid_{name}"))[0].header

    assert header("double").double and all(header("holes").holes)
    assert header("corrections").tolerance and header("scalings").scalings
    assert any(header("scalings").exceptions)
    assert Parts.of(golden("grid_logarithms")).body[-1][2][0] == 4


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        *((name, "a trellis or a filter") for name in ("trellis", "filter")),
        *((name, "has no start") for name in ("empty_stream", "last_byte_zero")),
        *((name, "contradicts itself") for name in ("depth", "loudness", "extension")),
        *((name, "contradicts itself") for name in ("short_stream", "spare_bit", "last_state")),
        ("large_brick", "a grid in a large brick"),
    ],
)
def test_an_invalid_file_fails_for_its_own_reason(name, problem):
    with pytest.raises(tensorzip.DamagedError, match=problem):
        tensorzip.decompress(FOLDER / "invalid" / f"grid_{name}.DamagedError.tzp")


def test_a_zarr_chunk_of_grids_decodes_as_it_always_has():
    chunk = FOLDER / "chunks" / "grid.chunk"
    with mock.patch.object(grid, "read_grid", wraps=grid.read_grid) as kernel:
        found = numcodecs.get_codec({"id": "tensorzip", "rmse": 1}).decode(chunk.read_bytes())
    assert kernel.called
    np.testing.assert_allclose(found, np.load(chunk.with_suffix(".npy")), rtol=1e-5, strict=True)
