"""Random access to samples that arrive in order: in memory if they are few, else on disk."""

import math
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tensorzip.dataset import BoxReader, Planes, Slab, Variable
from tensorzip.file_array import FileArray

MEMORY_BYTES = 96 << 20


class Spool:
    """Its files last as long as it does."""

    def __init__(self, variable: Variable) -> None:
        """`variable.shape[0]` is the most that will come, or UNKNOWN_LENGTH."""
        self._variable = variable
        self._frame = [(1, *shape[1:]) for shape in variable.plane_shapes]
        self._counts = [0] * len(self._frame)
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        sizes = [math.prod(shape) for shape in self._frame]
        fitting = MEMORY_BYTES // (sum(sizes) * variable.dtype.itemsize)
        frames = 0 if variable.shape[0] > fitting else variable.shape[0] or fitting
        self._buffers = [np.empty(frames * size, variable.dtype) for size in sizes]

    @property
    def length(self) -> int:
        return self._counts[0] // math.prod(self._frame[0])

    def append(self, planes: Planes) -> None:
        if self._buffers and self._counts[0] + planes[0].size > self._buffers[0].size:
            self._folder = tempfile.TemporaryDirectory(prefix="tensorzip-")
            weakref.finalize(self, self._folder.cleanup)
            for index, (buffer, count) in enumerate(zip(self._buffers, self._counts, strict=True)):
                self._write(index, buffer[:count])
            self._buffers = []
        for index, (plane, count) in enumerate(zip(planes, self._counts, strict=True)):
            if self._buffers:
                self._buffers[index][count : count + plane.size].reshape(plane.shape)[...] = plane
            else:
                self._write(index, plane)
            self._counts[index] += plane.size

    def readers(self) -> tuple[BoxReader, ...]:
        shapes = [(self.length, *frame[1:]) for frame in self._frame]
        if self._buffers:
            return tuple(
                buffer[:count].reshape(shape)
                for buffer, count, shape in zip(self._buffers, self._counts, shapes, strict=True)
            )
        return tuple(
            FileArray(self._path(index), shape, self._variable.dtype)
            for index, shape in enumerate(shapes)
        )

    def close(self) -> None:
        self._buffers = []
        if self._folder:
            self._folder.cleanup()

    def _path(self, index: int) -> Path:
        assert self._folder is not None
        return Path(self._folder.name, str(index))

    def _write(self, index: int, values: np.ndarray) -> None:
        with open(self._path(index), "ab") as file:
            file.write(
                np.ascontiguousarray(values, self._variable.dtype).reshape(-1).view(np.uint8).data
            )


def in_layers(slabs: Iterator[Slab], layer: Variable) -> Iterator[Spool]:
    """Whole frames, regrouped in layers of `layer.shape[0]`, or in one if that is unknown."""
    spool, depth = Spool(layer), layer.shape[0] or math.inf
    for _, planes in slabs:
        while len(planes[0]):
            count = int(min(len(planes[0]), depth - spool.length))
            spool.append(tuple(plane[:count] for plane in planes))
            planes = tuple(plane[count:] for plane in planes)
            if spool.length == depth:
                yield spool
                spool = Spool(layer)
    if spool.length:
        yield spool
