"""Writes HDF5 files. Nothing stored can make it read from, or write to, another file."""

from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import Source
from tensorzip.errors import OutputError
from tensorzip.formats.common import cf, checks
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.sources import scratch_file
from tensorzip.formats.hdf import bitfields, netcdf, structure
from tensorzip.formats.hdf.structure import Node, OutputArray
from tensorzip.formats.hdf.values import Unpacker

h5py = extras.require("h5py", "hdf5", "HDF5")


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    if path.suffix.lower() == ".mat" and source.description.format != "hdf5":
        raise OutputError("only MATLAB files come back as .mat; write .h5, which h5read opens")
    if source.description.format == "netcdf":
        return netcdf.write(source, path, options, "NETCDF4")
    notes: list[str] = []
    with scratch_file() as values:
        tree = netcdf.tree_of(source, values, notes, for_netcdf=False)
        return notes + write_tree(source, tree, values, path)


def write_tree(source: Source, tree: Node, values: BinaryIO, path: Path) -> list[str]:
    userblock = bytes(Unpacker(values).unpack(tree["userblock"])) if "userblock" in tree else b""
    ordered = bool(tree["groups"][0].get("ordered"))
    # The layout before HDF5 1.8 has no room for an attribute above 64 KiB.
    settings = {"libver": ("v108", "latest"), "userblock_size": len(userblock)}
    with h5py.File(path, "w", track_order=ordered, **settings) as file:
        arrays = structure.output_arrays(tree, source)
        references = {True: h5py.ref_dtype, "region": h5py.regionref_dtype}
        unpacker = Unpacker(values, references, partial(_reference, file))
        _define(file, tree, arrays, unpacker)
        for array in arrays:
            _fill(file[array.node["name"]], array, source, unpacker, path.parent)
        _finish_links(file, tree)
    if userblock:
        with open(path, "r+b") as raw:
            raw.write(userblock)
    if any(any(array.cuts) and not array.node.get("dimensions") for array in arrays):
        return ["attributes, and arrays that are not dimension scales, describe the whole volume"]
    return []


def _reference(file: Any, packed: Node) -> Any:
    """A partial decode may have left the target out, and then the reference is null."""
    target, is_region = packed["ref"], "region" in packed
    if not target or target not in file:
        return h5py.RegionReference() if is_region else h5py.Reference()
    if not is_region:
        return file[target].ref
    space = file[target].id.get_space()
    if packed["region"] != h5py.h5s.SEL_ALL:
        space.select_none()
    if packed["region"] == h5py.h5s.SEL_POINTS:
        space.select_elements(np.array(packed["corners"], np.uint64))
    elif packed["region"] == h5py.h5s.SEL_HYPERSLABS:
        for first, last in packed["corners"]:
            sides = tuple(np.subtract(last, first) + 1)
            space.select_hyperslab(tuple(first), (1,) * len(first), None, sides, h5py.h5s.SELECT_OR)
    return h5py.h5r.create(file.id, target.encode(), h5py.h5r.DATASET_REGION, space)


def _finish_links(file: Any, tree: Node) -> None:
    """Links to other files come last, and into groups opened before, so that none is followed."""
    groups = {node["name"]: file[node["name"] or "/"] for node in tree["groups"]}
    for link in tree.get("links", ()):
        if "file" in link:
            folder, _, name = link["name"].rpartition("/")
            groups[folder][name] = h5py.ExternalLink(link["file"], link["path"])
    for node in tree["groups"]:
        group, members = groups[node["name"]], node.get("members", ())
        held = set(group) if members else set()
        spare = max(held, key=len, default="") + "_"
        # Renaming a link makes it the newest, which restores the order of creation.
        for name in filter(held.__contains__, members):
            group.move(name, spare)
            group.move(spare, name)


