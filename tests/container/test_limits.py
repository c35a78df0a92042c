"""A small file with valid checksums cannot ask for much time or memory."""

import io
import time
import tracemalloc
import zlib
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from container.parts import Parts
from golden.files import gathered, golden

import tensorzip
from tensorzip import DamagedError, LimitError
from tensorzip.codec.kernels.tile_coding import write_tiles
from tensorzip.codec.model.quantisers import Auto
from tensorzip.codec.model.record import StoredModel, pack_model
from tensorzip.codec.streams import new_writer
from tensorzip.container import records
from tensorzip.container.reader import Container
from tensorzip.core import binary, limits
from tensorzip.core.versions import CURRENT
from tensorzip.decoder.archive import Archive
from tensorzip.decoder.selection import Selection
from tensorzip.decoder.stream import open_piped
from tensorzip.parallel.workers import Workers
from tensorzip.tensor import TuckerModel

CONSTANT, MODEL = Parts.of(golden("exact_constant")), Parts.of(golden("model_tucker_auto"))
ENDS = np.array([0, 1], "<f4").tobytes()


@contextmanager
def cheaply(megabytes=60):
    tracemalloc.start()
    started = time.process_time()
    try:
        yield
        assert time.process_time() - started < 3
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()


def shaped(shape, brick, tile=(), parts=CONSTANT):
    return parts.with_variable(shape=shape).with_partition(brick=brick, model=tile)


def model(shape, ranks, brick=(64, 64, 64), flags=0):
    record = bytes([flags, 0, 1]) + ENDS + binary.varints(ranks) + b"\0" + new_writer().finish()
    return shaped(shape, brick, shape, MODEL).with_payload(record).pack()


def many_variables(count, parts):
    header = replace(parts.header, partitions=parts.header.partitions * count)
    variables = header.description.variables * count
    return replace(parts, header=header).described(variables=variables).pack(indexed=False)


def with_attachments(chunks):
    return CONSTANT.with_records(*((records.ATTACHMENT, *each) for each in chunks)).pack()


