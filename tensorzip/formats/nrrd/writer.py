"""A source as a NRRD file: under its own header where that is still true, or under a new one."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from tensorzip.core.dataset import Source
from tensorzip.errors import OutputError
from tensorzip.formats.common import checks, names, skeleton
from tensorzip.formats.common.content import packed
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.sinks import attachment_bytes, write_samples
from tensorzip.formats.common.sources import colour_axis
from tensorzip.formats.nrrd import numbers, space
from tensorzip.formats.nrrd.header import DATA_FILE, SIGNATURE, TEXT, Header, field_of
from tensorzip.formats.nrrd.reader import SKIPPED

_DATA_SUFFIXES = {"raw": ".raw", "gzip": ".raw.gz", "bzip2": ".raw.bz2", "ascii": ".txt"}
_USUAL_DATA_SUFFIXES = (*_DATA_SUFFIXES.values(), ".gz", ".bz2", ".img", ".dat", ".bin", ".vol")
_TYPES = {"float32": "float", "float64": "double"}
_GZIP_LEVEL = 6
_MOST_AXES = 16


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    if _restored(source, path):
        return []
    variable, metadata = source.description.variables[0], source.description.metadata
    encoding = metadata.get("encoding", "raw")
    order = "big" if metadata.get("big_endian") else "little"
    dtype = checks.widened(variable.dtype)
    sizes = (variable.shape + colour_axis(variable))[::-1]
    if len(sizes) > _MOST_AXES:
        raise OutputError(f"NRRD holds at most {_MOST_AXES} axes; write .npy instead")
    layout = (
        f"type: {_TYPES.get(dtype.name, dtype.name)}\ndimension: {len(sizes)}\n"
        f"sizes: {' '.join(map(str, sizes))}\nendian: {order}\nencoding: {encoding}"
    )
    own = source.description.format == "nrrd"
    lines = (
        space.stored_lines(source) if own else space.new_lines(variable, source.carried_geometry)
    )
    data = _data_beside(path, encoding) if _is_detached(path) else None
    last = _data_line(data) if data else b""
    text = b"\n".join([SIGNATURE, layout.encode(), *lines, last, b""])
    with _data_stream(path, text, data) as file, packed(file, encoding, _GZIP_LEVEL) as stream:
        if encoding == "ascii":
            numbers.write(stream, source, sizes[0])
        else:
            write_samples(stream, source, checks.with_byte_order(dtype, order == "big"))
    per_sample = variable.region and any(line.startswith(b"DWMRI_gradient") for line in lines)
    return ["the diffusion gradients still describe the whole volume"] if per_sample else []


def _restored(source: Source, path: Path) -> bool:
    """Write the file as it was, if all of it is at hand and that kind of file is asked for."""
    text, stored = attachment_bytes(source, TEXT), skeleton.load(source)
    if text is None or source.description.variables[0].region:
        return False
    header = Header.parse(text)
    is_detached = DATA_FILE in header
    # Some programs give a detached header the suffix of an attached one, or the reverse.
    same_suffix = path.suffix.lower() == PurePosixPath(source.description.name).suffix.lower()
    if is_detached != _is_detached(path) and not same_suffix:
        return False
    if stored is None and header.encoding != "ascii":
        return False
    data = _own_data_path(source, header, path) if is_detached else None
    if is_detached and data is None:
        data = _data_beside(path, header.encoding)
        text = b"".join(_pointed_at(data, line) for line in text.splitlines(keepends=True))
    with _data_stream(path, text, data) as file:
        file.write(attachment_bytes(source, SKIPPED) or b"")
        with packed(file, header.encoding, _GZIP_LEVEL) as stream:
            if stored and header.encoding != "ascii":
                stored.restore(stream)
            else:
                numbers.restore(stream, source)
    return True


def _is_detached(path: Path) -> bool:
    return path.suffix.lower() == ".nhdr"


def _own_data_path(source: Source, header: Header, path: Path) -> Path | None:
    """The data file keeps its name where the header does, if that is a plain name for data."""
    name = os.fsdecode(header.texts[DATA_FILE]).removeprefix("./")
    is_plain = re.fullmatch(r"[^./\\][^/\\:]*", name) and name.isprintable()
    is_data = name.startswith(path.stem) or names.matching_suffix(name, _USUAL_DATA_SUFFIXES)
    is_kept = path.name == source.description.name and name.lower() != path.name.lower()
    return path.with_name(name) if is_plain and is_data and is_kept else None


def _data_beside(path: Path, encoding: str) -> Path:
    data = path.with_suffix(_DATA_SUFFIXES[encoding])
    if not data.name.isprintable():
        raise OutputError("a detached header cannot name such a file; rename the output")
    return data


def _data_line(data: Path) -> bytes:
    return f"{DATA_FILE}: ./{data.name}".encode()


def _pointed_at(data: Path, line: bytes) -> bytes:
    ending = line[len(line.rstrip(b"\r\n")) :]
    return _data_line(data) + ending if field_of(line) == DATA_FILE else line


@contextmanager
def _data_stream(path: Path, text: bytes, data: Path | None) -> Iterator[BinaryIO]:
    """Write a header, and give the file in which its data follows."""
    with ExitStack() as files:
        file = files.enter_context(open(path, "wb"))
        file.write(text)
        yield files.enter_context(open(data, "wb")) if data else file
