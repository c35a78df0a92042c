"""Every flipped bit and every cut is caught, and costs only what it touches."""

import io
import re

import numpy as np
import pytest
from container.parts import spans
from golden.files import gathered, golden
from golden.invalid_cases import flipped, of_version

import tensorzip
from tensorzip import DamagedError, NewerVersionError, NotTzpError
from tensorzip.container import records
from tensorzip.container.gaps import missing_boxes
from tensorzip.container.reader import Container
from tensorzip.core.regions import Grid
from tensorzip.decoder.archive import Archive
from tensorzip.decoder.stream import PipedArchive, open_piped
from tensorzip.parallel.workers import Workers

NAMES = ["extras", "stream", "model_corrections", "model_tiles"]


def flips(data, every_bit=True):
    for at in range(len(data)):
        for bit in range(8) if every_bit else [at % 8]:
            yield at, flipped(data, at, 1 << bit)


def marked(variable, boxes):
    mask = np.zeros(variable.shape, bool)
    for box in boxes:
        mask[box] = True
    return mask


def reported(variable, problems):
    regions = re.findall(r"region (\S+) is lost", "\n".join(map(str, problems)))
    sides = ([slice(*map(int, side.split(":"))) for side in each.split(",")] for each in regions)
    return marked(variable, map(variable.listed, sides))


def depending_on(container, keys):
    """The samples that cannot be decoded without these records."""
    variable, cuts = container.description.variables[0], container.header.partitions[0]
    grids = {records.BRICK: cuts.bricks, records.MODEL: cuts.models}
    boxes = [grids[key.kind](variable.shape).box(key.number) for key in keys if key.kind in grids]
    return marked(variable, boxes)


def salvaged(data):
    """The first plane, and what is said to be lost of it."""
    with Archive(Container(data, salvage=True), Workers(1), salvage=True) as archive:
        return gathered(archive)[0], reported(archive.description.variables[0], archive.losses)


@pytest.mark.parametrize("name", NAMES)
def test_every_flipped_bit_is_reported_with_its_region(name):
    data = golden(name)
    whole, keys = Container(data), {at: k for k, *ends in spans(data) for at in range(*ends)}
    for at, damaged in flips(data, every_bit=not name.startswith("model")):  # Models are slow.
        with pytest.raises(DamagedError):
            tensorzip.decompress(damaged, threads=1)
        if at in keys and keys[at].kind == records.HEADER:
            with pytest.raises(DamagedError, match="all is lost"):
                tensorzip.verify(damaged)
            continue
        problems = tensorzip.verify(damaged, threads=1)
        lost = depending_on(whole, [keys[at]] if at in keys else [])
        assert problems and (reported(whole.description.variables[0], problems) == lost).all()


@pytest.mark.parametrize("name", NAMES)
def test_every_cut_is_reported_and_all_before_it_is_salvaged(name):
    data = golden(name)
    whole, (expected, _), header_end = Container(data), salvaged(data), next(spans(data))[2]
    for size in range(len(data)):
        with pytest.raises(DamagedError):
            tensorzip.decompress(data[:size], threads=1)
        if size < header_end:
            with pytest.raises(DamagedError, match="cut short"):
                tensorzip.verify(data[:size])
            continue
        problems, (plane, lost) = tensorzip.verify(data[:size], threads=1), salvaged(data[:size])
        gone = depending_on(whole, [key for key, _, end in spans(data) if end > size])
        # A stream's later layers leave no trace, so what is salvaged of it is shorter.
        assert "cut short" in problems[0] and gone[len(plane) :].all()
        assert (lost == gone[: len(plane)]).all()
        assert (plane == expected[: len(plane)])[~lost].all()
        assert (reported(whole.description.variables[0], problems)[: len(plane)] == lost).all()


@pytest.mark.parametrize("name", [*NAMES, "tiles_bricks"])
@pytest.mark.parametrize("has_index", [True, False])
def test_salvage_loses_only_what_a_wiped_record_holds(name, has_index):
    data = golden(name)
    whole, (expected, _), (_, *body, trailer) = Container(data), salvaged(data), spans(data)
    for key, start, end in body:
        if key.kind == records.LENGTH and not has_index:
            continue  # See the next test.
        rest = data[end:] if has_index else data[end : trailer[1]]
        plane, lost = salvaged(data[:start] + bytes(end - start) + rest)
        assert (lost == depending_on(whole, [key])).all()
        assert (plane == expected)[~lost].all()
        assert np.isnan(plane[lost]).all() if plane.dtype.kind == "f" else not plane[lost].any()


def test_a_last_layer_of_unknown_depth_is_lost_rather_than_guessed():
    data = golden("stream")
    (_, start, end), (_, trailer, _) = (s for s in spans(data) if s[0].kind >= records.LENGTH)
    plane, lost = salvaged(data[:start] + bytes(end - start) + data[end:trailer])
    assert lost[8:].all() and not lost[:8].any()
    assert (plane[:8] == salvaged(data)[0][:8]).all()


def test_salvage_finds_records_that_inserted_bytes_have_moved():
    data = golden("tiles_bricks")
    at = list(spans(data))[3][1]
    plane, lost = salvaged(data[:at] + records.MARKER * 50 + bytes(100_000) + data[at:])
    assert not lost.any() and (plane == tensorzip.decompress(data)).all()


def read_pipe(data, expected):
    source = open_piped(io.BytesIO(data), Workers(1))
    if not isinstance(source, PipedArchive):
        assert data.startswith(source)
        return tensorzip.decompress(data)
    frames = 0
    for box, planes in source.slabs(0):
        assert all(
            (plane == each[box[0]]).all() for plane, each in zip(planes, expected, strict=True)
        )
        frames += len(planes[0])
    return frames


@pytest.mark.parametrize("name", ["stream", "stream_whole_layers"])
def test_a_pipe_gives_only_right_frames_and_then_reports_the_damage(name):
    data = golden(name)
    expected = Archive(Container(data), Workers(1)).read(0)
    assert read_pipe(data, expected) == len(expected[0])
    cuts = [data[:size] for size in range(len(data))]
    for damaged in [*cuts, data + b"\0", *(each for _, each in flips(data))]:
        with pytest.raises(DamagedError):
            read_pipe(damaged, expected)


@pytest.mark.parametrize("read", [tensorzip.decompress, tensorzip.verify, tensorzip.stats])
def test_a_newer_version_and_another_kind_of_file_are_told_apart(read):
    with pytest.raises(NewerVersionError, match=r"version 7 .* up to 2: upgrade tensorzip"):
        read(of_version(golden("stream"), 7))
    with pytest.raises(NotTzpError):
        read(b"GIF89a" + bytes(100))


def test_missing_boxes_cover_just_the_missing_cells():
    random, grid = np.random.default_rng(0), Grid((7, 5, 9), (2, 2, 2), (5, 5, 3))
    for share in np.repeat([0, 0.03, 0.3, 1], 10):
        found = np.flatnonzero(random.random(grid.count) < share).tolist()
        covered = np.zeros(grid.shape, int)
        for box in [*missing_boxes(grid, found), *map(grid.box, found)]:
            covered[box] += 1
        assert (covered == 1).all()
