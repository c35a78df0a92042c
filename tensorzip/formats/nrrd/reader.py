"""A NRRD file as a source."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorzip.core.dataset import Description, Variable
from tensorzip.errors import InputError, UnsupportedError
from tensorzip.formats import opaque
from tensorzip.formats.common import checks
from tensorzip.formats.common.content import Content
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.outside import check_inside
from tensorzip.formats.common.sinks import HEADER_BYTES
from tensorzip.formats.common.sources import FileSource
from tensorzip.formats.nrrd import numbers
from tensorzip.formats.nrrd.header import DATA_FILE, TEXT, Header, read_text

SKIPPED = "skipped"
"""The attachment that holds the lines between the header and the data."""
_COLOURS = {("RGB-color", 3): "RGB", ("RGBA-color", 4): "RGBA"}
_SEVERAL_FILES = re.compile(rb"LIST( +\d+)?|\S*%\S* +-?\d+ +-?\d+.*")


def paths(path: Path) -> list[Path]:
    return list(dict.fromkeys([path, _data_path(path, _read_header(path)[0])]))


def read(path: Path, options: ReadOptions) -> FileSource:
    header, text = _read_header(path)
    data = _data_path(path, header)
    is_detached = DATA_FILE in header
    notes = [check_inside(data.absolute(), path.parent, options)] if is_detached else []
    if not data.is_file():
        raise InputError(f"its data file {data.name} is missing; put it where the header says")
    with checks.reading("the NRRD header"), open(data, "rb") as file:
        if header.encoding == "hex" or header["type"].lower() == "block":
            if is_detached:
                raise UnsupportedError("its samples are hex or blocks; save it as a .nrrd file")
            return opaque.carried(path, "its samples are hex or blocks")
        file.seek(0 if is_detached else len(text))
        skipped = b"".join(_lines(file, header.get("line skip", 0)))
        source = _source(header, data, file.tell(), options)
    source.kept = {TEXT: text, **({SKIPPED: skipped} if skipped else {}), **source.kept}
    source.notes = [*notes, *source.notes]
    return source


def _read_header(path: Path) -> tuple[Header, bytes]:
    with checks.reading("the NRRD header"), open(path, "rb") as file:
        header = Header.parse(text := read_text(file))
        return header, text + file.read(HEADER_BYTES) if DATA_FILE in header else text


def _data_path(path: Path, header: Header) -> Path:
    if DATA_FILE not in header:
        return path
    if _SEVERAL_FILES.fullmatch(header.texts[DATA_FILE]):
        raise UnsupportedError("the data is in several files; join them with `unu save`")
    if b"\0" in header.texts[DATA_FILE]:
        raise InputError("the NRRD header names no valid data file; copy or export it again")
    return path.parent / os.fsdecode(header.texts[DATA_FILE])


def _lines(file: Any, count: int) -> Iterator[bytes]:
    if count < 0:
        raise ValueError("the line skip is negative")
    for _ in range(count):
        if not (line := file.readline(HEADER_BYTES)).endswith(b"\n"):
            raise InputError(checks.CUT_SHORT)
        yield line


def _source(header: Header, data: Path, start: int, options: ReadOptions) -> FileSource:
    encoding: Any = header.encoding
    if encoding not in ("raw", "gzip", "bzip2", "ascii"):
        raise InputError(f"{encoding[:20]!a} is no NRRD encoding; save it as raw or gzip")
    dtype, skip = header.dtype, header.get("byte skip", 0)
    variable = _describe(header)
    metadata = checks.without_defaults(
        encoding=encoding != "raw" and encoding, big_endian=checks.is_big_endian(dtype)
    )
    description = Description("nrrd", (variable,), metadata)
    if skip < (0 if encoding == "ascii" else -1):
        raise ValueError(f"the byte skip is {skip}")
    if encoding == "ascii":
        return numbers.read(description, Content(data, "raw", start), skip, options.keep_spelling)
    return Content(data, encoding, start).source(description, skip if skip >= 0 else None, dtype)


def _describe(header: Header) -> Variable:
    sizes = [int(size) for size in header["sizes"]]
    if len(sizes) != header.get("dimension", len(sizes)):
        raise ValueError("its dimension and its sizes disagree")
    kinds = (header.get("kinds", []) + [""] * len(sizes))[: len(sizes)]
    colour = _COLOURS.get((kinds[0], sizes[0]), "") if len(sizes) > 1 else ""
    spatial = []
    # The samples do not depend on a geometry that cannot be parsed.
    with suppress(Exception):
        spatial = header.spatial_axes(len(sizes))
    axes = [
        "xyz"[spatial.index(axis)] if axis in spatial else kind.strip("?") or "t"
        for axis, kind in enumerate(kinds)
    ]
    first = 1 if colour else 0
    shape = tuple(sizes[first:][::-1])
    distinct = len(set(axes)) == len(sizes)
    return Variable(
        shape,
        checks.checked_dtype(shape, header.dtype),
        tuple(axes[first:][::-1]) if distinct else (),
        fastest_first=True,
        transposed=True,
        colour=colour,
        exact=any(line.startswith(b"Segment0_") for line in header.lines),  # 3D Slicer's labels
    )
