"""URLs and file objects give what a path gives, from few requests for the bytes that are needed."""

import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import fsspec
import numpy as np
import pytest
from click.testing import CliRunner
from encoder.cases import small_bricks
from file_server import served

import tensorzip
from tensorzip.cli import main
from tensorzip.container import records
from tensorzip.container.reader import Container
from tensorzip.storage import ranges

CUBE = np.random.default_rng(0).integers(0, 4000, (48, 64, 80), np.uint16)
OPENING = 3
"""One request for the size, and one for each end."""


@cache
def packed():
    with small_bricks():
        return tensorzip.compress(CUBE, lossless=True)


@pytest.fixture
def server():
    with served(packed()) as running:
        yield running


def brick_bytes(box):
    container = Container(packed())
    numbers = container.header.partitions[0].bricks(CUBE.shape).touching(box)
    return [container.location(records.Key(records.BRICK, 0, n)).size for n in numbers]


def test_stats_reads_only_the_ends(server):
    assert tensorzip.stats(server.url) == tensorzip.stats(packed())
    assert (server.requests, server.sent) == (OPENING, 2 * ranges.END_BYTES)


@pytest.mark.parametrize("box", [np.s_[20:30, 20:30, 30:50], np.s_[20:21, 0:64, 0:80]], ids=str)
@pytest.mark.parametrize("way", ["open", "decompress", "file object"])
def test_a_region_takes_its_bricks_and_joins_neighbours(server, box, way):
    if way == "decompress":
        found = tensorzip.decompress(server.url, region=box)
    elif way == "open":
        found = tensorzip.open(server.url)[box]
    else:
        with fsspec.open(server.url) as file:
            found = tensorzip.open(file)[box]
    sizes = brick_bytes(box)
    assert np.array_equal(found, CUBE[box])
    assert server.sent == 2 * ranges.END_BYTES + sum(sizes) < len(packed()) / 2
    assert server.requests - OPENING <= len(sizes) / 2


def test_an_index_with_gaps_skips_the_bricks_between(server):
    assert np.array_equal(tensorzip.open(server.url)[::47, [0, 63]], CUBE[::47, [0, 63]])
    assert server.sent < len(packed()) / 2


@pytest.mark.parametrize("read", [tensorzip.decompress, tensorzip.verify])
def test_a_whole_file_comes_in_one_request(server, read):
    assert np.array_equal(read(server.url), read(packed()))
    assert (server.requests, server.sent) == (OPENING + 1, len(packed()))


def test_requests_are_bounded_and_threads_share_them(server, monkeypatch):
    monkeypatch.setattr(ranges, "REQUEST_BYTES", 30_000)
    lazy = pickle.loads(pickle.dumps(tensorzip.open(server.url)))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(lazy.__getitem__, range(len(CUBE)))), CUBE)
    assert server.sent == len(packed()) < 30_000 * (server.requests - OPENING + 1)


def test_storage_options_reach_the_server(server):
    server.token = "Bearer word"
    with pytest.raises(tensorzip.InputError, match=r"403.*credentials") as caught:
        tensorzip.stats(f"{server.url}?signature=secret")
    assert "secret" not in str(caught.value)
    options = {"headers": {"Authorization": server.token}}
    assert np.array_equal(tensorzip.open(server.url, storage_options=options)[30], CUBE[30])


def test_a_missing_file(server):
    with pytest.raises(tensorzip.InputError, match="no such file"):
        tensorzip.open(server.url.replace("cube", "other"))


def test_a_server_without_ranges(server):
    server.has_ranges = False
    with pytest.raises(tensorzip.InputError, match="does not send ranges"):
        tensorzip.open(server.url)


def test_a_dropped_connection_is_no_damage_and_the_next_read_works(server):
    lazy = tensorzip.open(server.url)
    server.drops_above = ranges.END_BYTES
    for read in (lambda: lazy[20], lambda: tensorzip.verify(server.url)):
        with pytest.raises(tensorzip.InputError, match="the connection failed"):
            read()
    server.drops_above = None
    assert np.array_equal(lazy[20], CUBE[20])


def test_damage_at_a_url_is_found():
    data = bytearray(packed())
    data[len(data) // 2] ^= 1
    for damaged in (bytes(data), packed()[:-9000]):
        with served(damaged) as server:
            assert tensorzip.verify(server.url) == tensorzip.verify(damaged) != []


def test_the_commands_take_a_url(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = f"{server.url}?signature=secret"
    for command in ("stats", "verify", "decode"):
        result = CliRunner().invoke(main, [command, url])
        assert result.exit_code == 0 and "secret" not in result.output, result.output
        assert command != "stats" or server.requests == OPENING
    assert np.array_equal(np.load("cube.decoded.npy"), CUBE)
    assert "download" in CliRunner().invoke(main, ["encode", url]).output


def test_arrays_share_a_file_object_and_leave_it_as_it_was(tmp_path):
    (tmp_path / "a.tzp").write_bytes(packed())
    with open(tmp_path / "a.tzp", "rb") as file:
        file.seek(7)
        arrays = [tensorzip.open(file, cache_bytes=0) for _ in range(2)]
        with ThreadPoolExecutor(4) as pool:
            slices = list(pool.map(lambda n: arrays[n % 2][n], range(0, 48, 3)))
        assert np.array_equal(slices, CUBE[::3])
        assert tensorzip.verify(file) == [] and file.tell() == 7
    with pytest.raises(tensorzip.InputError, match="closed"):
        arrays[0][20]
    with open(tmp_path / "a.tzp") as text, pytest.raises(tensorzip.ArgumentError, match='"rb"'):
        tensorzip.stats(text)


def test_a_small_file_from_memory_or_a_pipe():
    data = tensorzip.compress(CUBE[0, :9, :9], lossless=True)
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    with open(reading, "rb") as pipe:
        for file in (pipe, io.BytesIO(data)):
            assert np.array_equal(tensorzip.decompress(file), CUBE[0, :9, :9])
    with pytest.raises(tensorzip.DamagedError):
        tensorzip.stats(io.BytesIO())


def test_a_file_that_has_changed_is_not_called_damaged():
    file = io.BytesIO(packed())
    lazy = tensorzip.open(file)
    file.write(packed()[::-1])
    with pytest.raises(tensorzip.InputError, match="has changed since it was opened"):
        lazy[:]
