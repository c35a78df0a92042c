"""Decoding a .tzp that arrives on a pipe."""

from collections.abc import Iterator
from typing import BinaryIO

from tensorzip.container import records
from tensorzip.container.header import Header
from tensorzip.container.records import Key, Location, read_record, unpack_record
from tensorzip.container.trailer import POINTER_BYTES, parse_trailer
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import UNKNOWN_LENGTH, Slab, Source
from tensorzip.core.versions import START_BYTES, VERSIONS, Version
from tensorzip.decoder.variable import VariableDecoder
from tensorzip.errors import DamagedError
from tensorzip.parallel.workers import Workers


def open_piped(stream: BinaryIO, workers: Workers) -> "PipedArchive | bytes":
    """A source if the file is a stream of layers. If not, the bytes that were taken to find out."""
    taken = stream.read(START_BYTES)
    version = next((each for each in VERSIONS if each.start == taken), None)
    if version is None:
        return taken
    record = read_record(stream)
    header = Header.parse(unpack_record(record, version, Key(records.HEADER))[1], version)
    variables = header.description.variables
    if header.description.format != "video" or [each.shape[0] for each in variables] != [
        UNKNOWN_LENGTH
    ]:
        return taken + record
    return PipedArchive(stream, version, header, workers)


class PipedArchive(Source):
    """Frames as soon as their layer has arrived. It has no attachments, as they come last."""

    def __init__(
        self, stream: BinaryIO, version: Version, header: Header, workers: Workers
    ) -> None:
        self._version = version
        self._stream, self._partition, self._workers = stream, header.partitions[0], workers
        self.description = header.description

    def slabs(self, index: int) -> Iterator[Slab]:
        variable, depth = self.description.variables[0], self._partition.brick[0]
        per_layer = self._partition.bricks((1, *variable.shape[1:])).count
        locations: dict[Key, Location] = {}
        done = bricks = 0
        length = None
        while True:
            record = read_record(self._stream)
            key, payload = unpack_record(record, self._version)
            if key.kind == records.TRAILER:
                return self._check_end(payload, len(record), done, bool(locations))
            if key.kind == records.LENGTH:
                length = Parser(payload).varint(done + depth, done + 1)
            elif key.kind == records.BRICK:
                require(
                    key == (records.BRICK, 0, bricks) and done != length, "a brick is out of order"
                )
                locations[key._replace(number=bricks % per_layer)] = Location(
                    record, self._version, key, 0, len(record)
                )
                bricks += 1
            if len(locations) == per_layer:
                layer = variable.with_length((length or done + depth) - done)
                self._partition.check(layer)
                decoder = VariableDecoder(layer, 0, self._partition, locations.get, self._workers)
                for box, planes in decoder.slabs(tuple(map(range, layer.shape))):
                    yield Slab((slice(box[0].start + done, box[0].stop + done), *box[1:]), planes)
                done, locations = done + layer.shape[0], {}

    def _check_end(self, trailer: bytes, size: int, frames: int, unfinished: bool) -> None:
        summary = parse_trailer(trailer, 1, self._version)[0][0]
        pointer = size.to_bytes(POINTER_BYTES, "little")
        if (
            unfinished
            or summary.length != frames
            or self._stream.read(POINTER_BYTES + 1) != pointer
        ):
            raise DamagedError("the file is cut short, or its end is damaged")
