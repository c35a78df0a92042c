"""Writes the arrays of any other source as Zarr 3, in the conventions that xarray reads."""

import base64
import math
import posixpath
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core.dataset import Source
from tensorzip.errors import OutputError, listing
from tensorzip.formats.common import cf, checks, names
from tensorzip.formats.common.sources import scratch_file
from tensorzip.formats.hdf import chunking, netcdf, structure, zarr
from tensorzip.formats.hdf.structure import Node, OutputArray
from tensorzip.formats.hdf.values import Unpacker

_FILL = "_FillValue"
# By these HDF5 and netCDF record dimensions, which Zarr has its own place for.
_INTERNAL = {
    "DIMENSION_LABELS", "_NCProperties", "_Netcdf4Coordinates", "_Netcdf4Dimid", "_nc3_strict",
}  # fmt: skip
_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_SMALL_CHUNK_BYTES, _KEPT_CHUNK_BYTES = 64 << 10, 4 << 20


def write(source: Source, path: Path) -> list[str]:
    """One array makes an array, unless it is netCDF's. Several make a group."""
    notes: list[str] = []
    with scratch_file() as values:
        tree = netcdf.tree_of(source, values, notes)
        is_lone = len(tree["arrays"]) == 1 and "model" not in tree
        writer = _Writer(source, Unpacker(values), path, is_lone)
        for node in tree["groups"]:
            writer.add_group(node)
        for array in structure.output_arrays(tree, source):
            writer.add_array(array)
    if not is_lone:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.library().consolidate_metadata(writer.store)
    lost = [*writer.lost, *(f"the link {link['name']}" for link in tree.get("links", ()))]
    return notes + [f"left out, as Zarr has no place for them: {listing(lost)}"] * bool(lost)


