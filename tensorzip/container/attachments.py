"""Named byte streams that are kept exactly, cut into records."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import BinaryIO, cast

from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import CONTENT

TRACKS = "tracks"
"""Audio and subtitles. They are compressed already, and do not count in the picture's ratio."""
CHUNK_BYTES = 4 << 20
DEFLATED, LAST = 1, 2
_PROBE_BYTES, _PROBE_STEP = 4 << 10, 128 << 10


def chunks_of(name: str, stream: BinaryIO) -> Iterator[bytes]:
    content, total = stream.read(CHUNK_BYTES), 0
    while True:
        following, total = stream.read(CHUNK_BYTES), total + len(content)
        deflated = content if name == TRACKS or _is_packed(content) else zlib.compress(content)
        if name not in (TRACKS, CONTENT):
            limits.check(total, limits.ATTACHMENT_BYTES, "bytes of metadata")
        flags = DEFLATED * (len(deflated) < len(content)) | LAST * (not following)
        yield binary.text(name) + bytes([flags]) + (deflated if flags & DEFLATED else content)
        if not following:
            return
        content = following


def _is_packed(content: bytes) -> bool:
    """Whether samples from all over a large chunk show that deflating it would only take time."""
    starts = range(0, len(content), _PROBE_STEP)
    probe = b"".join(content[start : start + _PROBE_BYTES] for start in starts)
    return len(starts) > 4 and len(zlib.compress(probe, 1)) > 0.99 * len(probe)


def name_in(chunk: bytes) -> str:
    return Parser(chunk).text()


def unpacked(chunk: bytes) -> tuple[str, bytes, bool]:
    """A chunk's name and content, and whether it is the last of its attachment."""
    parser = Parser(chunk)
    name, flags = parser.text(), parser.varint(DEFLATED | LAST)
    require(not (flags & DEFLATED and name == TRACKS), "deflated tracks")
    content = binary.inflate(parser.rest(), CHUNK_BYTES) if flags & DEFLATED else parser.rest()
    return name, content, bool(flags & LAST)


def joined(chunks: Iterable[bytes]) -> BinaryIO:
    inflated, is_last = 0, False
    with ExitStack() as if_failed:
        file = if_failed.enter_context(tempfile.SpooledTemporaryFile(CHUNK_BYTES))
        for chunk in chunks:
            name, content, is_last = unpacked(chunk)
            inflated += 0 if name == TRACKS else len(content)
            limits.check(inflated, limits.ATTACHMENT_BYTES, "bytes of metadata")
            file.write(content)
        require(is_last, "an attachment has no end")
        if_failed.pop_all()
    return cast(BinaryIO, file)
