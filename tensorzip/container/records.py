"""Records: each says what it is and carries a checksum, so that it can be found alone."""

import os
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple, Self, TypeVar

from tensorzip.core import limits
from tensorzip.core.binary import VARINT_BYTES, Bytes, Parser, varints
from tensorzip.core.versions import CURRENT, MAGIC, START_BYTES, VERSIONS, Version
from tensorzip.errors import DamagedError, NewerVersionError, NotTzpError
from tensorzip.storage.pinned_file import PinnedFile
from tensorzip.storage.ranges import RangeReader

MARKER = b"\xe7\x5a"
CHECKSUM_BYTES = 4
LONGEST_HEAD = len(MARKER) + 4 * VARINT_BYTES

HEADER, BRICK, MODEL, LENGTH, ATTACHMENT, TRAILER = range(6)
OPTIONAL = 64
"""Kinds from here on may be skipped by a reader that does not know them."""

Origin = bytes | str | os.PathLike[str] | PinnedFile | RangeReader
"""A file's bytes, its path, or what fetches parts of it."""
B = TypeVar("B", bytes, memoryview)


class Key(NamedTuple):
    kind: int
    owner: int = 0
    """The variable or the attachment."""
    number: int = 0


def pack_record(key: Key, payload: bytes, version: Version = CURRENT) -> bytes:
    return b"".join(record_parts(key, payload, version))


def record_parts(key: Key, payload: bytes, version: Version = CURRENT) -> tuple[bytes, ...]:
    """A record's head, payload and checksum. To write them in turn spares a copy."""
    limits.check(len(payload), limits.RECORD_BYTES, "bytes in a record")
    head = MARKER + varints((*key, len(payload)))
    checksum = zlib.crc32(payload, zlib.crc32(head, version.checksum_seed))
    return head, payload, checksum.to_bytes(CHECKSUM_BYTES, "little")


def parse_head(data: Bytes) -> tuple[Key, int, int]:
    """From a record's first bytes: its key, where its payload starts, and its whole size."""
    parser = Parser(data)
    if data[: len(MARKER)] != MARKER:
        raise DamagedError("a record's marker is missing")
    parser.take(len(MARKER))
    key = Key(parser.varint(), parser.varint(), parser.varint())
    length = parser.varint(limits.RECORD_BYTES)
    return key, parser.position, parser.position + length + CHECKSUM_BYTES


def unpack_record(data: B, version: Version, expected: Key | None = None) -> tuple[Key, B]:
    if _checksum(memoryview(data)[:-CHECKSUM_BYTES], version) != data[-CHECKSUM_BYTES:]:
        raise DamagedError("a checksum does not match")
    key, start, size = parse_head(data)
    if size != len(data) or key != (expected or key):
        raise DamagedError("a record is not where the index says")
    check_kind(key.kind)
    return key, data[start:-CHECKSUM_BYTES]


def read_record(stream: BinaryIO) -> bytes:
    """The next record of a pipe, taking no byte beyond it."""
    data, fields = stream.read(len(MARKER)), 0
    while fields < 4 and len(data) < LONGEST_HEAD and (byte := stream.read(1)):
        data += byte
        fields += byte[0] < 0x80
    size = parse_head(data)[2] if fields else 1
    data += stream.read(size - len(data)) if size > len(data) else b""
    if len(data) != size or not fields:
        raise DamagedError("the file is cut short")
    return data


def check_kind(kind: int) -> None:
    if TRAILER < kind < OPTIONAL:
        raise NewerVersionError("it has a record of a later release: upgrade tensorzip")


def find_version(start: bytes, header: bytes) -> Version:
    """The version that a file's first bytes name, or that its header's checksum was seeded with.

    Where the two differ, the first bytes are damaged, and `check_start` says so.
    """
    for version in VERSIONS:
        with suppress(DamagedError):
            unpack_record(header, version, Key(HEADER))
            return version
    if named := next((version for version in VERSIONS if version.start == start), None):
        return named
    if _is_newer(start):
        raise NewerVersionError(
            f"it has format version {start[-1]} and this release reads up to {CURRENT.number}: "
            "upgrade tensorzip"
        )
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise NotTzpError("not a .tzp file; make one with tensorzip encode")
    return CURRENT


def check_start(start: bytes, version: Version) -> None:
    if start != version.start:
        problem = "is cut short" if len(start) < START_BYTES else "has damaged first bytes"
        newer = ", or is of a newer format version: upgrade tensorzip" * _is_newer(start)
        raise DamagedError(f"the file {problem}{newer}")


def _is_newer(start: bytes) -> bool:
    return start[:-1] == MAGIC and start[-1] > CURRENT.number


def _checksum(body: Bytes, version: Version) -> bytes:
    return zlib.crc32(body, version.checksum_seed).to_bytes(CHECKSUM_BYTES, "little")


def read_range(origin: Origin, offset: int, size: int) -> bytes:
    if isinstance(origin, bytes):
        return origin[offset : offset + size]
    if isinstance(origin, PinnedFile | RangeReader):
        return origin.read(offset, size)
    with open(origin, "rb") as file:
        file.seek(offset)
        return file.read(size)


@dataclass(frozen=True)
class Location:
    """Where a record is. Any thread, or any worker that sees the file, can read it."""

    origin: Origin
    version: Version
    key: Key
    offset: int
    size: int

    def read(self) -> bytes:
        """The payload, once its checksum has passed."""
        return self._payload(self._record())

    def view(self) -> memoryview:
        """The same with no copy."""
        return self._payload(memoryview(self._record()))

    def self_contained(self) -> Self:
        """The record alone, which is cheap to send to another process."""
        return replace(self, origin=self._record(), offset=0)

    def _payload(self, record: B) -> B:
        try:
            return unpack_record(record, self.version, self.key)[1]
        except DamagedError:
            if isinstance(self.origin, RangeReader):
                self.origin.check_unchanged()
            raise

    def _record(self) -> bytes:
        return read_range(self.origin, self.offset, self.size)
