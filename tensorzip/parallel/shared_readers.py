"""Readers packed for other processes, and a way to tell whether those see the same samples."""

import contextlib
import functools
import hashlib
import io
import math
import os
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorzip.core.dataset import BoxReader, Variable, read_box
from tensorzip.core.regions import Box, Shape, box_shape
from tensorzip.errors import TensorzipError
from tensorzip.formats.common.sources import OpenFile
from tensorzip.storage.chunked_array import ChunkCache
from tensorzip.storage.file_array import FileArray
from tensorzip.storage.scratch import UnnamedArray

MOST_BYTES = 64 << 10
"""A reader that is larger than this holds its samples, rather than saying where they are."""
PROBES = 5
PROBE_SAMPLES = 256


@dataclass(frozen=True)
class SharedReaders:
    pickled: bytes
    paths: tuple[str, ...]
    variable: Variable = field(compare=False)
    chunks: Shape
    """Each of these is unpacked whole to read any of it."""
    expected: bytes | None = None
    """The fingerprint that the client found."""

    @classmethod
    def of(cls, variable: Variable, readers: Sequence[BoxReader]) -> "SharedReaders | None":
        """None for samples that only this process has."""
        stream = _SmallStream()
        pickler = _Pickler(stream)
        try:
            pickler.dump(readers)
            pickler.dump(list(pickler.files))
        except Exception:  # Each library has its own way to refuse.
            return None
        shared = cls(stream.getvalue(), tuple(pickler.paths), variable, pickler.chunks)
        return replace(shared, expected=found) if (found := shared._fingerprint()) else None

    def unpackings(self, box: Box) -> float:
        """How often a pass in boxes like this one would unpack each chunk, on average."""
        sides = zip(box_shape(box), self.chunks, self.variable.shape, strict=False)
        return math.prod(
            min(side + chunk - math.gcd(side, chunk), length) / side
            for side, chunk, length in sides
        )

    def is_seen(self) -> bool:
        """Whether this process finds the samples that the client does."""
        return self._fingerprint() == self.expected

    def check_seen(self) -> None:
        """A worker may have joined since all were asked."""
        _check_once(self)

    @contextlib.contextmanager
    def opened(self) -> Iterator[Sequence[BoxReader]]:
        """Files are closed at once: netCDF must not be left to a collector in another thread."""
        unpickler = pickle.Unpickler(io.BytesIO(self.pickled))
        readers, files = unpickler.load(), unpickler.load()
        try:
            yield readers
        finally:
            for file in files:
                file.close()

    def _fingerprint(self) -> bytes | None:
        """Of the files' sizes and times and a few runs of samples. None if they cannot be read."""
        variable = self.variable
        try:
            stamps = [(each.st_size, int(each.st_mtime)) for each in map(os.stat, self.paths)]
            digest = hashlib.sha256(repr(stamps).encode())
            with self.opened() as readers:
                for start in np.linspace(0, np.subtract(variable.shape, 1), PROBES, dtype=int):
                    *rows, last = start.tolist()
                    run = slice(max(last + 1 - PROBE_SAMPLES, 0), last + 1)
                    box = (*(slice(row, row + 1) for row in rows), run)
                    for plane in read_box(variable, readers, box):
                        digest.update(plane.tobytes())
        except Exception:  # Whatever the cause, the samples can still be sent.
            return None
        return digest.digest()


@functools.lru_cache(64)
def _check_once(shared: SharedReaders) -> None:
    if not shared.is_seen():
        raise TensorzipError(
            "a worker does not see the input as the client did; share its path with every worker "
            "that joins, and leave the file as it is"
        )


class _SmallStream(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > MOST_BYTES:
            raise pickle.PicklingError("the reader holds its samples")
        return super().write(data)


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.files: list[OpenFile] = []
        self.paths: list[str] = []
        self.chunks: Shape = ()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | UnnamedArray):
            raise pickle.PicklingError("the reader holds its samples")
        if isinstance(value, ChunkCache):
            # Another process cannot share the cache, so it reads what is behind it.
            self.chunks = value.stored.chunks
            return getattr, (value.stored, "array")
        if isinstance(value, FileArray):
            # A worker has another working directory.
            self.paths.append(os.path.abspath(value.path))
            return FileArray, (self.paths[-1], value.shape, value.dtype, value.offset)
        if isinstance(value, OpenFile):
            self.files.append(value)
            self.paths.append(value.__reduce__()[1][1])
        return NotImplemented
