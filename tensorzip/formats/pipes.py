"""Sources on standard input."""

import dataclasses
import io
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from tensorzip.core.dataset import BoxReader, Description, Slab, Source
from tensorzip.errors import InputError
from tensorzip.formats import names
from tensorzip.formats.options import ReadOptions

Y4M_MAGIC = b"YUV4MPEG2"


def read(
    stream: BinaryIO, options: ReadOptions, open_file: Callable[[Path, ReadOptions], Source]
) -> Source:
    head = stream.read(len(Y4M_MAGIC))
    if not head:
        raise InputError("the input is empty; check the command that feeds it")
    if head == Y4M_MAGIC:
        return names.module("video").read_stream(io.BufferedReader(_Rewound(head, stream)), options)
    with ExitStack() as cleanup:
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "input")
        with open(path, "wb") as file:
            file.write(head)
            shutil.copyfileobj(stream, file, 1 << 20)
        source = cleanup.enter_context(open_file(path, options))
        return _Spooled(source, cleanup.pop_all())


class _Rewound(io.RawIOBase):
    """A pipe with the bytes that were taken from it put back in front."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest: Any = self._rest
        return self._head.readinto(buffer) or getattr(rest, "readinto1", rest.readinto)(buffer)


class _Spooled(Source):
    """A source in a temporary file. A video's description and notes change as it is read."""

    def __init__(self, source: Source, cleanup: ExitStack) -> None:
        self._source, self._cleanup = source, cleanup
        source.description = dataclasses.replace(source.description, name="")

    @property
    def description(self) -> Description:  # type: ignore[override]
        return self._source.description

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return self._source.notes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def readers(self, index: int) -> tuple[BoxReader, ...] | None:
        return self._source.readers(index)

    def slabs(self, index: int) -> Iterator[Slab]:
        return self._source.slabs(index)

    def attachments(self) -> Mapping[str, BinaryIO]:
        return self._source.attachments()

    def close(self) -> None:
        self._cleanup.close()
