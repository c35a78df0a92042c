"""Zarr, by its kind: one array, a group, or the conversion of another source."""

from pathlib import Path

from tensorzip.core.dataset import Source
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import attachment_bytes
from tensorzip.formats.common.sources import FileSource
from tensorzip.formats.hdf import zarr, zarr_store
from tensorzip.formats.hdf.zarr_groups import files, from_tree, listing, reader, writer


def _is_group(path: Path) -> bool:
    return path.is_dir() and not zarr_store.is_array(path)


def read(path: Path, options: ReadOptions) -> FileSource:
    return reader.read(path, options) if _is_group(path) else zarr.read(path, options)


def paths(path: Path) -> list[Path]:
    return listing.paths(path) if _is_group(path) else zarr_store.paths(path)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    if files.are_stored(source):
        return writer.write(source, path)
    if source.description.format == "zarr" and (stored := attachment_bytes(source, "documents")):
        return zarr.write(source, stored, path)
    return from_tree.write(source, path)