class _Writer:
    def __init__(self, source: Source, unpacker: Unpacker, path: Path, is_lone: bool) -> None:
        self._source, self._unpacker, self._scratch = source, unpacker, path.parent
        self._is_lone = is_lone
        self.store = zarr.library().storage.LocalStore(path)
        self.lost: list[str] = []
        self._lengths: dict[tuple[str, str], int] = {}

    def add_group(self, node: Node) -> None:
        attributes = self._attributes(node)
        if self._is_lone:
            self.lost += [f"the attribute {key} of /{node['name']}" for key in attributes]
            return
        if self._source.loss and not node["name"]:
            attributes[cf.HISTORY] = cf.history(self._source, attributes.get(cf.HISTORY, ""))
        name = node["name"] and _checked(node["name"])
        zarr.library().create_group(self.store, path=name, attributes=attributes)

    def add_array(self, output: OutputArray) -> None:
        node, attributes = output.node, self._attributes(output.node)
        if attributes.get("CLASS") == "DIMENSION_SCALE":
            del attributes["CLASS"]
            if str(attributes.pop("NAME", "")).startswith(_ONLY_A_DIMENSION):
                return
        if (dtype := self._dtype(node)) is None:
            self.lost.append(node["name"])
            return
        node["chunks"] = self._chunks(output, dtype)
        fill = self._fill(node, attributes, dtype)
        array = zarr.library().create_array(
            self.store,
            name=None if self._is_lone else _checked(node["name"]),
            shape=output.shape,
            dtype=str if dtype.kind == "T" else dtype,
            chunks=output.chunks,
            fill_value=fill,
            attributes=attributes,
            dimension_names=self._dimensions(output),
        )
        if output.index is not None:
            zarr.fill(self._source, output.index, array, self._scratch)
            return
        for box, block in output.blocks(self._source, self._unpacker, self._scratch):
            array[box] = _texts(block) if dtype.kind == "T" else block.astype(dtype, copy=False)

    def _dtype(self, node: Node) -> np.dtype | None:
        """Zarr has no references or ragged rows, and xarray reads no records from it."""
        kind = node["type"]
        if node["shape"] is None:
            return None
        if kind == "text" or (isinstance(kind, dict) and "text" in kind):
            return np.dtype("T")
        if isinstance(kind, dict) and "plain" not in kind:
            return None
        dtype = checks.native(self._unpacker.dtype(kind))
        is_known = checks.is_numeric(dtype) or dtype.kind == "S" or dtype.char in "FD"
        return dtype if is_known else None

    def _chunks(self, output: OutputArray, dtype: np.dtype) -> tuple[int, ...]:
        """A chunk is a file, so those of the source stay only if they are not small."""
        shape = tuple(max(1, side) for side in output.shape)
        own = tuple(map(min, output.chunks or (), shape))
        is_large = math.prod(own) * dtype.itemsize >= _SMALL_CHUNK_BYTES
        if own and is_large and not chunking.is_wasteful(shape, own, dtype.itemsize):
            return own
        if output.index is not None:
            return structure.new_chunks(self._source.description.variables[output.index])
        rows = max(1, _KEPT_CHUNK_BYTES // (math.prod(shape[1:]) * dtype.itemsize))
        return shape and (min(rows, shape[0]), *shape[1:])

    def _fill(self, node: Node, attributes: Node, dtype: np.dtype) -> Any:
        """The array's own fill value. xarray wants the attribute of a float in base64."""
        fill = attributes.pop(_FILL, None)
        if fill is None:
            is_kept = "fill" in node and checks.is_numeric(dtype)
            return self._unpacker.unpack(node["fill"]).item() if is_kept else None
        if not (checks.is_numeric(dtype) and cf.holds(dtype, fill)):
            self.lost.append(f"the {_FILL} of {node['name']}")
            return None
        fill = np.asarray(fill).astype(dtype).item()
        is_float = dtype.kind == "f"
        attributes[_FILL] = base64.b64encode(struct.pack("<d", fill)).decode() if is_float else fill
        return fill

    def _dimensions(self, output: OutputArray) -> list[str] | None:
        """In one group, a name stands for one length."""
        node, index = output.node, output.index
        axes = () if index is None else self._source.description.variables[index].axes
        if self._is_lone and not axes:
            return None
        listed = node.get("dimensions") or axes or [None] * len(output.shape)
        group, dimensions = posixpath.dirname(node["name"]), []
        for axis, (full, length) in enumerate(zip(listed, output.shape, strict=True)):
            name = posixpath.basename(full or f"dim_{axis}")
            # xarray lets a group inherit dimensions, so a made-up name has one length everywhere.
            scope = group if full else ""
            is_free = self._lengths.setdefault((scope, name), length) == length
            dimensions.append(name if is_free else f"{name}_{length}")
        return dimensions

    def _attributes(self, node: Node) -> Node:
        attributes = {}
        for key, packed in node.get("attributes", {}).items():
            try:
                if key not in _INTERNAL:
                    attributes[key] = _plain(self._unpacker.unpack(packed))
            except (KeyError, TypeError):  # References, records and the like have no JSON.
                self.lost.append(f"the attribute {key} of /{node['name']}")
        return attributes


def _checked(name: str) -> str:
    is_free = set(names.ZARR_DOCUMENTS).isdisjoint(name.split("/"))
    if not (names.is_inside(name) and is_free and "\\" not in name):
        raise OutputError(f"Zarr cannot hold the name {name!r}; choose another format")
    return name


def _plain(value: Any) -> Any:
    """An attribute as JSON has it. As in netCDF, a single number is no list."""
    if isinstance(value, np.ndarray) and value.dtype.kind != "V":
        value = value.item() if value.size == 1 else value.tolist()
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return _text(value)
    if not isinstance(value, str | int | float):
        raise TypeError(value)
    return value


def _text(content: bytes | str) -> str:
    """Older files are not all UTF-8."""
    try:
        return content if isinstance(content, str) else content.decode()
    except UnicodeError:
        return bytes(content).decode("latin-1")  # type: ignore[arg-type]


def _texts(block: Any) -> np.ndarray:
    block = np.asarray(block, object)
    return np.array(list(map(_text, block.flat)), "T").reshape(block.shape)
