"""A C-ordered array in a file, read and written by box without keeping pages mapped."""

import math
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tensorzip.dataset import Box, Shape, box_shape, grid_boxes

# Mapped pages count as resident memory, so no mapping spans more than this.
WINDOW_BYTES = 16 << 20


@dataclass(frozen=True)
class FileArray:
    """Samples of `dtype`, in any byte order, that start `offset` bytes into the file at `path`."""

    path: str | os.PathLike[str]
    shape: Shape
    dtype: np.dtype
    offset: int = 0

    def __getitem__(self, box: Box) -> np.ndarray:
        result = np.empty(box_shape(box), self.dtype.newbyteorder("="))
        with open(self.path, "rb", buffering=0) as file:
            for part, start, span in self._windows(box):
                result[part] = self._view(self._map(file, start, span), start, box_shape(part))
        return result

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        """Write a box that is contiguous in the file. A full disk raises, which a map would not."""
        with open(self.path, "r+b") as file:
            file.seek(self._position([side.start for side in box]))
            file.write(np.ascontiguousarray(values, self.dtype).data)

    @property
    def _strides(self) -> Shape:
        return tuple(
            math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize
            for axis in range(len(self.shape))
        )

    def _position(self, index: list[int]) -> int:
        return self.offset + sum(i * step for i, step in zip(index, self._strides, strict=True))

    def _windows(self, box: Box) -> Iterator[tuple[Box, int, int]]:
        """Parts of `box`, relative to it, each with the file range that holds it."""
        strides = self._strides
        cell = tuple(max(1, WINDOW_BYTES // stride) for stride in strides)
        for part in grid_boxes(box_shape(box), cell):
            start = self._position([b.start + p.start for b, p in zip(box, part, strict=True)])
            last = self._position([b.start + p.stop - 1 for b, p in zip(box, part, strict=True)])
            yield part, start, last + self.dtype.itemsize - start

    @staticmethod
    def _map(file: BinaryIO, start: int, span: int) -> mmap.mmap:
        lead = start % mmap.ALLOCATIONGRANULARITY
        return mmap.mmap(file.fileno(), lead + span, access=mmap.ACCESS_READ, offset=start - lead)

    def _view(self, pages: mmap.mmap, start: int, shape: Shape) -> np.ndarray:
        lead = start % mmap.ALLOCATIONGRANULARITY
        return np.ndarray(shape, self.dtype, pages, lead, self._strides)
