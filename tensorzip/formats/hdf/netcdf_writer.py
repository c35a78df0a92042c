"""Writes netCDF 3 and 4 from a tree, through the library."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import Source
from tensorzip.errors import OutputError
from tensorzip.formats.common import cf, checks
from tensorzip.formats.common.sources import OpenFile
from tensorzip.formats.hdf import netcdf3_header, structure
from tensorzip.formats.hdf.structure import Node, OutputArray
from tensorzip.formats.hdf.values import Unpacker

netcdf = extras.require("netCDF4", "netcdf", "netCDF")

COMPRESSIONS = ("zlib", "zstd", "bzip2")
# The library casts a _FillValue to its variable's type, and so would turn NaN into 0. Such a
# value is written under this name, which is then replaced.
_MISFIT = "_FillValu?"


def write_tree(source: Source, tree: Node, values: BinaryIO, path: Path, model: str) -> None:
    arrays, unpacker = structure.output_arrays(tree, source), Unpacker(values)
    with OpenFile.lock:
        root = netcdf.Dataset(str(path.absolute()), "w", format=model)
    try:
        with OpenFile.lock:
            targets = _define(root, tree, arrays, unpacker)
        for array, target in zip(arrays, targets, strict=True):
            for box, block in array.blocks(source, unpacker, path.parent):
                with _writing():
                    target[box] = block
            with _writing():
                if array.extremes and not isinstance(target.actual_range, str | list):
                    target.setncattr(cf.ACTUAL_RANGE, array.new_range(source, target.actual_range))
                if array.chunks:
                    target.set_var_chunk_cache(size=0)
    finally:
        _close(root)
    if model.startswith("NETCDF3"):
        _rename_misfits(path)


def _rename_misfits(path: Path) -> None:
    with open(path, "r+b") as file:
        for entry in netcdf3_header.parse(file).entries:
            if _MISFIT in entry.attributes:
                file.seek(entry.attributes[_MISFIT].name_offset)
                file.write(b"_FillValue")


@contextmanager
def _writing() -> Iterator[None]:
    try:
        with OpenFile.lock:
            yield
    except RuntimeError as error:
        raise OutputError(f"writing failed ({checks.reason(error)}); check the disk") from error


def _close(root: Any) -> None:
    with _writing():
        try:
            root.close()
        finally:
            # After a failure the library would close the file again when collected, and crash.
            netcdf.Dataset._isopen.__set__(root, 0)


def _define(root: Any, tree: Node, arrays: list[OutputArray], unpacker: Unpacker) -> list[Any]:
    if root.data_model.startswith("NETCDF3"):
        root.set_fill_off()  # Every sample is written, so filling first would write twice.
    lengths: dict[str, int] = {}
    for array in sorted(arrays, key=lambda array: not any(array.cuts)):
        for name, length in zip(array.node["dimensions"], array.shape, strict=True):
            lengths.setdefault(name, length)
    groups, dimensions = {}, {}
    for node in tree["groups"]:
        group = groups[node["name"]] = root.createGroup(node["name"]) if node["name"] else root
        for name, length in node.get("dimensions", {}).items():
            full = f"{node['name']}/{name}".lstrip("/")
            size = None if name in node.get("unlimited", ()) else lengths.setdefault(full, length)
            dimensions[full] = group.createDimension(name, size)
        for definition in node.get("types", ()):
            _define_type(group, unpacker, *definition)
        _set_attributes(group, _attributes(node, unpacker))
    targets = []
    for array in arrays:
        group = groups[array.node["name"].rpartition("/")[0]]
        axes = [
            dimensions[name] if lengths[name] == length else _own_dimension(group, name, length)
            for name, length in zip(array.node["dimensions"], array.shape, strict=True)
        ]
        targets.append(_define_array(group, array, axes, unpacker))
    return targets


def _own_dimension(group: Any, name: str, length: int) -> Any:
    """A variable that a partial decode cut otherwise than the rest needs a dimension of its own."""
    name = f"{name.rpartition('/')[2]}_{length}"
    return (
        group.dimensions[name] if name in group.dimensions else group.createDimension(name, length)
    )


def _define_type(
    group: Any, unpacker: Unpacker, name: str, kind: str, base: Any, members: Any = None
) -> None:
    dtype = unpacker.dtype(base)
    if kind == "enum":
        group.createEnumType(dtype, name, members)
    else:
        {"vlen": group.createVLType, "compound": group.createCompoundType}[kind](dtype, name)


def _named_type(group: Any, name: str) -> Any:
    """Look for a type in the group and above it, as the library does, and then anywhere."""
    places = [group]
    while places[-1].parent is not None:
        places.append(places[-1].parent)
    everywhere = [places[-1]]
    for each in everywhere:
        everywhere.extend(each.groups.values())
    known = ({**g.enumtypes, **g.vltypes, **g.cmptypes} for g in places + everywhere)
    return next(types[name] for types in known if name in types)


def _define_array(group: Any, array: OutputArray, axes: list[Any], unpacker: Unpacker) -> Any:
    node = array.node
    attributes = _attributes(node, unpacker)
    endian = "native"
    datatype: Any = str
    if "named_type" in node:
        datatype = _named_type(group, node["named_type"])
    elif node["type"] != "text":
        datatype = checks.widened(unpacker.dtype(node["type"]))
        endian = "big" if checks.is_big_endian(datatype) else "native"
    checks.check_stored(node.get("compression") in (None, *COMPRESSIONS), "netCDF compression")
    fill = attributes.pop("_FillValue", None)
    is_misfit = isinstance(datatype, np.dtype) and not cf.holds(datatype, fill)
    target = group.createVariable(
        node["name"].rpartition("/")[2],
        datatype,
        axes,
        compression=node.get("compression"),
        complevel=node.get("level", 4),
        shuffle=bool(node.get("shuffle")),
        fletcher32=bool(node.get("checksum")),
        chunksizes=array.chunks,
        endian=endian,
        fill_value=False if is_misfit or (fill is None and node.get("no_fill")) else fill,
    )
    if is_misfit:
        target.setncattr(_MISFIT, fill)
        if group.data_model.startswith("NETCDF4"):
            target.renameAttribute(_MISFIT, "_FillValue")
    target.set_auto_maskandscale(False)
    target.set_auto_chartostring(False)
    _set_attributes(target, attributes)
    return target


def _attributes(node: Node, unpacker: Unpacker) -> dict[str, Any]:
    values = {key: unpacker.unpack(packed) for key, packed in node.get("attributes", {}).items()}
    return {k: v[()] if isinstance(v, np.ndarray) else v for k, v in values.items()}


def _set_attributes(item: Any, attributes: dict[str, Any]) -> None:
    """Set all at once where possible, since netCDF-3 moves its data whenever its header grows."""
    if not any(isinstance(value, list) for value in attributes.values()):
        item.setncatts(attributes)
        return
    for key, value in attributes.items():
        (item.setncattr_string if isinstance(value, list) else item.setncattr)(key, value)
