"""Reads HDF5 files, MATLAB 7.3 among them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core.dataset import BoxReader, Description, Variable
from tensorzip.core.regions import Box
from tensorzip.errors import UnsupportedError
from tensorzip.formats import opaque
from tensorzip.formats.common import cf, checks, selection, support
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import FileSource, OpenFile, chunked, scratch_file
from tensorzip.formats.hdf import hdf5_files, structure
from tensorzip.formats.hdf.hdf5_files import Needs, h5py, open_dataset
from tensorzip.formats.hdf.hdf5_tree import Walker, own_fill
from tensorzip.storage.chunked_array import ChunkedArray
from tensorzip.storage.file_array import FileArray


@dataclass(frozen=True)
class _DatasetReader:
    file: OpenFile
    name: str

    def __getitem__(self, box: Box) -> np.ndarray:
        with self.file.lock, checks.reading(f"the dataset {self.name}"):
            if self.file.current[0] != self.name:
                self.file.current = self.name, open_dataset(self.file.handle, self.name)
            return self.file.current[1][box]


def read(path: Path, options: ReadOptions) -> FileSource:
    with checks.reading("the HDF5 file"):
        _refuse_older_formats(path)
        return read_as("hdf5", path, hdf5_files.needs_of(path, options), options)


def read_as(format_name: str, path: Path, needs: Needs, options: ReadOptions) -> FileSource:
    """A netCDF-4 file is also read here, where it holds more than netCDF can."""
    with ExitStack() as cleanup:
        opener = partial(hdf5_files.open_file, with_plugins=needs.check_filters())
        file = OpenFile(opener, str(path.absolute()))
        cleanup.callback(file.close)
        values = cleanup.enter_context(scratch_file())
        walker = Walker(file.handle, values)
        arrays = {
            name: replace(walker.array(name), samples=_DatasetReader(file, name))
            for name in walker.datasets
        }
        choice = selection.choose(list(arrays.values()), options)
        if not choice.variables and len(needs.files) == 1:
            return opaque.read(path, options)
        file.current = "", None
        tree = walker.tree(choice, support.bounds_among(list(arrays.values())))
        if format_name == "netcdf":
            tree["model"] = structure.BEYOND_NETCDF
        if size := file.handle.userblock_size:
            with open(path, "rb") as raw:
                tree["userblock"] = walker.packer.pack(np.frombuffer(raw.read(size), np.uint8))
        variables, samples = [], []
        for name, exact in choice.variables.items():
            dataset = file.handle[name]
            # A fill value of zero is only the usual background.
            variables.append(cf.describe(arrays[name], exact, own_fill(dataset) or None))
            samples.append(_samples(path, file, dataset, variables[-1], needs))
        description = Description(format_name, tuple(variables))
        notes = needs.notes + choice.notes + walker.notes()
        kept = structure.attachments(tree, values)
        return FileSource(description, samples, kept, notes, cleanup.pop_all())


def _refuse_older_formats(path: Path) -> None:
    with open(path, "rb") as file:
        head = file.read(10)
    if head.startswith(b"\x0e\x03\x13\x01"):
        raise UnsupportedError("HDF4 is not read; convert it with h4toh5")
    is_matlab = head.startswith(b"MATLAB") or path.suffix.lower() == ".mat"  # 4 has no signature.
    if is_matlab and head != b"MATLAB 7.3" and not h5py.is_hdf5(path):
        raise UnsupportedError("MATLAB files before version 7.3 are not read; save with -v7.3")


def _samples(
    path: Path, file: OpenFile, dataset: Any, variable: Variable, needs: Needs
) -> BoxReader | ChunkedArray:
    offset, kind = dataset.id.get_offset(), dataset.id.get_type()
    is_plain = kind == h5py.h5t.py_create(dataset.dtype) and dataset.id.get_storage_size()
    is_here = dataset.id.fileno == file.handle.id.fileno and not file.handle.userblock_size
    if offset is not None and is_plain and is_here:
        return FileArray(path, variable.shape, dataset.dtype, offset)
    reader, compressed = _DatasetReader(file, variable.name), needs.compressed_chunks(dataset)
    return chunked(reader, variable, compressed or dataset.chunks, bool(compressed))
