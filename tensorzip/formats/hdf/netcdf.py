"""netCDF, by its kind of file. Each library is imported only for the files that need it."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorzip.core.dataset import Source
from tensorzip.formats.common import cf, names, skeleton
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sources import FileSource, scratch_file
from tensorzip.formats.hdf import netcdf3, structure
from tensorzip.formats.hdf.netcdf3_header import MODELS
from tensorzip.formats.hdf.values import Packer, Unpacker


def _is_version_3(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in MODELS


def read(path: Path, options: ReadOptions) -> FileSource:
    if _is_version_3(path):
        return netcdf3.read(path, options)
    from tensorzip.formats.hdf import netcdf4_reader

    return netcdf4_reader.read(path, options)


def paths(path: Path) -> list[Path]:
    if _is_version_3(path):
        return [path]
    from tensorzip.formats.hdf import hdf5_files

    return hdf5_files.paths(path)


def write(source: Source, path: Path, options: WriteOptions, model: str = "") -> list[str]:
    """Write the stored data model, such as NETCDF3_CLASSIC, unless `model` names another."""
    kept = skeleton.load(source)
    if kept and kept.fits and not model:
        return netcdf3.restore(source, kept, path)
    notes: list[str] = []
    with scratch_file() as values:
        tree = tree_of(source, values, notes)
        _add_history(source, tree, values)
        if tree.get("model") == structure.BEYOND_NETCDF:
            from tensorzip.formats.hdf import hdf5_writer

            return hdf5_writer.write_tree(source, tree, values, path)
        from tensorzip.formats.hdf import netcdf_writer

        netcdf_writer.write_tree(source, tree, values, path, model or tree.get("model", "NETCDF4"))
    return notes


def tree_of(
    source: Source, values: BinaryIO, notes: list[str], for_netcdf: bool = True
) -> structure.Node:
    """The groups and arrays of any source that has them, and else its variables alone."""
    if source.description.format in names.ZARR_GROUP_FORMATS:
        from tensorzip.formats.hdf.zarr_groups import files, to_tree

        if files.are_stored(source):
            return to_tree.tree_of(source, values, notes, for_netcdf)
    if kept := skeleton.load(source):
        return structure.fitted(netcdf3.stored_tree(source, kept, values), source)
    return structure.load(source, values, notes)


def _add_history(source: Source, tree: structure.Node, values: BinaryIO) -> None:
    if not source.loss:
        return
    attributes = tree["groups"][0].setdefault("attributes", {})
    packed = attributes.get(cf.HISTORY, "")
    is_empty = isinstance(packed, dict) and "empty" in packed
    old = "" if is_empty else Unpacker(values).unpack(packed)
    if not isinstance(old, np.ndarray):
        new = cf.history(source, old)
    elif old.dtype.kind in "SO":  # These are the two kinds of text as HDF5 has them.
        dtype = old.dtype if old.dtype.hasobject else bytes
        new = np.array(cf.history(source, old.tolist()), dtype)
    else:
        return
    values.seek(0, 2)
    attributes[cf.HISTORY] = Packer(values).pack(new)
