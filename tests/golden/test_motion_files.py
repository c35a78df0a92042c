"""The golden files of motion use what they stand for, as the teaching decoder finds."""

from functools import cache
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from container.parts import Parts
from encoder.clips import codings
from golden.files import VALID, golden
from golden.invalid_cases import with_field
from teaching import bands, stream
from teaching.decode import decode

import tensorzip

NAMES = [path.stem.removeprefix("motion_") for path in VALID if path.stem.startswith("motion_")]


@cache
def survey(name):
    found = SimpleNamespace(symbols=set(), fields=[], streams=[], residuals=[])
    symbol, unlift, streams = stream.Stream.symbol, bands.unlift, bands.streams_of_cells

    def note_symbol(self, table):
        found.symbols.add((table, value := symbol(self, table)))
        return value

    def note_bands(plane, shape, steps, fields):
        found.fields = fields
        found.residuals.append([plane[list(level)].any() for level in fields])
        unlift(plane, shape, steps, fields)

    def note_streams(*layout):
        found.streams = streams(*layout)
        return found.streams

    with (
        mock.patch.object(stream.Stream, "symbol", note_symbol),
        mock.patch.multiple(bands, unlift=note_bands, streams_of_cells=note_streams),
    ):
        found.variable = decode(data := golden(f"motion_{name}")).variables[0]
    (found.coding,) = codings(data)
    found.blocks = [block for level in found.fields for each in level.values() for block in each]
    return found


@pytest.mark.parametrize(
    ("name", "levels", "colour", "steps"),
    [
        ("searched", 3, "", [1, 1, 1]),
        ("blocks", 3, "", [1, 1, 1]),
        ("yuva420", 2, "YUVA", [1, 2, 2]),
        ("yuv410", 2, "YUV", [1, 4, 4]),
        ("yuv422", 1, "YUV", [1, 1, 2]),
        ("rgb", 2, "RGB", [1, 1, 1]),
        ("six_levels", 6, "", [1, 1, 1]),
        ("far", 2, "YUV", [1, 2, 2]),
        ("one_row", 2, "YUV", [1, 2, 2]),
        ("bound", 2, "", [1, 1, 1]),
        ("holes", 2, "", [1, 1, 1]),
        ("logarithms", 2, "", [1, 1, 1]),
        ("cells", 2, "YUV", [1, 2, 2]),
    ],
)
def test_a_lifted_file_has_residuals_in_every_plane(name, levels, colour, steps):
    found = survey(name)
    assert (found.coding.levels, found.variable.colour) == (levels, colour)
    assert max(found.variable.plane_steps) == steps
    assert np.any(found.residuals, axis=1).all()


def test_one_file_has_every_kind_of_block():
    found = survey("blocks")
    assert all(side % 2 for side in found.variable.shape) and np.all(found.residuals)
    assert len(found.fields[0]) > 8 and found.variable.shape[0] - 1 in found.fields[1]
    assert {block.side for block in found.blocks} == {8, 16, 32, 64}
    assert {block.motion.looks for block in found.blocks} == {0, 1, 2, 3}
    assert {block.motion.back[0] % 4 for block in found.blocks} == {0, 1, 2, 3}


def test_the_files_together_have_every_way_to_send_a_motion():
    def seen(first, stop):
        return {s for name in NAMES for table, s in survey(name).symbols if first <= table < stop}

    assert seen(stream.MOTION_CHOICE, stream.MOTION_LOOKS) == set(range(8))
    assert seen(stream.MOTION_LOOKS, stream.MOTION_LOOKS + 4) == {0, 1, 2, 3, 4}
    assert seen(stream.MOTION_LOOKS + 4, stream.MOTION_VECTOR) == {0, 1}
    assert all(seen(table, table + 1) for table in range(stream.MOTION_LOOKS, stream.MOTION_VECTOR))
    assert max(abs(block.motion.back[0]) for block in survey("far").blocks) > 7000


def test_the_later_stages_follow_lifting():
    bound = survey("bound")
    corrections = range(stream.CORRECTION, stream.SPLIT)
    assert bound.variable.bits == 16 and bound.coding.header.tolerance
    assert any(symbol and table in corrections for table, symbol in bound.symbols)
    assert all(survey("holes").coding.header.holes)
    assert Parts.of(golden("motion_logarithms")).body[-1][2][0] == 4


@pytest.mark.parametrize(("name", "levels"), [("cells", 2), ("unlifted", 0), ("unlifted_deep", 0)])
def test_bands_are_cut_into_cells_and_streams(name, levels):
    found = survey(name)
    assert found.coding[:2] == (5, levels) and len(found.streams) > 2
    cells = [cell for each in found.streams for cell in each]
    assert (len(cells) > len(found.streams)) == (name == "cells")
    assert any(box[0].start for _, box in cells) == (name != "unlifted")


def test_exact_cells_cut_every_axis():
    found, brick = survey("exact_cells"), Parts.of(golden("motion_exact_cells")).body[-1][2]
    assert found.coding.method == 6 and np.less(list(brick[1:4]), found.variable.shape).all()


def test_the_limits_themselves_are_valid():
    """Two invalid files are each one past these."""
    for shape, x in ((2, 1, 2), 8191), ((1024, 1, 2), 0):
        assert tensorzip.decompress(with_field(shape, (64, 1, x, -x, 0, 0))).shape == shape
