"""A C-ordered array in a file, read and written by box.

The file is never mapped: touching a mapped page kills the process if the file was cut meanwhile.
"""

import math
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import FileIO

import numpy as np

from tensorzip.core.caching import cached_property
from tensorzip.core.regions import Box, Shape, box_shape
from tensorzip.errors import InputError
from tensorzip.storage.files import reserve

WINDOW_BYTES = 1 << 20
"""What is read at once to pick a box's samples from, so that it stays in the cache."""
CALL_BYTES = 8 << 10
"""A read costs about as much as copying this many bytes more."""


@dataclass(frozen=True)
class FileArray:
    """Samples of `dtype`, in any byte order, that start `offset` bytes into the file at `path`."""

    path: str | os.PathLike[str]
    shape: Shape
    dtype: np.dtype
    offset: int = 0

    def __getitem__(self, box: Box) -> np.ndarray:
        result = np.empty(box_shape(box), self.dtype.newbyteorder("="))
        if result.size == 0:
            return result
        shape, strides = result.shape, self._strides
        # Each read spans the axes from one on, with whatever lies between their samples.
        axis = min(
            range(len(shape)),
            key=lambda n: math.prod(shape[:n]) * (CALL_BYTES + _span(shape[n:], strides[n:])),
        )
        blocks = result.view(self.dtype).reshape(-1, *shape[axis:])
        with self.opened() as file:
            _read_blocks(file, self._starts(box, axis), blocks, strides[axis:])
        return result if self.dtype.isnative else result.byteswap(inplace=True)

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        """Each run of the box that is contiguous in the file takes one write."""
        runs = self.runs(box, values)
        with self.opened("r+") as file:
            reserve(file.fileno(), runs[0][0], runs[-1][0] + len(runs[-1][1]) - runs[0][0])
            for start, run in runs:
                write_at(file, start, run)

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def runs(self, box: Box, values: np.ndarray) -> list[tuple[int, memoryview]]:
        """The position and the bytes of each part of a box that is contiguous in the file."""
        shape = box_shape(box)
        axis = max((n for n, side in enumerate(shape) if side < self.shape[n]), default=0)
        content = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8).data
        size = shape[axis] * self._strides[axis]
        parts = (content[at : at + size] for at in range(0, len(content), size))
        return list(zip(self._starts(box, axis), parts, strict=True))

    def opened(self, mode: str = "r") -> AbstractContextManager[FileIO]:
        return FileIO(self.path, mode)

    @cached_property
    def _strides(self) -> Shape:
        return tuple(
            math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize
            for axis in range(len(self.shape))
        )

    def _starts(self, box: Box, axis: int) -> list[int]:
        """Where each block of the box starts, if a block spans the axes from `axis` on."""
        strides = self._strides
        starts = [self.offset + sum(s.start * step for s, step in zip(box, strides, strict=True))]
        for side, step in zip(box_shape(box)[:axis], strides, strict=False):
            starts = [at for start in starts for at in range(start, start + side * step, step)]
        return starts


def write_at(file: FileIO, start: int, content: memoryview) -> None:
    file.seek(start)
    while content:
        content = content[file.write(content) :]


def _span(shape: Shape, strides: Shape) -> int:
    """The bytes from a block's first sample to the end of its last."""
    return sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)) + strides[-1]


def _read_blocks(file: FileIO, starts: list[int], blocks: np.ndarray, strides: Shape) -> None:
    length, inner = blocks.shape[1], blocks.shape[2:]
    if (size := blocks[0].nbytes) == _span(blocks.shape[1:], strides):
        content = blocks.reshape(-1).view(np.uint8).data
        for at, start in zip(range(0, blocks.nbytes, size), starts, strict=True):
            _read(file, start, content[at : at + size])
        return
    rows = min(length, max(1, WINDOW_BYTES // strides[0]))
    buffer = np.empty(_span((rows, *inner), strides), np.uint8)
    window: np.ndarray = np.ndarray((rows, *inner), blocks.dtype, buffer, 0, strides)
    for row in range(0, length, rows):
        count, offset = min(rows, length - row), row * strides[0]
        content, found = buffer.data[: buffer.size - (rows - count) * strides[0]], window[:count]
        for start, block in zip(starts, blocks[:, row : row + count], strict=True):
            _read(file, start + offset, content)
            block[...] = found


def _read(file: FileIO, start: int, buffer: memoryview) -> None:
    file.seek(start)
    while (count := file.readinto(buffer)) < len(buffer):
        if not count:
            raise InputError("the file is cut short; copy or export it again")
        buffer = buffer[count:]
