"""Dask arrays as sources. Bricks are read several times, but each chunk is computed once."""

import bisect
import itertools
import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.dataset import Box, BoxReader, Shape, box_shape, whole
from tensorzip.errors import ArgumentError
from tensorzip.file_array import FileArray
from tensorzip.grid import shifted
from tensorzip.pipeline.workers import Workers


def as_dask_array(array: Any) -> Any:
    """The Dask array that `array` is, or that it wraps as xarray's do. Otherwise None."""
    module = sys.modules.get("dask.array")
    if module is None or not sys.modules["dask"].is_dask_collection(array):
        return None
    array = array if isinstance(array, module.Array) else getattr(array, "data", None)
    if not isinstance(array, module.Array):
        return None
    if math.isnan(array.size):
        raise ArgumentError("array has an unknown shape; call its compute_chunk_sizes first")
    if isinstance(array._meta, np.ma.MaskedArray):
        raise ArgumentError("array is masked; pass dask.array.ma.filled(array) and fill_value")
    return array


def current_client() -> Any:
    """The `distributed.Client` on which Dask would compute, if there is one."""
    if module := sys.modules.get("distributed"):
        with suppress(ValueError):
            return module.default_client()
    return None


@contextmanager
def computed(array: Any, workers: Workers) -> Iterator[BoxReader]:
    """The chunks wait on the cluster's workers, or without a cluster in a temporary file."""
    from tensorzip.pipeline.cluster import ClusterArray, ClusterWorkers

    if isinstance(workers, ClusterWorkers):
        yield ClusterArray(workers.client, array)
        return
    with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder:
        file = _ChunkFile(Path(folder, "chunks"), array.chunks, array.dtype)
        array.store(file, lock=False, scheduler="threads", num_workers=workers.threads)
        yield file


class _ChunkFile:
    """Each chunk is contiguous, so that chunks can be written in any order."""

    def __init__(self, path: Path, chunks: tuple[Shape, ...], dtype: np.dtype) -> None:
        self._path, self._dtype = path, dtype.newbyteorder("=")
        self._edges = [sorted({0, *itertools.accumulate(sides)}) for sides in chunks]
        path.touch()

    def __setitem__(self, chunk: Box, values: np.ndarray) -> None:
        self._stored(chunk)[whole(box_shape(chunk))] = values

    def __getitem__(self, box: Box) -> np.ndarray:
        result = np.empty(box_shape(box), self._dtype)
        for chunk in itertools.product(*map(_touching, self._edges, box)):
            common = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(box, chunk, strict=True)
            )
            result[shifted(common, box)] = self._stored(chunk)[shifted(common, chunk)]
        return result

    def _stored(self, chunk: Box) -> FileArray:
        shape, lengths = box_shape(chunk), [edges[-1] for edges in self._edges]
        before = sum(
            math.prod(shape[:axis]) * side.start * math.prod(lengths[axis + 1 :])
            for axis, side in enumerate(chunk)
        )
        return FileArray(self._path, shape, self._dtype, before * self._dtype.itemsize)


def _touching(edges: list[int], side: slice) -> list[slice]:
    near = edges[
        bisect.bisect_right(edges, side.start) - 1 : bisect.bisect_left(edges, side.stop) + 1
    ]
    return list(map(slice, near, near[1:]))
