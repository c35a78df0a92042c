"""A C-ordered array in a file, read and written by box without keeping pages mapped."""

import math
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tensorzip.core.regions import Box, Shape, box_shape, grid_boxes
from tensorzip.errors import InputError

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
        if result.size == 0:
            return result
        first, span = self._extent(box)
        with open(self.path, "rb") as file:
            if first + span > os.fstat(file.fileno()).st_size:
                raise InputError("the file is cut short; copy or export it again")
            if span == result.nbytes:  # Contiguous: one read is cheaper than page faults.
                file.seek(first)
                file.readinto(result.data)
                return result if self.dtype.isnative else result.byteswap(inplace=True)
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

    def _extent(self, box: Box) -> tuple[int, int]:
        """Where a box starts in the file, and how many bytes lie between there and its end."""
        start = self._position([side.start for side in box])
        last = self._position([side.stop - 1 for side in box])
        return start, last + self.dtype.itemsize - start

    def _windows(self, box: Box) -> Iterator[tuple[Box, int, int]]:
        """Parts of `box`, relative to it, each with the file range that holds it."""
        strides = self._strides
        cell = tuple(max(1, WINDOW_BYTES // stride) for stride in strides)
        for part in grid_boxes(box_shape(box), cell):
            sides = zip(box, part, strict=True)
            placed = tuple(slice(b.start + p.start, b.start + p.stop) for b, p in sides)
            yield part, *self._extent(placed)

    @staticmethod
    def _map(file: BinaryIO, start: int, span: int) -> mmap.mmap:
        lead = start % mmap.ALLOCATIONGRANULARITY
        return mmap.mmap(file.fileno(), lead + span, access=mmap.ACCESS_READ, offset=start - lead)

    def _view(self, pages: mmap.mmap, start: int, shape: Shape) -> np.ndarray:
        lead = start % mmap.ALLOCATIONGRANULARITY
        return np.ndarray(shape, self.dtype, pages, lead, self._strides)
