"""NRRD samples that are written as text."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tensorzip.core.dataset import Description, Source
from tensorzip.errors import InputError
from tensorzip.formats.common import checks, skeleton
from tensorzip.formats.common.content import Content
from tensorzip.formats.common.sinks import attachment_bytes, interleaved
from tensorzip.formats.common.sources import FileSource, from_frames

_LEAD = "lead"
_PIECE_SAMPLES = 1 << 16


def read(description: Description, content: Content, skip: int, exact: bool) -> FileSource:
    """With `exact`, text that would be spelled or spaced otherwise is also kept as it is."""

    def numbers() -> Iterator[np.ndarray]:
        dtype = description.variables[0].dtype
        with checks.reading("the NRRD text"), open(content.path, "rb") as file:
            file.seek(content.start + skip)
            while (values := np.fromfile(file, dtype, 1 << 20, sep=" ")).size:
                yield values
        raise InputError(checks.CUT_SHORT)

    with content.open() as file:
        lead, per_line = file.read(skip), max(len(file.readline(1 << 20).split()), 1)
        metadata = {**description.metadata, "per_line": per_line}
        kept = {_LEAD: lead} if lead else {}
        source = FileSource(replace(description, metadata=metadata), [from_frames(numbers)], kept)
        file.seek(skip)
        if exact and (any(file.read(len(p)) != p for p in _text(source, per_line)) or file.read(1)):
            source.kept = {**kept, **skeleton.keep(content.open, [])}
    return source


def restore(stream: Any, source: Source) -> None:
    """Write the data of a whole source that was read as text."""
    if stored := skeleton.load(source):
        shutil.copyfileobj(stored.hollow(), stream)
    else:
        stream.write(attachment_bytes(source, _LEAD) or b"")
        write(stream, source, source.description.metadata["per_line"])


def write(stream: Any, source: Source, per_line: int) -> None:
    checks.check_stored(per_line > 0, "NRRD text")
    stream.writelines(_text(source, per_line))


def _text(source: Source, per_line: int) -> Iterator[bytes]:
    done, variable = 0, source.description.variables[0]
    form = "%.17g" if variable.dtype.kind == "f" else "%d"
    for slab in interleaved(source):
        for part in np.array_split(slab.reshape(-1), -(-slab.size // _PIECE_SAMPLES)):
            counts = np.arange(done + 1, done + part.size + 1)
            ends_line = (counts % per_line == 0) | (counts == variable.samples)
            forms = "".join(np.where(ends_line, form + "\n", form + " "))
            yield (forms % tuple(part.tolist())).encode()
            done += part.size