def _define(file: Any, tree: Node, arrays: list[OutputArray], unpacker: Unpacker) -> None:
    """Everything exists before any attribute is set, since one may refer to it."""
    for group in tree["groups"][1:]:
        file.create_group(group["name"], track_order=bool(group.get("ordered")))
    for node in tree.get("types", ()):
        file[node["name"]] = unpacker.dtype(node["type"])
    for array in arrays:
        settings = _settings(array, unpacker)
        if "bitfields" in array.node:
            kind = h5py.h5t.py_create(settings["dtype"], logical=True)
            settings["dtype"] = h5py.Datatype(bitfields.restore(kind, array.node["bitfields"]))
        elif "named_type" in array.node:
            settings["dtype"] = file[array.node["named_type"]]
        file.create_dataset(array.node["name"], **settings)
    for link in tree.get("links", ()):
        if "soft" in link:
            file[link["name"]] = h5py.SoftLink(link["soft"])
        elif "hard" in link and (link["hard"] or "/") in file:
            file[link["name"]] = file[link["hard"] or "/"]
    for array in arrays:
        axes = file[array.node["name"]].dims
        for axis, scales in enumerate(array.node.get("scales", ())):
            for scale in filter(file.__contains__, scales):
                if not file[scale].is_scale:
                    file[scale].make_scale()
                axes[axis].attach_scale(file[scale])
        for axis, label in enumerate(array.node["dimensions"] if tree.get("plain") else ()):
            if not label.startswith("dim_"):
                axes[axis].label = label
    for node in tree["groups"] + tree.get("types", []) + tree["arrays"]:
        _set_attributes(file[node["name"] or "/"], node.get("attributes", {}), unpacker)


def _settings(array: OutputArray, unpacker: Unpacker) -> dict[str, Any]:
    node, chunks = array.node, array.chunks
    settings: dict[str, Any] = {"dtype": unpacker.dtype(node["type"])}
    settings["track_order"] = bool(node.get("ordered"))
    if node["shape"] is None:
        return settings
    settings["shape"] = array.shape
    if "fill" in node:
        fill = unpacker.unpack(node["fill"])
        settings["fillvalue"] = fill[()] if isinstance(fill, np.ndarray) else fill
    if chunks:
        checks.check_stored(node.get("compression") in (None, "gzip", "lzf"), "HDF5 compression")
        settings.update(
            chunks=chunks,
            maxshape=tuple(node["limits"]) if "limits" in node else None,
            compression=node.get("compression"),
            compression_opts=node.get("level"),
            shuffle=bool(node.get("shuffle")),
            fletcher32=bool(node.get("checksum")),
        )
    return settings


def _set_attributes(item: Any, attributes: Node, unpacker: Unpacker) -> None:
    for key, packed in attributes.items():
        if isinstance(packed, dict) and "empty" in packed:
            item.attrs[key] = h5py.Empty(unpacker.dtype(packed["empty"]))
            continue
        value = unpacker.unpack(packed)
        # The library recognises a scale only by a string with a terminator, which h5py omits.
        if key == "CLASS" and getattr(value, "shape", None) == () and value == b"DIMENSION_SCALE":
            if not item.is_scale:
                item.make_scale()
        elif key == "NAME" and getattr(item, "is_scale", False) and value.dtype.kind == "S":
            item.make_scale(value.item())
        elif isinstance(value, str):
            item.attrs.create(key, _as_stored(value), dtype=h5py.string_dtype())
        elif h5py.check_vlen_dtype(value.dtype) in (str, bytes):
            texts = np.array(list(map(_as_stored, value.flat)), object).reshape(value.shape)
            item.attrs.create(key, texts, dtype=value.dtype)
        else:
            item.attrs.create(key, value, dtype=value.dtype)


def _as_stored(text: str | bytes) -> bytes:
    """h5py reads bytes that are not in a text's encoding as escapes, which it cannot write."""
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def _fill(
    dataset: Any, array: OutputArray, source: Source, unpacker: Unpacker, folder: Path
) -> None:
    for box, block in array.blocks(source, unpacker, folder):
        if block.dtype.hasobject and h5py.check_vlen_dtype(block.dtype) not in (None, str, bytes):
            dataset.write_direct(block, dest_sel=box)  # Assignment would stack rows of one length.
        else:
            dataset[box] = (
                block if block.dtype.hasobject else block.astype(dataset.dtype.base, copy=False)
            )
    if array.extremes and isinstance(old := dataset.attrs[cf.ACTUAL_RANGE], np.ndarray):
        dataset.attrs.modify(cf.ACTUAL_RANGE, array.new_range(source, old))
