"""A .tzp as xarray's datasets, whose variables decode on demand."""

import os
from typing import Any

import numpy as np
import xarray
from xarray.backends import AbstractDataStore, BackendArray, StoreBackendEntrypoint
from xarray.core import indexing

from tensorzip import api
from tensorzip.core.indexing import Indexable
from tensorzip.core.regions import Shape
from tensorzip.decoder.archive import Archive
from tensorzip.integrations.real_values import RealValues
from tensorzip.integrations.xarray_outlines import Outline, outlines_of
from tensorzip.lazy import LazyArray
from tensorzip.parallel.workers import Workers


def open_groups(
    data: Any,
    *,
    with_children: bool,
    group: str | None = None,
    threads: int | None = None,
    cache_bytes: int | None = None,
    storage_options: api.StorageOptions = None,
    **decoding: Any,
) -> dict[str, xarray.Dataset]:
    """The datasets by their paths, where `group` is the root."""
    data = os.path.expanduser(data) if isinstance(data, str) else data
    container, cache = api.open_container(data, storage_options), api.brick_cache(cache_bytes)
    with Archive(container, Workers(1)) as archive:
        outlines = outlines_of(archive, (group or "").strip("/"), with_children)
    datasets = {}
    for path, outline in outlines.items():
        for name, index in outline.indices.items():
            samples: Indexable
            samples = stored = LazyArray(container, index, threads, cache)
            if name in outline.rescales:
                variable = container.description.variables[index]
                samples = RealValues(stored, variable, outline.rescales[name])
            outline.variables[name] = _filled(outline.variables[name], samples, stored.brick_sides)
        datasets[path] = StoreBackendEntrypoint().open_dataset(_Store(outline), **decoding)
    return datasets


def _filled(
    empty: xarray.Variable, samples: Indexable, sides: tuple[Shape, ...]
) -> xarray.Variable:
    chunks = dict(zip(empty.dims, sides, strict=True))
    encoding = empty.encoding | {"preferred_chunks": chunks, "original_shape": samples.shape}
    data = indexing.LazilyIndexedArray(_Samples(samples, empty.dtype))
    return xarray.Variable(empty.dims, data, empty.attrs, encoding)


class _Samples(BackendArray):
    """The type is the file's own, which is signed where `_Unsigned` says that it is not."""

    def __init__(self, samples: Indexable, dtype: np.dtype) -> None:
        self._samples, self.shape, self.dtype = samples, samples.shape, dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        return self._samples.outer(key).astype(self.dtype, copy=False)


class _Store(AbstractDataStore):
    """Through this, xarray decodes the variables as it does those of any file."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline

    def get_variables(self) -> Any:
        return self._outline.variables

    def get_attrs(self) -> Any:
        return self._outline.attributes

    def get_encoding(self) -> Any:
        return self._outline.encoding
