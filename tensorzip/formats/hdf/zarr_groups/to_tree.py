"""A stored group as the tree that netCDF and HDF5 files are written from."""

import json
import posixpath
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorzip.core.dataset import Source
from tensorzip.errors import listing
from tensorzip.formats.common import cf, checks, support
from tensorzip.formats.hdf import structure, zarr_store
from tensorzip.formats.hdf.structure import Node
from tensorzip.formats.hdf.values import Packer, pack_type
from tensorzip.formats.hdf.zarr_groups.store import Store

_DOCUMENTS = {*zarr_store.DOCUMENTS, ".zgroup", ".zmetadata"}
# CF gives these the type of their variable, which JSON has forgotten.
_TYPED = {"missing_value", "valid_range", "valid_min", "valid_max", "flag_values", "flag_masks"}
_TEXT = np.dtype(object, metadata={"vlen": str})


def tree_of(source: Source, values: BinaryIO, notes: list[str], for_netcdf: bool) -> Node:
    with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder:
        store = Store(source, Path(folder))
        builder = _Builder(store, Packer(values), for_netcdf)
        tree = builder.tree()
    others = [name for name in store.listing.others if posixpath.basename(name) not in _DOCUMENTS]
    if lost := [*builder.lost, *others]:
        notes.append(f"left out, as this format has no place for them: {listing(lost)}")
    return structure.fitted(tree, source)


class _Builder:
    def __init__(self, store: Store, packer: Packer, for_netcdf: bool) -> None:
        self._store, self._packer, self._for_netcdf = store, packer, for_netcdf
        self._groups: dict[str, Node] = {}
        self._lengths: dict[tuple[str, str], int] = {}
        self.lost: list[str] = []

    def tree(self) -> Node:
        for name in ("", *self._store.listing.groups):
            self._group(name)
        arrays = {name: self._array(name) for name in self._store.arrays}
        # Coordinates come before the arrays beside and below them, which share their dimensions.
        by_depth = sorted(arrays.values(), key=lambda a: (a.name.count("/"), a.leaf not in a.axes))
        dimensions = {array.name: self._dimensions(array) for array in by_depth}
        bounds = support.bounds_among(by_depth)
        nodes: dict[str, Node] = {
            name: node | {"dimensions": dimensions[name], "bounds": array.leaf in bounds}
            for name, array in arrays.items()
            if (node := self._node(array))
        }
        scales = {name for name, node in nodes.items() if node["dimensions"] == [name]}
        for name, node in nodes.items():
            if not self._for_netcdf and name not in scales:
                node["scales"] = [[axis] * (axis in scales) for axis in node["dimensions"]]
        return {"groups": list(self._groups.values()), "arrays": list(nodes.values())}

    def _group(self, name: str) -> Node:
        if name not in self._groups:
            if name:
                self._group(posixpath.dirname(name))
            attributes = self._packed(self._store.attributes(name), None)
            self._groups[name] = {"name": name, "attributes": attributes, "dimensions": {}}
        return self._groups[name]

    def _array(self, name: str) -> cf.Array:
        documents = self._store.documents(name)
        array, variable = zarr_store.array_of(name, documents), self._store.variables.get(name)
        attributes = dict(array.attributes)
        if attributes.pop("_ARRAY_DIMENSIONS", None) is not None and ".zarray" in documents:
            fill = documents[".zarray"].get("fill_value")  # JSON has NaN only as a word.
            attributes["_FillValue"] = float(fill) if fill and array.dtype.kind == "f" else fill
        elif variable and variable.fill_values and not array.axes:
            attributes.setdefault("_FillValue", variable.fill_values[0])
        return replace(array, attributes=attributes, axes=variable.axes if variable else array.axes)

    def _dimensions(self, array: cf.Array) -> list[str]:
        """Within a group, a name stands for one dimension, which may be that of a group above."""
        home, found = posixpath.dirname(array.name), []
        for number, length in enumerate(array.shape):
            name = array.axes[number].replace("/", "_") if array.axes else f"dim_{number}"
            while self._lengths.setdefault((home, name), length) != length:
                name = f"{name}_{length}"
            group = self._group(home)["name"]
            while group and name not in self._groups[group]["dimensions"]:
                group = posixpath.dirname(group)
            if self._groups[group]["dimensions"].get(name) != length or array.leaf == name:
                group = home
            self._groups[group]["dimensions"][name] = length
            found.append(posixpath.join(group, name))
        return found

    def _node(self, array: cf.Array) -> Node | None:
        node: Node = {"name": array.name, "shape": array.shape}
        if variable := self._store.variables.get(array.name):
            dtype = checks.native(array.dtype)
            node |= {"chunks": structure.new_chunks(variable), "shuffle": True, "level": 1}
            node["compression"] = "zlib" if self._for_netcdf else "gzip"
        elif (values := self._values(array.name)) is not None:
            dtype = values.dtype
            node["blocks"] = [self._packer.pack(values)] * bool(values.size)
        else:
            self.lost.append(array.name)
            return None
        node["type"] = "text" if dtype.hasobject and self._for_netcdf else pack_type(dtype)
        return node | {"attributes": self._packed(array.attributes, dtype)}

    def _values(self, name: str) -> np.ndarray | None:
        values = self._store.values(name)
        if values is None or checks.is_numeric(values.dtype):
            return values if values is None else values.astype(checks.native(values.dtype))
        if values.dtype.kind in "cS" and (not self._for_netcdf or values.dtype == "S1"):
            return values
        if values.dtype.kind not in "SUTO":
            return None
        items = values.astype(object).flat
        texts = [
            each.decode(errors="replace") if isinstance(each, bytes) else each for each in items
        ]
        return np.array(texts, _TEXT).reshape(values.shape)

    def _packed(self, attributes: Any, dtype: np.dtype | None) -> Node:
        typed = {key: self._typed(key, value, dtype) for key, value in attributes.items()}
        return {key: self._packer.pack(value) for key, value in typed.items() if value is not None}

    def _typed(self, key: str, value: Any, dtype: np.dtype | None) -> Any:
        """Numbers and texts become those of the format, and anything else its JSON."""
        is_numeric = dtype is not None and dtype.kind in "iuf"
        if key == "_FillValue" and dtype is not None:
            is_held = is_numeric and value is not None and cf.holds(dtype, value)
            return np.array(value).astype(dtype) if is_held else None
        if isinstance(value, str):
            return value
        items = value if isinstance(value, list) else [value]
        if items and all(isinstance(item, str) for item in items):
            return items if self._for_netcdf else np.array(items, _TEXT)
        with suppress(OverflowError):
            if items and all(type(item) in (int, float) for item in items):
                numbers = np.array(value, float if float in map(type, items) else np.int64)
                if dtype and is_numeric and key in _TYPED and _is_of(numbers, dtype):
                    return numbers.astype(dtype)
                return numbers
        return json.dumps(value)


def _is_of(numbers: np.ndarray, dtype: np.dtype) -> bool:
    """Floats on an array of integers are in other units, and stay floats."""
    if dtype.kind == "f":
        return True
    return numbers.dtype.kind == "i" and np.array_equal(numbers.astype(dtype), numbers)
