"""Dask arrays as sources. Bricks are read several times, but each chunk is computed once."""

import itertools
import math
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np

from tensorzip.core.dataset import BoxReader, Variable
from tensorzip.core.regions import Box
from tensorzip.errors import ArgumentError
from tensorzip.parallel.workers import Workers
from tensorzip.storage.spool import Spool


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
    """The chunks wait on the cluster's workers, or without a cluster in a spool."""
    if not workers.shares_memory:
        from tensorzip.parallel.cluster import ClusterArray, ClusterWorkers

        assert isinstance(workers, ClusterWorkers)
        yield ClusterArray(workers.scheduler, array)
        return
    variable = Variable(array.shape, array.dtype.newbyteorder("="))
    edges = [sorted({0, *itertools.accumulate(sides)}) for sides in array.chunks]
    with closing(Spool(variable, edges)) as spool:
        array.store(_Store(spool), lock=False, scheduler="threads", num_workers=workers.threads)
        yield spool.readers()[0]


class _Store:
    """A spool as Dask writes to it."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def __setitem__(self, chunk: Box, values: np.ndarray) -> None:
        self._spool.put(chunk, (values,))
