"""Records: each says what it is and carries a checksum, so that it can be found alone."""

import os
import zlib
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from tensorzip import limits
from tensorzip.binary import VARINT_BYTES, Parser, varints
from tensorzip.errors import DamagedError, NewerVersionError, NotTzpError

MAGIC = b"\x89TZP"
VERSION = 1
START = MAGIC + bytes([VERSION])
MARKER = b"\xe7\x5a"
CHECKSUM_BYTES = 4
LONGEST_HEAD = len(MARKER) + 4 * VARINT_BYTES

HEADER, BRICK, MODEL, LENGTH, ATTACHMENT, TRAILER = range(6)
OPTIONAL = 64
"""Kinds from here on may be skipped by a reader that does not know them."""

Origin = bytes | str | os.PathLike[str]
"""A file's bytes, or its path."""


class Key(NamedTuple):
    kind: int
    owner: int = 0
    """The variable or the attachment."""
    number: int = 0


def pack_record(key: Key, payload: bytes) -> bytes:
    limits.check(len(payload), limits.RECORD_BYTES, "bytes in a record")
    body = MARKER + varints((*key, len(payload))) + payload
    return body + _checksum(body)


def parse_head(data: bytes) -> tuple[Key, int, int]:
    """From a record's first bytes: its key, where its payload starts, and its whole size."""
    parser = Parser(data)
    if data[: len(MARKER)] != MARKER:
        raise DamagedError("a record's marker is missing")
    parser.take(len(MARKER))
    key = Key(parser.varint(), parser.varint(), parser.varint())
    length = parser.varint(limits.RECORD_BYTES)
    return key, parser.position, parser.position + length + CHECKSUM_BYTES


def unpack_record(data: bytes, expected: Key | None = None) -> tuple[Key, bytes]:
    if _checksum(memoryview(data)[:-CHECKSUM_BYTES]) != data[-CHECKSUM_BYTES:]:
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


def check_start(start: bytes, header: bytes) -> None:
    """Tell apart another kind of file, a later version, and damage to the first bytes."""
    if start == START:
        return
    try:
        unpack_record(header[: parse_head(header)[2]], Key(HEADER))
    except DamagedError:
        if start[:-1] == MAGIC and start[-1] > VERSION:
            raise NewerVersionError(
                f"it has format version {start[-1]} and this release reads up to {VERSION}: "
                "upgrade tensorzip"
            ) from None
        if not START.startswith(start) and start[:-1] != MAGIC:
            raise NotTzpError("not a .tzp file; make one with tensorzip encode") from None
    problem = "is cut short" if len(start) < len(START) else "has damaged first bytes"
    newer = start[:-1] == MAGIC and start[-1] > VERSION
    raise DamagedError(
        f"the file {problem}" + (", or is of a newer format version: upgrade tensorzip" * newer)
    )


def _checksum(body: bytes | memoryview) -> bytes:
    # Seeded with the version, so that a flipped version byte cannot pass for a later release.
    return zlib.crc32(body, zlib.crc32(START)).to_bytes(CHECKSUM_BYTES, "little")


def read_range(origin: Origin, offset: int, size: int) -> bytes:
    if isinstance(origin, bytes):
        return origin[offset : offset + size]
    with open(origin, "rb") as file:
        file.seek(offset)
        return file.read(size)


@dataclass(frozen=True)
class Place:
    """Where a record is. Any thread, or any worker that sees the file, can read it."""

    origin: Origin
    key: Key
    offset: int
    size: int

    def read(self) -> bytes:
        return unpack_record(read_range(self.origin, self.offset, self.size), self.key)[1]
