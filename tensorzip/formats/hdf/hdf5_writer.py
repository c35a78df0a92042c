"""Writes HDF5 files. Nothing stored can make it link to, or store samples in, another file."""

from pathlib import Path
from typing import Any

from tensorzip.core import extras
from tensorzip.core.dataset import Source
from tensorzip.errors import OutputError
from tensorzip.formats.common import checks
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.sources import scratch_file
from tensorzip.formats.hdf import structure
from tensorzip.formats.hdf.structure import Node, OutputArray
from tensorzip.formats.hdf.values import Unpacker

h5py = extras.require("h5py", "hdf5", "HDF5")


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    if path.suffix.lower() == ".mat" and source.description.format != "hdf5":
        raise OutputError("only MATLAB files come back as .mat; write .h5, which h5read opens")
    if source.description.format == "netcdf":
        from tensorzip.formats.hdf import netcdf_writer

        return netcdf_writer.write(source, path, options, "NETCDF4")
    notes: list[str] = []
    with scratch_file() as values:
        tree = structure.load(source, values, notes)
        userblock = (
            bytes(Unpacker(values).unpack(tree["userblock"])) if "userblock" in tree else b""
        )
        ordered = bool(tree["groups"][0].get("ordered"))
        with h5py.File(path, "w", userblock_size=len(userblock), track_order=ordered) as file:

            def refer(target: str | None) -> Any:
                return file[target].ref if target and target in file else h5py.Reference()

            arrays = structure.output_arrays(tree, source)
            unpacker = Unpacker(values, h5py.ref_dtype, refer)
            _define(file, tree, arrays, unpacker)
            for array in arrays:
                _fill(file[array.node["name"]], array, source, unpacker, path.parent)
        if userblock:
            with open(path, "r+b") as raw:
                raw.write(userblock)
    if any(any(array.cuts) and not array.node.get("dimensions") for array in arrays):
        notes.append(
            "attributes, and arrays that are not dimension scales, describe the whole volume"
        )
    return notes


def _define(file: Any, tree: Node, arrays: list[OutputArray], unpacker: Unpacker) -> None:
    """Everything exists before any attribute is set, since one may refer to it."""
    for group in tree["groups"][1:]:
        file.create_group(group["name"], track_order=bool(group.get("ordered")))
    for array in arrays:
        file.create_dataset(array.node["name"], **_settings(array, unpacker))
    for link in tree.get("links", ()):
        if "soft" in link:
            file[link["name"]] = h5py.SoftLink(link["soft"])
        elif (link["hard"] or "/") in file:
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
    for node in tree["groups"] + tree["arrays"]:
        _set_attributes(file[node["name"] or "/"], node.get("attributes", {}), unpacker)


def _settings(array: OutputArray, unpacker: Unpacker) -> dict[str, Any]:
    node, chunks = array.node, array.chunks
    settings: dict[str, Any] = {"dtype": unpacker.dtype(node["type"])}
    if node["shape"] is None:
        return settings
    settings["shape"] = array.shape
    if "fill" in node:
        settings["fillvalue"] = unpacker.unpack(node["fill"])[()]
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
        else:
            item.attrs.create(key, value, dtype=getattr(value, "dtype", None))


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
