"""A file that holds one array among other bytes, perhaps inside gzip or bzip2."""

import bz2
import gzip
import io
import math
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorzip.core.dataset import BoxReader, Description
from tensorzip.core.regions import Shape
from tensorzip.errors import InputError
from tensorzip.formats.common import checks, names, skeleton
from tensorzip.formats.common.names import Packing
from tensorzip.formats.common.sources import (
    READ_BYTES,
    FileSource,
    SlabStream,
    colour_axis,
    streamed,
)
from tensorzip.storage.file_array import FileArray
from tensorzip.storage.scratch import UnnamedArray

_MAGIC: dict[bytes, Packing] = {names.GZIP_MAGIC + b"\x08": "gzip", b"BZh": "bzip2"}
_QUICK_GZIP_LEVEL = 1  # As nibabel writes it.


@dataclass(frozen=True)
class Content:
    """The bytes of a file from `start` on, unpacked. Offsets count in these bytes."""

    path: Path
    packing: Packing = "raw"
    start: int = 0

    @classmethod
    def of(cls, path: Path) -> "Content":
        """A whole file, whose first bytes tell how it is packed."""
        return cls(path, _MAGIC.get(cls(path).head(3), "raw"))

    def head(self, count: int) -> bytes:
        """The first bytes, for telling the kind of file; nothing if they cannot be unpacked."""
        with self.open() as stream:
            try:
                return stream.read(count)
            except (OSError, EOFError, zlib.error):
                return b""

    @contextmanager
    def open(self) -> Iterator[Any]:
        with open(self.path, "rb") as file:
            rest = _Rest(file, self.start)
            if self.packing == "raw":
                yield rest
            else:
                with (gzip if self.packing == "gzip" else bz2).open(rest) as stream:
                    yield stream

    def size(self) -> int:
        """A packed file is unpacked to its end for this."""
        with checks.reading("the file"), self.open() as stream:
            return stream.seek(0, io.SEEK_END)

    def source(self, description: Description, offset: int | None, dtype: np.dtype) -> FileSource:
        """Its one variable starts at `offset`, or else ends it. All other bytes are a skeleton."""
        variable = description.variables[0]
        shape = variable.shape + colour_axis(variable)
        opener: Callable[[], AbstractContextManager[Any]] = self.open
        samples: BoxReader | SlabStream
        with ExitStack() as cleanup:
            if self.packing == "raw":
                size = self.size()
                offset = _placed(offset, variable.nbytes, size)
                samples = FileArray(self.path, shape, dtype, self.start + offset)
            elif offset is not None and self._claims_size(size := offset + variable.nbytes):
                samples = streamed(self.open, offset, dtype, is_last=True)
            else:
                # The skeleton is stored first, and may have bytes from behind the samples.
                file = cleanup.enter_context(tempfile.TemporaryFile(buffering=0))
                size = self._unpack(file)
                offset = _placed(offset, variable.nbytes, size)
                samples = UnnamedArray(shape=shape, dtype=dtype, offset=offset, file=file)
                opener = samples.opened
            placement = skeleton.Placement(offset, variable.nbytes, checks.is_big_endian(dtype))
            kept = skeleton.keep(opener, [placement], size)
            return FileSource(description, [samples], kept, cleanup=cleanup.pop_all())

    def _unpack(self, file: io.FileIO) -> int:
        with self.open() as stream, open(file.fileno(), "wb", closefd=False) as target:
            while True:
                # Only the reading is guarded, since a full disk is no fault of the input.
                with checks.reading("the compressed data"):
                    piece = stream.read(READ_BYTES)
                if not piece:
                    return target.tell()
                target.write(piece)

    def check_holds(self, offset: int, shape: Shape, dtype: np.dtype) -> None:
        """Refuse a file that ends before an array does, or that fails gzip's checksum."""
        if self.size() < offset + math.prod(shape) * dtype.itemsize:
            raise InputError(checks.CUT_SHORT)

    def _claims_size(self, size: int) -> bool:
        """gzip ends with the size of its content, which spares unpacking it twice."""
        with open(self.path, "rb") as file:
            file.seek(max(0, os.path.getsize(self.path) - 4))
            return self.packing == "gzip" and int.from_bytes(file.read(), "little") == size % 2**32


def _placed(offset: int | None, length: int, size: int) -> int:
    offset = max(0, size - length) if offset is None else offset
    if offset + length > size:
        raise InputError(checks.CUT_SHORT)
    return offset


class _Rest(io.RawIOBase):
    """A file from `start` on."""

    def __init__(self, file: io.BufferedReader, start: int) -> None:
        self._file, self._start = file, start
        file.seek(start)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset + self._start * (whence == io.SEEK_SET), whence) - self._start

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer)


def packed(file: BinaryIO, packing: str, gzip_level: int) -> AbstractContextManager[Any]:
    """A stream that packs into `file` whatever is written to it."""
    if packing == "gzip":
        return gzip.GzipFile("", "wb", gzip_level, file, mtime=0)
    return bz2.open(file, "wb") if packing == "bzip2" else nullcontext(file)


@contextmanager
def created(path: Path) -> Iterator[Any]:
    """A stream into a new file, which is packed as its suffix says."""
    packing = names.packing_of(path.name)
    with open(path, "wb") as file, packed(file, packing, _QUICK_GZIP_LEVEL) as stream:
        yield stream


@contextmanager
def created_for_editing(path: Path) -> Iterator[BinaryIO]:
    """The same for a writer that seeks back. What will be packed waits in a temporary file."""
    if names.packing_of(path.name) == "raw":
        with open(path, "wb") as file:
            yield file
        return
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        yield scratch
        scratch.seek(0)
        with created(path) as stream:
            shutil.copyfileobj(scratch, stream)
