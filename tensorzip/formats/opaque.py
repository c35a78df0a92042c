"""A file whose bytes are carried as they are, or a symbolic link as the text that it holds."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from tensorzip.core.dataset import CONTENT, OPAQUE, Description, Source
from tensorzip.errors import DamagedError
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import WRITE_BYTES, attachment
from tensorzip.formats.common.sources import FileSource


def read(path: Path, options: ReadOptions) -> FileSource:
    cleanup = ExitStack()
    file = cleanup.enter_context(open(path, "rb"))  # noqa: SIM115  The source closes it.
    description = Description(OPAQUE, (), name=path.name, size=os.fstat(file.fileno()).st_size)
    return FileSource(description, [], {CONTENT: file}, cleanup=cleanup)


def carried(path: Path, why: str) -> FileSource:
    """For the reader of another format, whose file holds nothing that can be compressed."""
    source = read(path, ReadOptions())
    source.notes = [f"it is kept exactly, as {why}"]
    return source


def read_link(path: Path) -> FileSource:
    text = os.fsencode(os.readlink(path))
    description = Description(OPAQUE, (), {"link": True}, path.name, len(text))
    return FileSource(description, [], {CONTENT: text})


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    if source.description.metadata.get("link"):
        os.symlink(os.fsdecode(content(source).read(WRITE_BYTES)), path)
        return []
    with open(path, "wb") as file:
        return write_stream(source, file)


def write_stream(source: Source, stream: BinaryIO) -> list[str]:
    shutil.copyfileobj(content(source), stream, WRITE_BYTES)
    return []


def content(source: Source) -> BinaryIO:
    stream = attachment(source, CONTENT)
    if stream is None:
        raise DamagedError("the file's content is lost")
    return stream
