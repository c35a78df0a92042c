"""Arrays to .tzp bytes and back."""

import io
import os
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.core import limits
from tensorzip.core.arguments import checked_integer
from tensorzip.core.dataset import ArraySource, Description, Source, Variable, find_variable
from tensorzip.core.notation import Spans
from tensorzip.core.regions import whole
from tensorzip.core.settings import Settings, rule_text
from tensorzip.decoder.archive import Archive
from tensorzip.decoder.brick_cache import SHARED, BrickCache
from tensorzip.decoder.selection import Selection
from tensorzip.errors import ArgumentError, TensorzipWarning, listing
from tensorzip.formats.common import checks
from tensorzip.formats.common.arrays import user_array
from tensorzip.lazy import LazyArray, check_fits_in_memory
from tensorzip.parallel import open_workers
from tensorzip.parallel.workers import Workers
from tensorzip.storage import ranges
from tensorzip.storage.chunked_array import ChunkCache, ChunkedArray, stored_chunks

if TYPE_CHECKING:
    from tensorzip.tensor import Model

Stored = bytes | bytearray | memoryview | str | os.PathLike[str] | BinaryIO
"""The bytes of a .tzp, its path, its URL, or a binary file object."""
StorageOptions = Mapping[str, Any] | None
"""For a URL: what fsspec passes to its file system, such as credentials or headers."""


def compress(
    array: Any, *, threads: int | None = None, scheduler: Any = None, **options: Any
) -> bytes:
    """Compress an array of up to 32 axes.

    `options` are named like the flags of `tensorzip encode`: one of `noise`, `psnr`, `rmse`,
    `rel_error`, `max_rel_error`, `ratio`, `size` and `ranks`; `max_error` or `lossless`; `effort`;
    `fill_value`; and with `ranks` also `tile`, `model`, `blocks`, `quantizer`, `core_bits`,
    `factor_bits`, `init`, `max_iter`, `tol` and `seed`. With no target, the RMSE is a quarter of
    the array's own noise. Ranks follow the array's shape. Notes come as TensorzipWarning.

    `scheduler` is the address of a Dask cluster to work on, or a `distributed.Client`. For a Dask
    array it defaults to the current client, if there is one.
    """
    from tensorzip.encoder.job import encode
    from tensorzip.parallel import dask_arrays

    settings, stream = Settings.of(**options), io.BytesIO()
    lazy = dask_arrays.as_dask_array(array)
    source = array_source(array if lazy is None else lazy)
    if unmatched := [rule for rule in settings.rules if not rule.matches("", "")]:
        raise ArgumentError(
            f"{listing(map(rule_text, unmatched))} matches nothing, as an array has no name; "
            "give one number, or lossless=True"
        )
    if lazy is not None and scheduler is None:
        scheduler = dask_arrays.current_client()
    with ExitStack() as cleanup:
        workers = cleanup.enter_context(open_workers(threads, scheduler))
        if lazy is not None and source.description.variables:
            limits.check_variable(source.description.variables[0])
            reader = cleanup.enter_context(dask_arrays.computed(lazy, workers))
            source = ArraySource(source.description, (reader,))
        encoded = encode(source, stream, settings, workers)
    for note in encoded.notes:
        warnings.warn(note, TensorzipWarning, stacklevel=2)
    return stream.getvalue()


def decompress(
    data: Stored,
    *,
    variable: str | None = None,
    region: Spans = (),
    frames: slice | int | None = None,
    downsample: int | tuple[int, ...] | None = None,
    ranks: int | tuple[int, ...] | None = None,
    blocks: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    storage_options: StorageOptions = None,
) -> np.ndarray:
    """The stored samples of a .tzp, with any colours on a last axis.

    The options are those of `tensorzip decode`. `variable` picks one of several by name.
    """
    container = open_container(data, storage_options)
    if container.description.is_opaque:
        if any(each not in (None, ()) for each in (region, frames, downsample, ranks, blocks)):
            raise ArgumentError("this array was carried as it is, and decodes only as a whole")
        return _carried_array(container)
    name = container.description.variables[pick_variable(container.description, variable)].name
    selection = Selection.of(region, frames, downsample, ranks, blocks, (name,))
    with (
        open_workers(threads, scheduler) as workers,
        Archive(container, workers, selection) as archive,
    ):
        index = pick_variable(archive.description, name)
        shaped = archive.description.variables[index]
        check_fits_in_memory(shaped)
        if not selection.is_cropped:
            archive.check_other_records()
        return user_array(shaped, archive.read(index), whole(shaped.shape))


def open(
    data: Stored,
    *,
    variable: str | None = None,
    threads: int | None = None,
    cache_bytes: int | None = None,
    storage_options: StorageOptions = None,
) -> LazyArray | np.ndarray:
    """An array that decodes only the bricks that an index touches.

    It keeps recent bricks, up to `cache_bytes`. By default, all arrays share 512 MiB.
    One that was carried as it is, such as a scalar, has no bricks and comes as a NumPy array.
    """
    container = open_container(data, storage_options)
    if container.description.is_opaque:
        return _carried_array(container)
    index = pick_variable(container.description, variable)
    return LazyArray(container, index, threads, brick_cache(cache_bytes))


