"""Decoding a .tzp that arrives on a pipe."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tensorzip.binary import Parser, require
from tensorzip.container import records
from tensorzip.container.header import Header
from tensorzip.container.records import Key, Place, read_record, unpack_record
from tensorzip.container.trailer import POINTER_BYTES, parse_trailer
from tensorzip.dataset import UNKNOWN_LENGTH, Slab, Source
from tensorzip.errors import DamagedError
from tensorzip.pipeline.decode import VariableDecoder
from tensorzip.pipeline.workers import Workers


@contextmanager
def spooled(stream: BinaryIO, taken: bytes = b"") -> Iterator[Path]:
    """The rest of a pipe, after the bytes already `taken` from it, as a temporary file."""
    with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder:
        path = Path(folder, "input.tzp")
        with open(path, "wb") as file:
            file.write(taken)
            shutil.copyfileobj(stream, file)
        yield path


def open_piped(stream: BinaryIO, workers: Workers) -> "PipedArchive | bytes":
    """A source if the file is a stream of layers. If not, the bytes that were taken to find out."""
    taken = stream.read(len(records.START))
    if taken != records.START:
        return taken
    record = read_record(stream)
    header = Header.parse(unpack_record(record, Key(records.HEADER))[1])
    variables = header.description.variables
    if header.description.format != "video" or [each.shape[0] for each in variables] != [
        UNKNOWN_LENGTH
    ]:
        return taken + record
    return PipedArchive(stream, header, workers)


class PipedArchive(Source):
    """Frames as soon as their layer has arrived. It has no attachments, as they come last."""

    def __init__(self, stream: BinaryIO, header: Header, workers: Workers) -> None:
        self._stream, self._cuts, self._workers = stream, header.cuts[0], workers
        self.description = header.description

    def slabs(self, index: int) -> Iterator[Slab]:
        variable, depth = self.description.variables[0], self._cuts.brick[0]
        per_layer = self._cuts.bricks((1, *variable.shape[1:])).count
        places: dict[Key, Place] = {}
        done = bricks = 0
        length = None
        while True:
            record = read_record(self._stream)
            key, payload = unpack_record(record)
            if key.kind == records.TRAILER:
                return self._check_end(payload, len(record), done, bool(places))
            if key.kind == records.LENGTH:
                length = Parser(payload).varint(done + depth, done + 1)
            elif key.kind == records.BRICK:
                require(
                    key == (records.BRICK, 0, bricks) and done != length, "a brick is out of order"
                )
                places[key._replace(number=bricks % per_layer)] = Place(record, key, 0, len(record))
                bricks += 1
            if len(places) == per_layer:
                layer = variable.with_length((length or done + depth) - done)
                self._cuts.check(layer)
                decoder = VariableDecoder(layer, 0, self._cuts, places.get, self._workers)
                for box, planes in decoder.slabs(tuple(map(range, layer.shape))):
                    yield Slab((slice(box[0].start + done, box[0].stop + done), *box[1:]), planes)
                done, places = done + layer.shape[0], {}

    def _check_end(self, trailer: bytes, size: int, frames: int, unfinished: bool) -> None:
        summary = parse_trailer(trailer, 1)[0][0]
        pointer = size.to_bytes(POINTER_BYTES, "little")
        if (
            unfinished
            or summary.length != frames
            or self._stream.read(POINTER_BYTES + 1) != pointer
        ):
            raise DamagedError("the file is cut short, or its end is damaged")
