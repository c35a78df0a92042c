"""An array that is stored in chunks, each of which must be unpacked whole to read any of it."""

import itertools
import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorzip.core.dataset import BoxReader, Variable
from tensorzip.core.regions import Box, Grid, Shape
from tensorzip.storage.spool import Spool

BATCH_BYTES = 8 << 20
BATCH_CHUNKS = 1024
"""Libraries need kilobytes for each chunk of a read or a write, however small it is."""
UNPACKING_BYTES = 128 << 20
"""Threads unpack no more than this at once, or else a single chunk."""
_LEAST_RUN = 64


def batch_shape(chunks: Shape | None, shape: Shape, sample_bytes: int) -> Shape:
    """The whole chunks that one call to a library handles, as long as can be on the last axes."""
    sides = list(map(min, chunks, shape)) if chunks else [1] * len(shape)
    room = BATCH_BYTES // (math.prod(sides) * sample_bytes) or 1
    room = min(room, BATCH_CHUNKS) if chunks else room
    for axis in reversed(range(len(shape))):
        count = min(room, -(-shape[axis] // sides[axis]))
        sides[axis], room = min(shape[axis], sides[axis] * count), room // count
    return tuple(sides)


def is_read_in_place(chunks: Shape, is_compressed: bool) -> bool:
    """Whether HDF5 reads a box about as quickly from such chunks as from a copy of them."""
    return not is_compressed and chunks[-1] >= _LEAST_RUN and math.prod(chunks) >= _LEAST_RUN**2


def stored_chunks(array: Any) -> Shape | None:
    """The chunks of an array of h5py, Zarr, netCDF4 or xarray, if it is stored in any."""
    if isinstance(encoding := getattr(array, "encoding", None), dict):
        sides = {} if getattr(array, "_in_memory", False) else encoding.get("preferred_chunks")
        chunks: Any = sides and [sides.get(name, 1) for name in array.dims]
    else:
        chunks = array.chunking() if hasattr(array, "chunking") else getattr(array, "chunks", None)
    is_regular = isinstance(chunks, tuple | list) and all(isinstance(n, int) for n in chunks)
    return tuple(chunks) if chunks and is_regular and len(chunks) == len(array.shape) else None


@dataclass(frozen=True)
class ChunkedArray:
    array: BoxReader
    shape: Shape
    dtype: np.dtype
    chunks: Shape


class ChunkCache:
    """Reads any boxes from any threads, and unpacks each chunk once, when it is first needed."""

    def __init__(self, stored: ChunkedArray) -> None:
        self.stored = stored
        batch = batch_shape(stored.chunks, stored.shape, stored.dtype.itemsize)
        self._grid = Grid(stored.shape, batch)
        self._spool = Spool(Variable(stored.shape, stored.dtype), self._grid.edges)
        self._unpacked: set[int] = set()
        self._locks: dict[int, threading.Lock] = {}
        batch_bytes = math.prod(batch) * stored.dtype.itemsize
        self._room = threading.Semaphore(UNPACKING_BYTES // batch_bytes or 1)

    def __getitem__(self, box: Box) -> np.ndarray:
        numbers = list(self._grid.touching(box))
        # What another thread is at is left for last, so that the threads share the work.
        for waits, number in itertools.product((False, True), numbers):
            lock = self._locks.setdefault(number, threading.Lock())
            if number not in self._unpacked and lock.acquire(waits):
                try:
                    self._unpack(number)
                finally:
                    lock.release()
        return self._spool.readers()[0][box]

    def _unpack(self, number: int) -> None:
        if number not in self._unpacked:
            box = self._grid.box(number)
            with self._room:
                self._spool.put(box, (self.stored.array[box],))
            self._unpacked.add(number)