def stats(data: Stored, *, storage_options: StorageOptions = None) -> dict[str, Any]:
    """What `tensorzip stats --json` prints: the sizes and errors that the encoder measured."""
    return Report.of(open_container(data, storage_options)).as_dict()


def verify(
    data: Stored, *, threads: int | None = None, storage_options: StorageOptions = None
) -> list[str]:
    """Return what keeps a .tzp from being restored to its own kind of file, if anything.

    It checks every checksum, decodes every brick, and tries the format's writer.
    """
    from tensorzip.decoder.verification import find_problems

    return find_problems(open_container(data, storage_options, salvage=True), Workers(threads))


def read_model(
    data: Stored,
    *,
    variable: str | None = None,
    tile: int = 0,
    storage_options: StorageOptions = None,
) -> "Model":
    """The model in a file that was encoded with `ranks`, with the axes of `decompress`'s array.

    Subsampled chroma is repeated in it and scaled to keep its norm, which `reconstruct_plane`
    undoes.
    """
    from tensorzip.codec.model.record import core_of, with_core

    container = open_container(data, storage_options)
    decoder = Archive(container, Workers(1)).decoders[
        pick_variable(container.description, variable)
    ]
    if decoder.model_grid is None:
        raise ArgumentError("this file has no single model; encode it with ranks")
    model = decoder.model(checked_integer("tile", tile, 0, decoder.model_grid.count - 1)).model
    if not decoder.variable.transposed:
        return model
    axes, core = len(decoder.variable.shape), core_of(model)
    order = [*range(axes)[::-1], *range(axes, len(model.factors))]
    model = replace(model, factors=tuple(model.factors[axis] for axis in order))
    if core.ndim == 1:
        return model
    blocks = tuple(tuple(np.take(ranks, order).tolist()) for ranks in model.blocks)
    return with_core(replace(model, blocks=blocks), core.transpose(order))  # type: ignore[arg-type]


def _carried_array(container: Container) -> np.ndarray:
    from tensorzip.formats import npy

    with Archive(container, Workers(1)) as archive:
        return npy.carried_array(archive)


def array_source(array: Any) -> Source:
    """NumPy arrays, and others that can be sliced (HDF5, Zarr, Dask), are read by brick."""
    if np.ma.is_masked(array):
        raise ArgumentError(
            "array has masked samples; pass array.filled(value) and fill_value=value"
        )
    if isinstance(array, np.ndarray) or not isinstance(getattr(array, "dtype", None), np.dtype):
        array = np.asarray(array)
    if 0 in array.shape or not array.shape:
        from tensorzip.formats import npy

        checks.checked_dtype((1,), array.dtype)
        return npy.carried_source(np.asarray(array))
    variable = Variable(tuple(array.shape), array.dtype.newbyteorder("="))
    if isinstance(array, np.ndarray) and array.flags.f_contiguous and not array.flags.c_contiguous:
        array = array.T
        variable = replace(variable, shape=array.shape, fastest_first=True, transposed=True)
    if chunks := stored_chunks(array):
        array = ChunkCache(ChunkedArray(array, variable.shape, variable.dtype, chunks))
    return ArraySource(Description("array", (variable,)), (array,))


def brick_cache(cache_bytes: int | None) -> BrickCache:
    if cache_bytes is None:
        return SHARED
    return BrickCache(checked_integer("cache_bytes", cache_bytes, 0))


def open_container(
    data: Stored, storage_options: StorageOptions = None, salvage: bool = False
) -> Container:
    if isinstance(data, str) and ranges.is_url(data):
        return Container(ranges.RemoteFile(data, storage_options), salvage)
    if storage_options:
        raise ArgumentError("storage_options are for a URL, such as s3://bucket/run.tzp")
    if isinstance(data, bytes | bytearray | memoryview):
        return Container(bytes(data), salvage)
    if hasattr(data, "read"):
        return Container(ranges.of_file_object(data), salvage)
    if isinstance(data, str | os.PathLike):
        return Container(os.path.abspath(data), salvage)
    raise ArgumentError(
        "data must be the bytes of a .tzp, its path, its URL or a binary file object, "
        f"not {type(data).__name__}"
    )


def pick_variable(description: Description, name: str | None) -> int:
    """The index of the variable of this name or, with no name, of the only one that is data."""
    variables = description.variables
    if name is not None:
        return find_variable([each.name for each in variables], name)
    matches = [i for i, each in enumerate(variables) if not each.exact or len(variables) == 1]
    if len(matches) != 1:
        names = ", ".join(repr(each.name) for each in variables[:20])
        raise ArgumentError(
            f"variable must name one of the file's arrays: {names or 'it has none'}"
        )
    return matches[0]
