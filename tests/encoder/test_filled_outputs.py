"""The workers of a decode write a large output themselves, strip by strip."""

import io

import numpy as np
import pytest
from encoder.cases import Case, compress, encoded, small_bricks

import tensorzip
from tensorzip import formats
from tensorzip.container.reader import Container
from tensorzip.decoder import outputs
from tensorzip.decoder.archive import Archive
from tensorzip.decoder.selection import Selection
from tensorzip.errors import DamagedError
from tensorzip.formats.common import sinks
from tensorzip.parallel.workers import Workers

ARRAY = Case((40, 41, 47), "i2").build()[0]


@pytest.fixture(autouse=True)
def every_output_is_large(monkeypatch):
    monkeypatch.setattr(sinks, "SLAB_BYTES", 0)
    monkeypatch.setattr(outputs, "SHORT_RUN_BYTES", 0)
    monkeypatch.setattr(outputs, "LONG_RUN_BYTES", 500)
    with small_bricks():
        yield


@pytest.fixture
def no_slabs(monkeypatch):
    monkeypatch.delattr(outputs.Layer, "slabs")


@pytest.mark.parametrize("strip_bytes", [1, 15_000, 1 << 20])
@pytest.mark.parametrize(
    "part", [{}, {"region": np.s_[3:38, 5:, 1:40]}, {"downsample": (3, 2, 1)}], ids=str
)
def test_strips_add_up_to_the_whole_decode(tmp_path, monkeypatch, no_slabs, strip_bytes, part):
    monkeypatch.setattr(outputs, "STRIP_BYTES", strip_bytes)
    data, done = compress(ARRAY, psnr=50), []
    archive = Archive(Container(data), Workers(3), Selection(**part), progress=done.append)
    formats.write_source(archive, tmp_path / "out.npy")
    expected = tensorzip.decompress(data, **part)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
    assert sum(done) == expected.size


def test_a_file_with_bytes_around_its_samples_comes_back(tmp_path, no_slabs):
    np.save(tmp_path / "in.npy", ARRAY.astype(">i2"))
    with open(tmp_path / "in.npy", "ab") as file:
        file.write(b"more")
    with formats.open_source(tmp_path / "in.npy") as source:
        data = encoded(source, lossless=True)
    formats.restore(Archive(Container(data), Workers(2)), tmp_path / "out.npy")
    assert (tmp_path / "out.npy").read_bytes() == (tmp_path / "in.npy").read_bytes()


def test_short_runs_and_streams_go_by_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "SHORT_RUN_BYTES", 1 << 20)
    archive, stream = Archive(Container(compress(ARRAY, lossless=True)), Workers(2)), io.BytesIO()
    formats.write_source(archive, tmp_path / "out.npy")
    formats.write_stream(archive, stream)
    assert (tmp_path / "out.npy").read_bytes() == stream.getvalue()
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), ARRAY)


def test_a_damaged_brick_is_an_error_or_a_loss(tmp_path, no_slabs):
    data = bytearray(compress(ARRAY, lossless=True))
    data[len(data) // 2] ^= 1
    with pytest.raises(DamagedError, match="is lost"):
        formats.write_source(Archive(Container(bytes(data)), Workers(2)), tmp_path / "out.npy")
    archive = Archive(Container(bytes(data), salvage=True), Workers(2), salvage=True)
    formats.write_source(archive, tmp_path / "out.npy")
    assert len(archive.losses) == 1
    assert 0 < np.count_nonzero(np.load(tmp_path / "out.npy") != ARRAY) <= 5000


def test_workers_run_ahead_over_layers(monkeypatch):
    data, begun, start = compress(ARRAY, lossless=True), [], outputs.Layer.__init__
    monkeypatch.setattr(outputs.Layer, "__init__", lambda *given: begun.append(start(*given)))
    slabs = Archive(Container(data), Workers(8)).slabs(0)
    first = next(slabs)
    assert len(begun) > 1
    np.testing.assert_array_equal(np.concatenate([s.planes[0] for s in (first, *slabs)]), ARRAY)
