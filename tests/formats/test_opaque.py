"""Files that are carried as they are."""

import io
from dataclasses import replace

import numpy as np
import pytest

import tensorzip
from tensorzip import formats
from tensorzip.container.attachments import CHUNK_BYTES
from tensorzip.container.reader import Container
from tensorzip.core import limits
from tensorzip.core.dataset import Description
from tensorzip.core.settings import Settings
from tensorzip.decoder.archive import Archive
from tensorzip.encoder.job import encode
from tensorzip.errors import DamagedError
from tensorzip.formats import opaque
from tensorzip.formats.common.options import ReadOptions
from tensorzip.parallel.workers import Workers

NOISE = np.random.default_rng(0).bytes(2 * CHUNK_BYTES + 5)


def packed(folder, content, **claims):
    (folder / "file").write_bytes(content)
    with opaque.read(folder / "file", ReadOptions()) as source:
        source.description, stream = replace(source.description, **claims), io.BytesIO()
        encode(source, stream, Settings.of(), Workers(1))
    return stream.getvalue()


def unpacked(data, salvage=False):
    with Archive(Container(data, salvage), Workers(1), salvage=salvage) as archive:
        formats.write_stream(archive, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "most"),
    [(b"", 80), (b"text " * 999, 200), (bytes(CHUNK_BYTES), 5000), (NOISE, len(NOISE) + 200)],
    ids=["empty", "text", "one chunk", "noise"],
)
def test_any_bytes_come_back_past_the_limit_on_metadata(tmp_path, monkeypatch, content, most):
    monkeypatch.setattr(limits, "ATTACHMENT_BYTES", 10)
    data = packed(tmp_path, content)
    assert len(data) < most
    assert unpacked(data) == content
    assert tensorzip.verify(data) == []


def test_damage_loses_one_chunk(tmp_path):
    data = bytearray(packed(tmp_path, NOISE))
    data[1000] ^= 1
    assert f"bytes 0:{CHUNK_BYTES}" in tensorzip.verify(data)[0]
    with pytest.raises(DamagedError):
        unpacked(bytes(data))
    assert unpacked(bytes(data), salvage=True) == bytes(CHUNK_BYTES) + NOISE[CHUNK_BYTES:]


@pytest.mark.parametrize("size", [0, 3, 5, 1 << 50])
def test_a_false_size_is_damage(tmp_path, size):
    data = packed(tmp_path, b"four", size=size)
    assert tensorzip.verify(data)
    assert len(unpacked(data, salvage=True)) <= CHUNK_BYTES


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("a.txt", ".txt"), ("a.b.tar.gz", ".tar.gz"), (".hidden", ""), ("a./../../b", "")],
)
def test_only_a_plain_suffix_of_the_stored_name_is_used(name, suffix):
    assert formats.default_suffix(Description("opaque", (), name=name)) == suffix
