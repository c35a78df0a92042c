"""The source that readers return, and the ways in which it gets at samples."""

import io
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

import numpy as np

from tensorzip.core.dataset import (
    SLAB_BYTES,
    BoxReader,
    Description,
    Planes,
    Slab,
    Variable,
    slab_boxes,
)
from tensorzip.core.regions import Box, Shape, box_shape, whole
from tensorzip.errors import InputError
from tensorzip.formats.common.checks import CUT_SHORT, reading
from tensorzip.formats.common.record import OpenedSource
from tensorzip.storage.chunked_array import ChunkCache, ChunkedArray, is_read_in_place
from tensorzip.storage.regrouping import regrouped

# The most that is held at once so that each compressed chunk is handled only once.
CHUNK_ROW_BYTES = 64 << 20
# Decompressors return bytes that are then copied, which is quickest while they are in the cache.
READ_BYTES = 256 << 10

SlabStream = Callable[[Variable], Iterator[Slab]]


@dataclass
class FileSource(OpenedSource):
    description: Description
    samples: Sequence[BoxReader | ChunkedArray | SlabStream]
    """Each variable is an array with any colours on a last axis, or a way to stream it."""
    kept: Mapping[str, bytes | BinaryIO | Callable[[], BinaryIO]] = field(default_factory=dict)
    """The attachments. A function makes one only when it is asked for, and the source closes it."""
    notes: Sequence[str] = ()
    cleanup: ExitStack = field(default_factory=ExitStack)
    _caches: dict[int, ChunkCache] = field(default_factory=dict, init=False)
    _made: dict[str, BinaryIO] = field(default_factory=dict, init=False)

    def _samples(self, index: int) -> BoxReader | SlabStream:
        """Only the last cache is held here, so the others go when their readers are done."""
        samples = self.samples[index]
        if not isinstance(samples, ChunkedArray):
            return samples
        if index not in self._caches:
            self._caches = {index: ChunkCache(samples)}
        return self._caches[index]

    def close(self) -> None:
        self._caches = {}
        super().close()

    def readers(self, index: int) -> tuple[BoxReader, ...] | None:
        samples, colour = self._samples(index), self.description.variables[index].colour
        if callable(samples):
            return None
        return tuple(Channel(samples, i) for i in range(len(colour))) or (samples,)

    def slabs(self, index: int) -> Iterator[Slab]:
        samples, variable = self._samples(index), self.description.variables[index]
        return samples(variable) if callable(samples) else array_slabs(samples, variable)

    def attachments(self) -> Mapping[str, BinaryIO]:
        streams = {}
        for name, kept in self.kept.items():
            if callable(kept) and name not in self._made:
                self._made[name] = self.cleanup.enter_context(kept())
            content = self._made[name] if callable(kept) else kept
            streams[name] = io.BytesIO(content) if isinstance(content, bytes) else content
            streams[name].seek(0)
        return streams


@dataclass(frozen=True)
class Channel:
    """One colour of an array that has its colours on the last axis."""

    array: BoxReader
    index: int

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.array[(*box, slice(self.index, self.index + 1))][..., 0]


def colour_axis(variable: Variable) -> Shape:
    return (len(variable.colour),) if variable.colour else ()


def split_colours(variable: Variable, array: np.ndarray) -> Planes:
    array = np.asarray(array, variable.dtype)
    return tuple(np.moveaxis(array, -1, 0)) if variable.colour else (array,)


def array_slabs(array: BoxReader, variable: Variable) -> Iterator[Slab]:
    colours = whole(colour_axis(variable))
    for box in slab_boxes(variable):
        yield Slab(box, split_colours(variable, array[box + colours]))


def chunked(
    array: BoxReader, variable: Variable, chunks: Shape | None, is_compressed: bool = True
) -> BoxReader | ChunkedArray:
    """The samples of a variable that is stored in `chunks`, or else contiguously."""
    if not chunks or is_read_in_place(chunks, is_compressed):
        return array
    return ChunkedArray(array, variable.shape, variable.dtype, chunks)


def streamed(
    opener: Callable[[], AbstractContextManager[Any]],
    skip: int,
    dtype: np.dtype,
    is_last: bool = False,
) -> SlabStream:
    """Stream the samples that start `skip` bytes into a compressed stream.

    With `is_last`, nothing may follow them, as it would not be kept.
    """

    def slabs(variable: Variable) -> Iterator[Slab]:
        with reading("the compressed data"), opener() as stream:
            stream.seek(skip)
            for box in slab_boxes(variable):
                array = np.empty(box_shape(box) + colour_axis(variable), dtype)
                read_into(stream, array)
                # The checksum is tested on reaching the end.
                if _is_last(box, variable.shape) and stream.read(READ_BYTES) and is_last:
                    raise InputError("another gzip stream follows the samples; unpack it first")
                yield Slab(box, split_colours(variable, array))

    return slabs


def from_frames(frames: Callable[[], Iterator[np.ndarray]]) -> SlabStream:
    """Stream samples that come in C order in pieces of any size, such as pictures."""

    def slabs(variable: Variable) -> Iterator[Slab]:
        colours = colour_axis(variable)
        packed = Variable(variable.shape + colours, variable.dtype)
        boxes = list(slab_boxes(variable))
        pieces = ((picture,) for picture in frames())
        arrays = regrouped(pieces, packed, (box + whole(colours) for box in boxes))
        for box, (_, (array,)) in zip(boxes, arrays, strict=True):
            yield Slab(box, split_colours(variable, array))

    return slabs


def _is_last(box: Box, shape: Shape) -> bool:
    return tuple(side.stop for side in box) == shape


def read_into(stream: Any, array: np.ndarray, if_short: str = CUT_SHORT) -> None:
    """Fill a contiguous array with the stream's next bytes."""
    buffer = array.reshape(-1).view(np.uint8).data
    while buffer:
        count = stream.readinto(buffer[:READ_BYTES])
        if not count:
            raise InputError(if_short)
        buffer = buffer[count:]


def scratch_file() -> BinaryIO:
    """A place for an attachment, which moves from memory to disk if it grows large."""
    return cast(BinaryIO, tempfile.SpooledTemporaryFile(SLAB_BYTES))


class OpenFile:
    """A library's handle on a file. It is shared under `lock`, and reopens after pickling."""

    # The netCDF library is not thread-safe even across files, and h5py takes such a lock anyway.
    lock = threading.RLock()

    def __init__(self, opener: Callable[[str], Any], path: str) -> None:
        self._opener, self._path = opener, path
        self._handle: Any = None
        self.current: tuple[str, Any] = ("", None)
        """The array last read, by name. Only one is held, as each has a cache of chunks."""

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenFile, (self._opener, self._path)

    @property
    def handle(self) -> Any:
        with self.lock:
            if self._handle is None:
                self._handle = self._opener(self._path)
            return self._handle

    def close(self) -> None:
        with self.lock:
            if self._handle is not None:
                self._handle.close()
            self._handle, self.current = None, ("", None)
