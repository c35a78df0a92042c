"""All of a group but its variables' chunks, as one attachment.

A line of JSON lists the arrays whose chunks are not here. Each file then has the line
`[name, size]` and its bytes. An empty folder has null for its size.
"""

import json
import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from tensorzip.core import limits
from tensorzip.core.dataset import Source
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.sinks import WRITE_BYTES, attachment, parsed_once
from tensorzip.formats.hdf import zarr_store
from tensorzip.formats.hdf.zarr_groups.listing import MOST_KEPT_FILES

NAME = "files"


def pack(
    stream: BinaryIO, root: Path, hollow: list[str], files: Iterable[str], folders: Iterable[str]
) -> None:
    _add_line(stream, hollow)
    for name in files:
        with open(root / name, "rb") as file:
            _add_line(stream, [name, os.fstat(file.fileno()).st_size])
            shutil.copyfileobj(file, stream)
    for name in folders:
        _add_line(stream, [name, None])


def _add_line(stream: BinaryIO, fields: list) -> None:
    stream.write(json.dumps(fields, separators=(",", ":")).encode() + b"\n")


def are_stored(source: Source) -> bool:
    is_group = source.description.format in names.ZARR_GROUP_FORMATS
    return is_group and attachment(source, NAME) is not None


def _entries(stream: BinaryIO) -> Iterator[tuple[str, int | None]]:
    """Each name and size, with the stream at the file's bytes."""
    count = 0
    while line := stream.readline(WRITE_BYTES):
        (name, size), count, start = json.loads(line), count + 1, stream.tell()
        is_sound = names.is_inside(name) and 0 <= (size or 0) <= limits.ATTACHMENT_BYTES
        checks.check_stored(is_sound and count <= MOST_KEPT_FILES, "list of files")
        yield name, size
        stream.seek(start + (size or 0))


@parsed_once
def _documents(stream: BinaryIO) -> dict[str, tuple[int, int]]:
    """Where each document starts, and its size."""
    stream.readline(limits.HEADER_BYTES)
    return {
        name: (stream.tell(), size or 0)
        for name, size in _entries(stream)
        if posixpath.basename(name) in zarr_store.DOCUMENTS
    }


def group_attributes(source: Source, group: str) -> dict[str, Any]:
    if not are_stored(source):
        return {}
    stream, documents = attachment(source, NAME), {}
    assert stream is not None
    places = _documents(stream)
    for name in zarr_store.DOCUMENTS:
        if place := places.get(posixpath.join(group, name)):
            stream.seek(place[0])
            documents[name] = json.loads(stream.read(place[1]))
    return zarr_store.attributes_of(documents)


def unpack(source: Source, root: Path) -> list[str]:
    """Write the files into a new folder, and return the arrays that have no chunks there."""
    stream = attachment(source, NAME)
    assert stream is not None
    hollow = json.loads(stream.readline(limits.HEADER_BYTES))
    root.mkdir(exist_ok=True)
    for name, size in _entries(stream):
        try:
            _write(stream, root / name, size)
        except (FileExistsError, NotADirectoryError):
            checks.check_stored(False, "list of files")
    are_arrays = all(names.is_inside(name) and zarr_store.is_array(root / name) for name in hollow)
    wanted = [variable.name for variable in source.description.variables]
    is_once = len(set(wanted)) == len(wanted) and len(set(hollow)) == len(hollow)
    checks.check_stored(are_arrays and is_once and set(wanted) <= set(hollow), "list of arrays")
    return hollow


def _write(stream: BinaryIO, path: Path, size: int | None) -> None:
    (path if size is None else path.parent).mkdir(parents=True, exist_ok=True)
    if size is None:
        return
    with open(path, "xb") as file:
        while size > 0:
            piece = stream.read(min(size, WRITE_BYTES))
            checks.check_stored(piece, "size of a file")
            size -= file.write(piece)