PAST_A_LIMIT = {
    "axes": lambda: shaped((2,) * 6, (2,) * 6).pack(),
    "samples in a variable": lambda: shaped((1 << 43, 1, 1), (1 << 21, 1, 1)).pack(),
    "samples in one image": lambda: shaped((1, 1 << 15, 1 << 14), (1, 1024, 1024)).pack(),
    "samples in a brick": lambda: shaped((5, 6, 7), (129, 128, 128)).pack(),
    "bricks: .* larger --tile": lambda: shaped((256, 256, 256), (1, 1, 1)).pack(),
    "bricks: 8,000,000": lambda: model((200, 200, 200), (1, 1, 1), brick=(1, 1, 1)),
    "bricks: .* split": lambda: many_variables(3, shaped((64, 256, 256), (1, 1, 1))),
    "variables": lambda: CONSTANT.pack(lambda _: bytes(5) + binary.varint(limits.VARIABLES + 1)),
    "attachments": lambda: with_attachments((owner, b"\1a\2") for owner in range(17)),
    "along an axis of a model": lambda: model((5_000_000, 1, 1), (1, 1, 1), (1 << 20, 1, 1)),
    "a rank": lambda: model((5000, 64, 64), (4097, 1, 1)),
    "numbers in a model": lambda: model((512, 512, 512), (512, 512, 512)),
    "numbers in a model: 409": lambda: model((100_000, 4, 4), (4096,), (4096, 4, 4), flags=1),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_at_once(message):
    data = PAST_A_LIMIT[message]()
    with cheaply(), pytest.raises(LimitError, match=message):
        tensorzip.verify(data, threads=1)


def test_a_long_header_is_refused():
    data = CONSTANT.pack(lambda header: header.ljust(limits.HEADER_BYTES + 1))
    with cheaply(), pytest.raises(LimitError, match="bytes of header"):
        tensorzip.stats(data)


def test_a_long_record_is_refused_before_it_is_read():
    head = records.MARKER + binary.varints((records.HEADER, 0, 0, limits.RECORD_BYTES + 1))
    with cheaply(), pytest.raises(DamagedError, match="out of range"):
        open_piped(io.BytesIO(CURRENT.start + head), Workers(1))


def test_deflated_fields_stop_at_their_size():
    bomb = zlib.compress(bytes(100 << 20), 1)
    low_bytes = b"\0" + binary.blob(b"\3\0" + binary.varint(1 << 31) + binary.blob(bomb))
    for data in (
        CONSTANT.pack(lambda _: bytes(4) + binary.blob(bomb)),
        CONSTANT.with_payload(low_bytes).pack(),
        with_attachments([(0, b"\1a\3" + bomb)]),
    ):
        with cheaply(), pytest.raises(DamagedError, match="wrong size"):
            tensorzip.decompress(data)


def test_an_attachment_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(limits, "ATTACHMENT_BYTES", 1 << 20)
    data = with_attachments([(0, b"\1a\1" + zlib.compress(bytes(1 << 19)))] * 1000)
    with cheaply(), pytest.raises(LimitError, match="bytes of metadata"):
        tensorzip.decompress(data)


def test_a_header_without_an_index_cannot_claim_a_vast_salvage():
    data = shaped((1 << 14,) * 3, (128,) * 3).pack(indexed=False)
    with cheaply():
        problems = tensorzip.verify(data)
        with pytest.raises(LimitError, match="--region"):
            next(Archive(Container(data, salvage=True), Workers(1), salvage=True).slabs(0))
    assert len(problems) == 4 and "region 128:16384,0:16384,0:16384 is lost" in problems[-1]

    corner = Selection((slice(126, 130),) * 3)
    plane = gathered(Archive(Container(data, salvage=True), Workers(1), corner, salvage=True))[0]
    assert np.isnan(plane).sum() == 4**3 - 2**3


def test_a_vast_model_is_verified_without_being_expanded():
    shape = (1 << 14,) * 3
    data = shaped(shape, (128,) * 3, shape, MODEL).with_payload(zero_model(shape)).pack()
    with cheaply():
        assert tensorzip.verify(data) == []
        assert not tensorzip.open(data)[9000, 5:9, -3:].any()
        with pytest.raises(LimitError, match="memory"):
            tensorzip.decompress(data)


def zero_model(shape):
    model = TuckerModel(np.zeros((1, 1, 1)), tuple(np.ones((side, 1)) for side in shape))
    return pack_model(StoredModel(model, np.array([[0, 1]], "f4"), False), Auto(1.0))[0]


def chain_of_splits(depth, side):
    """A row whose first sixteenth is split off `depth` times over. All its tiles are empty."""
    writer, tree = new_writer(), bytes([16 + 1, 0] * depth + [0])
    factors, cores = np.zeros(2 * (depth + 1), np.intc), np.zeros(side, np.float32)
    write_tiles(writer, (1, side), tree, factors, cores, 1.0, 0)
    brick = b"\1\0" + np.array([0, 1, 0], "<f4").tobytes() + b"\0" + writer.finish()
    return shaped((1, side), (1, side)).with_payload(brick).pack()


def test_a_tree_of_tiles_is_at_most_64_deep():
    assert not tensorzip.decompress(chain_of_splits(64, 2048)).any()
    with pytest.raises(DamagedError):
        tensorzip.decompress(chain_of_splits(65, 2048))


def test_a_tile_is_at_most_256_long():
    brick = Parts.of(chain_of_splits(0, 256)).body[0][2]
    assert tensorzip.decompress(shaped((1, 255), (1, 255)).with_payload(brick).pack()).size == 255
    with pytest.raises(DamagedError):
        tensorzip.decompress(shaped((1, 257), (1, 257)).with_payload(brick).pack())
