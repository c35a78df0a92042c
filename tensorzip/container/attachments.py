"""Named byte streams that are kept exactly, cut into records."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser, require

TRACKS = "tracks"
"""Audio and subtitles. They are compressed already, and do not count in the picture's ratio."""
CHUNK_BYTES = 4 << 20
DEFLATED, LAST = 1, 2


def chunks_of(name: str, stream: BinaryIO) -> Iterator[bytes]:
    content, total = stream.read(CHUNK_BYTES), 0
    while True:
        following, total = stream.read(CHUNK_BYTES), total + len(content)
        deflated = content if name == TRACKS else zlib.compress(content)
        limits.check(0 if name == TRACKS else total, limits.ATTACHMENT_BYTES, "bytes of metadata")
        flags = DEFLATED * (len(deflated) < len(content)) | LAST * (not following)
        yield binary.text(name) + bytes([flags]) + (deflated if flags & DEFLATED else content)
        if not following:
            return
        content = following


def name_in(chunk: bytes) -> str:
    return Parser(chunk).text()


def joined(chunks: Iterable[bytes]) -> BinaryIO:
    file = cast(BinaryIO, tempfile.SpooledTemporaryFile(CHUNK_BYTES))  # noqa: SIM115
    flags = inflated = 0
    for parser in map(Parser, chunks):
        name, flags = parser.text(), parser.varint(DEFLATED | LAST)
        require(not (flags & DEFLATED and name == TRACKS), "deflated tracks")
        content = binary.inflate(parser.rest(), CHUNK_BYTES) if flags & DEFLATED else parser.rest()
        inflated += 0 if name == TRACKS else len(content)
        limits.check(inflated, limits.ATTACHMENT_BYTES, "bytes of metadata")
        file.write(content)
    require(flags & LAST, "an attachment has no end")
    return file
