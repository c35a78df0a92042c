"""Reads netCDF-4. Samples stay as stored: neither masked nor scaled."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import BoxReader, Description, Variable
from tensorzip.core.regions import Box
from tensorzip.formats import opaque
from tensorzip.formats.common import cf, checks, selection, support
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import FileSource, OpenFile, chunked, scratch_file
from tensorzip.formats.hdf import blocks, hdf5_files, hdf5_reader, structure
from tensorzip.formats.hdf.netcdf_writer import COMPRESSIONS
from tensorzip.formats.hdf.structure import Node
from tensorzip.formats.hdf.values import Packer, pack_type
from tensorzip.storage.chunked_array import ChunkedArray

netcdf = extras.require("netCDF4", "netcdf", "netCDF")

# The HDF5 filters that netCDF has: zlib, shuffle, checksum, szip, bzip2, blosc and zstd.
_FILTERS = {1, 2, 3, 4, 307, 32001, 32015}


def _open(path: str) -> Any:
    root = netcdf.Dataset(path)
    root.set_auto_maskandscale(False)
    root.set_auto_chartostring(False)
    return root


@dataclass(frozen=True)
class _VariableReader:
    file: OpenFile
    name: str

    def __getitem__(self, box: Box) -> np.ndarray:
        with self.file.lock, checks.reading(f"the variable {self.name}"):
            name, variable = self.file.current
            if name != self.name:
                _set_cache(variable, 0)
                variable = self.file.handle[self.name]
                _set_cache(variable, hdf5_files.CACHE_BYTES)
                self.file.current = self.name, variable
            return variable[box]


def _set_cache(variable: Any, size: int) -> None:
    if variable is not None and _chunks(variable):
        variable.set_var_chunk_cache(size=size)


def _chunks(variable: Any) -> tuple[int, ...] | None:
    chunking = variable.chunking()
    return tuple(chunking) if isinstance(chunking, list) else None


def _samples(file: OpenFile, stored: Any, variable: Variable) -> BoxReader | ChunkedArray:
    is_compressed = any((stored.filters() or {}).values())
    return chunked(_VariableReader(file, variable.name), variable, _chunks(stored), is_compressed)


def read(path: Path, options: ReadOptions) -> FileSource:
    with OpenFile.lock, checks.reading("the netCDF file"):
        needs = hdf5_files.needs_of(path, options)
        if not needs.links_out and set(needs.filters) <= _FILTERS:
            with suppress(_BeyondNetcdfError):
                return _read(path, needs.datasets, options)
        return hdf5_reader.read_as("netcdf", path, needs, options)


class _BeyondNetcdfError(Exception):
    """The library would leave a part of the file out, so it is read as HDF5."""


def _read(path: Path, datasets: int, options: ReadOptions) -> FileSource:
    with ExitStack() as cleanup:
        file = OpenFile(_open, str(path.absolute()))
        cleanup.callback(file.close)
        # The library skips what it cannot read, with at most a warning.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                groups = list(_groups(file.handle))
            except (OSError, RuntimeError, AttributeError, TypeError) as error:
                raise _BeyondNetcdfError from error
        found = {_path(g, name): v for g in groups for name, v in g.variables.items()}
        if len(found) != datasets or any(each.category is UserWarning for each in caught):
            raise _BeyondNetcdfError
        arrays = {name: _array(file, name, variable) for name, variable in found.items()}
        choice = selection.choose(list(arrays.values()), options)
        if not choice.variables:
            return opaque.read(path, options)
        variables = [
            cf.describe(arrays[name], exact, cf.netcdf_fill(arrays[name]))
            for name, exact in choice.variables.items()
        ]
        packer = Packer(cleanup.enter_context(scratch_file()))
        bounds = support.bounds_among(list(arrays.values()))
        tree = {
            "model": file.handle.data_model,
            "groups": [_group_node(group, packer) for group in groups],
            "arrays": [
                _array_node(array, found[name], packer, name in choice.variables, bounds)
                for name, array in arrays.items()
                if name not in choice.dropped
            ],
        }
        samples = [_samples(file, found[each.name], each) for each in variables]
        description = Description("netcdf", tuple(variables))
        kept = structure.attachments(tree, packer.stream)
        return FileSource(description, samples, kept, choice.notes, cleanup.pop_all())


def _groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from _groups(child)


def _path(group: Any, name: str = "") -> str:
    return f"{group.path}/{name}".strip("/")


def _attributes(item: Any) -> dict[str, Any]:
    attributes = {}
    try:
        for key in item.ncattrs():
            value = item.getncattr(key, encoding="latin-1")
            if isinstance(value, list):
                value = [text.encode("latin-1").decode() for text in value]
            elif isinstance(value, str):
                value = structure.text_or_bytes(value.encode("latin-1"))
            attributes[key] = value
    except (KeyError, AttributeError, UnicodeError) as error:
        raise _BeyondNetcdfError from error
    return attributes


def _array(file: OpenFile, name: str, variable: Any) -> cf.Array:
    is_ragged = isinstance(variable.datatype, netcdf.VLType)
    dtype = np.dtype(object) if is_ragged else variable.dtype
    is_code = isinstance(variable.datatype, netcdf.EnumType)
    attributes, samples = _attributes(variable), _VariableReader(file, name)
    return cf.Array(name, variable.shape, dtype, attributes, variable.dimensions, is_code, samples)


def _group_node(group: Any, packer: Packer) -> Node:
    types = [[n, "enum", t.dtype.str, t.enum_dict] for n, t in group.enumtypes.items()]
    types += [[n, "vlen", t.dtype.str] for n, t in group.vltypes.items() if t.dtype is not str]
    types += [[n, "compound", pack_type(t.dtype)] for n, t in group.cmptypes.items()]
    return {"name": _path(group)} | checks.without_defaults(
        attributes={key: packer.pack(value) for key, value in _attributes(group).items()},
        dimensions={name: len(dimension) for name, dimension in group.dimensions.items()},
        unlimited=[name for name, dimension in group.dimensions.items() if dimension.isunlimited()],
        types=types,
    )


def _array_node(
    array: cf.Array, variable: Any, packer: Packer, is_variable: bool, bounds: set[str]
) -> Node:
    filters = variable.filters() or {}
    compression = next((name for name in (*COMPRESSIONS, "szip", "blosc") if filters.get(name)), "")
    is_text, is_plain = variable.dtype is str, isinstance(variable.datatype, np.dtype)
    node = {
        "name": array.name,
        "type": "text" if is_text else pack_type(variable.dtype),
        "shape": array.shape,
        "dimensions": [_path(axis.group(), axis.name) for axis in variable.get_dims()],
    }
    node |= checks.without_defaults(
        attributes={key: packer.pack(value) for key, value in array.attributes.items()},
        named_type=not (is_plain or is_text) and variable.datatype.name,
        bounds=array.leaf in bounds,
        chunks=_chunks(variable),
        compression=compression if compression in ("", *COMPRESSIONS) else "zlib",
        level=filters.get("complevel"),
        shuffle=filters.get("shuffle"),
        checksum=filters.get("fletcher32"),
        no_fill=is_plain and filters and variable.get_fill_value() is None,
    )
    if not is_variable:
        node["blocks"] = blocks.pack(packer, variable, array.shape, array.dtype, _chunks(variable))
    return node
