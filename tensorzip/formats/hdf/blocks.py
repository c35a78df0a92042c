"""An array that is not a variable, in runs of its first axis, so that it is never held whole."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core.dataset import SLAB_BYTES, Variable
from tensorzip.core.regions import Box, Grid, Shape, grid_boxes, whole
from tensorzip.formats.common.sources import CHUNK_ROW_BYTES
from tensorzip.formats.hdf.values import Packer
from tensorzip.storage.chunked_array import ChunkCache, ChunkedArray, batch_shape
from tensorzip.storage.spool import Spool


def pack(
    packer: Packer, array: Any, shape: Shape, dtype: np.dtype, chunks: Shape | None = None
) -> list[Any]:
    if not shape:
        return [packer.pack(array[...])]
    if not math.prod(shape):
        return []
    rows = max(1, SLAB_BYTES // (math.prod(shape[1:]) * dtype.itemsize))
    if chunks and _is_tall(shape, dtype, chunks):
        cache = ChunkCache(ChunkedArray(_AsBytes(array), shape, _as_bytes(dtype), chunks))
        boxes = grid_boxes(shape, (rows, *shape[1:]))
        return [packer.pack(cache[box].view(dtype)) for box in boxes]
    rows = max(1, rows // chunks[0]) * chunks[0] if chunks else rows
    return [packer.pack(array[start : start + rows]) for start in range(0, shape[0], rows)]


def placed(
    blocks: Iterable[np.ndarray], shape: Shape, chunks: Shape | None, scratch: Path
) -> Iterator[tuple[Any, np.ndarray]]:
    """The index and the values of each part to write, so that no chunk is compressed twice."""
    runs = _runs(blocks, shape)
    for index, block in runs:
        dtype = block.dtype
        if not (chunks and block.shape[1:] == shape[1:] and _is_tall(shape, dtype, chunks)):
            yield index, block
            continue
        grid = Grid(shape, batch_shape(chunks, shape, dtype.itemsize))
        with closing(Spool(Variable(shape, _as_bytes(dtype)), grid.edges, scratch)) as spool:
            for rows, part in itertools.chain([(index, block)], runs):
                spool.put((rows, *whole(shape[1:])), (part.view(_as_bytes(dtype)),))
            for box in grid.boxes():
                yield box, spool.readers()[0][box].view(dtype)


def _runs(blocks: Iterable[np.ndarray], shape: Shape) -> Iterator[tuple[Any, np.ndarray]]:
    start = 0
    for block in blocks:
        yield slice(start, start + len(block)) if shape else ..., block
        start += len(block) if shape else 0


def _is_tall(shape: Shape, dtype: np.dtype, chunks: Shape) -> bool:
    """Whether a row of chunks is too much to hold, and its elements can wait in a file."""
    row_bytes = min(chunks[0], shape[0]) * math.prod(shape[1:]) * dtype.itemsize
    return row_bytes > CHUNK_ROW_BYTES and chunks[0] > 1 and not (dtype.hasobject or dtype.shape)


def _as_bytes(dtype: np.dtype) -> np.dtype:
    """A spool would change the byte order of numbers, and the padding of records."""
    return np.dtype((np.void, dtype.itemsize))


@dataclass(frozen=True)
class _AsBytes:
    array: Any

    def __getitem__(self, box: Box) -> np.ndarray:
        values = self.array[box]
        return values.view(_as_bytes(values.dtype))
