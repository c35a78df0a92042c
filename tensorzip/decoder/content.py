"""The bytes of a carried file, which may be of any size and so are read a record at a time."""

import io
from collections.abc import Callable
from typing import Any

from tensorzip.container import attachments, records
from tensorzip.container.attachments import CHUNK_BYTES
from tensorzip.container.reader import Container
from tensorzip.container.records import Key
from tensorzip.core.binary import require
from tensorzip.core.dataset import CONTENT
from tensorzip.errors import DamagedError


class Content(io.RawIOBase):
    """`lose` is told of each damaged record. If it returns, that record's bytes are zeros."""

    def __init__(self, container: Container, lose: Callable[[str, DamagedError], None]) -> None:
        self._container, self._lose = container, lose
        self._size = container.description.size
        count = max(1, -(-self._size // CHUNK_BYTES))
        found = container.numbers(records.ATTACHMENT, 0, count)
        # Zeros stand in for damaged records, but a small file must not claim a vast size.
        end = min(found[-1] + 1 if found else 0, 2 * len(found))
        if end < count:
            lose(f"bytes from {end * CHUNK_BYTES} on", DamagedError("records are missing"))
        self._end = min(self._size, end * CHUNK_BYTES)
        self._position, self._held = 0, (-1, b"")
        if end and not self._size:
            self._chunk(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._end)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._end:
            return 0
        number, start = divmod(self._position, CHUNK_BYTES)
        if self._held[0] != number:
            self._held = number, self._chunk(number)
        piece = memoryview(self._held[1])[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _chunk(self, number: int) -> bytes:
        start = number * CHUNK_BYTES
        size = min(CHUNK_BYTES, self._size - start)
        try:
            record = self._container.read(Key(records.ATTACHMENT, 0, number))
            name, content, is_last = attachments.unpacked(record)
            expected = CONTENT, size, start + size == self._size
            require((name, len(content), is_last) == expected, "the size of a carried file")
        except DamagedError as error:
            self._lose(f"bytes {start}:{start + size}", error)
            return bytes(size)
        return content
