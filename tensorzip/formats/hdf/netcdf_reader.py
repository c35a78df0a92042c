"""Reads netCDF 3 and 4. Samples stay as stored: neither masked nor scaled."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import Description
from tensorzip.core.regions import Box
from tensorzip.errors import InputError
from tensorzip.formats.common import checks, selection
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import (
    CHUNK_ROW_BYTES,
    FileSource,
    OpenFile,
    chunked,
    scratch_file,
)
from tensorzip.formats.hdf import netcdf3, structure
from tensorzip.formats.hdf.netcdf_writer import COMPRESSIONS
from tensorzip.formats.hdf.structure import Node
from tensorzip.formats.hdf.values import Packer, pack_type

netcdf = extras.require("netCDF4", "netcdf", "netCDF")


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
                _set_cache(variable, CHUNK_ROW_BYTES)
                self.file.current = self.name, variable
            return variable[box]


def _set_cache(variable: Any, size: int) -> None:
    if variable is not None and _chunks(variable):
        variable.set_var_chunk_cache(size=size)


def _chunks(variable: Any) -> tuple[int, ...] | None:
    chunking = variable.chunking()
    return tuple(chunking) if isinstance(chunking, list) else None


def read(path: Path, options: ReadOptions) -> FileSource:
    with ExitStack() as cleanup, OpenFile.lock, checks.reading("the netCDF file"):
        with open(path, "rb") as raw:
            if netcdf3.required_bytes(raw) > path.stat().st_size:
                raise InputError(checks.CUT_SHORT)
        file = OpenFile(_open, str(path.absolute()))
        cleanup.callback(file.close)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            groups = list(_groups(file.handle))
        # The library skips variables of types that it cannot read, with only a warning.
        notes = [f"not kept: {checks.reason(Exception(w.message))}" for w in caught]
        found = {_path(g, name): v for g in groups for name, v in g.variables.items()}
        arrays = {name: _array(name, variable, notes) for name, variable in found.items()}
        choice = selection.choose(list(arrays.values()), options.variables)
        variables = [
            selection.describe(arrays[name], exact, _default_fill(found[name]))
            for name, exact in choice.variables.items()
        ]
        packer = Packer(cleanup.enter_context(scratch_file()))
        bounds = selection.referenced(list(arrays.values()))
        tree = {
            "model": file.handle.data_model,
            "groups": [_group_node(group, packer, notes) for group in groups],
            "arrays": [
                _array_node(array, found[name], packer, name in choice.variables, bounds)
                for name, array in arrays.items()
                if name not in choice.dropped
            ],
        }
        samples = [
            chunked(_VariableReader(file, v.name), v, _chunks(found[v.name])) for v in variables
        ]
        description = Description("netcdf", tuple(variables))
        kept = structure.attachments(tree, packer.stream)
        return FileSource(description, samples, kept, choice.notes + notes, cleanup.pop_all())


def _groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from _groups(child)


def _path(group: Any, name: str = "") -> str:
    return f"{group.path}/{name}".strip("/")


def _attributes(item: Any, notes: list[str]) -> dict[str, Any]:
    """Text is kept as its bytes, because older files are not all UTF-8."""
    attributes = {}
    for key in item.ncattrs():
        try:
            value = item.getncattr(key, encoding="latin-1")
        except KeyError:
            notes.append(f"not kept: the attribute {key} of {item.name}")
            continue
        if isinstance(value, list):
            value = [text.encode("latin-1").decode(errors="replace") for text in value]
        attributes[key] = _text(value.encode("latin-1")) if isinstance(value, str) else value
    return attributes


def _text(content: bytes) -> str | bytes:
    return content.decode() if content.isascii() else content


def _array(name: str, variable: Any, notes: list[str]) -> selection.Array:
    is_ragged = isinstance(variable.datatype, netcdf.VLType)
    dtype = np.dtype(object) if is_ragged else variable.dtype
    is_code = isinstance(variable.datatype, netcdf.EnumType)
    attributes = _attributes(variable, notes)
    return selection.Array(name, variable.shape, dtype, attributes, variable.dimensions, is_code)


def _default_fill(variable: Any) -> Any:
    """Readers take the library's own fill value as missing, except in bytes."""
    if variable.dtype.itemsize == 1:
        return None
    return np.array(netcdf.default_fillvals[variable.dtype.str[1:]], variable.dtype)


def _group_node(group: Any, packer: Packer, notes: list[str]) -> Node:
    types = [[n, "enum", t.dtype.str, t.enum_dict] for n, t in group.enumtypes.items()]
    types += [[n, "vlen", t.dtype.str] for n, t in group.vltypes.items() if t.dtype is not str]
    types += [[n, "compound", pack_type(t.dtype)] for n, t in group.cmptypes.items()]
    return {"name": _path(group)} | checks.without_defaults(
        attributes={key: packer.pack(value) for key, value in _attributes(group, notes).items()},
        dimensions={name: len(dimension) for name, dimension in group.dimensions.items()},
        unlimited=[name for name, dimension in group.dimensions.items() if dimension.isunlimited()],
        types=types,
    )


def _array_node(
    array: selection.Array, variable: Any, packer: Packer, is_variable: bool, bounds: set[str]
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
        node["blocks"] = structure.pack_blocks(packer, variable, array.shape, array.dtype.itemsize)
    return node
