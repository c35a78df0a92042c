"""netCDF-3, whose samples lie uncompressed at known places. All its other bytes are kept."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorzip.core.dataset import Description, Source
from tensorzip.core.regions import Box, Shape
from tensorzip.formats import opaque
from tensorzip.formats.common import cf, checks, selection, skeleton, support
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import FileSource, scratch_file
from tensorzip.formats.hdf import blocks, netcdf3_history, structure
from tensorzip.formats.hdf.netcdf3_header import Attribute, Entry, Header, parse
from tensorzip.formats.hdf.structure import Node
from tensorzip.formats.hdf.values import Packer, pack_type
from tensorzip.storage.file_array import FileArray


@dataclass(frozen=True)
class _Samples(FileArray):
    """In a record variable, the other variables' values lie between the frames.

    The shape has a further axis of length 1, so that the last stride is always one sample.
    """

    record_bytes: int = 0

    def __getitem__(self, box: Box) -> np.ndarray:
        return super().__getitem__((*box, slice(0, 1)))[..., 0]

    @property
    def _strides(self) -> Shape:
        strides = super()._strides
        return (self.record_bytes or strides[0], *strides[1:])


def read(path: Path, options: ReadOptions) -> FileSource:
    with ExitStack() as cleanup, checks.reading("the netCDF file"), open(path, "rb") as file:
        header = parse(file)
        entries = {entry.name: entry for entry in header.entries}
        samples = {
            name: _Samples(path, (*entry.shape, 1), entry.dtype, entry.offset, entry.record_bytes)
            for name, entry in entries.items()
        }
        arrays = {name: _array(entry, samples[name]) for name, entry in entries.items()}
        choice = selection.choose(list(arrays.values()), options)
        if not choice.variables:
            return opaque.read(path, options)
        kept: Any = not choice.dropped and skeleton.keep(
            partial(open, path, "rb"), [_placement(entries[name]) for name in choice.variables]
        )
        if not kept:
            values = cleanup.enter_context(scratch_file())
            tree = _tree(file, header, set(choice.variables), choice.dropped, values)
            kept = structure.attachments(tree, values)
        variables = tuple(
            cf.describe(arrays[name], exact, cf.netcdf_fill(arrays[name]))
            for name, exact in choice.variables.items()
        )
        readers = [samples[name] for name in choice.variables]
        description = Description("netcdf", variables)
        return FileSource(description, readers, kept, choice.notes, cleanup.pop_all())


def _placement(entry: Entry) -> skeleton.Placement:
    runs = entry.runs
    return skeleton.Placement(np.arange(runs.start, runs.stop, runs.step), entry.run_bytes, True)


def _array(entry: Entry, samples: _Samples | None = None) -> cf.Array:
    attributes, dtype = _values(entry.attributes), checks.native(entry.dtype)
    return cf.Array(entry.name, entry.shape, dtype, attributes, entry.dimensions, samples=samples)


def _values(attributes: dict[str, Attribute]) -> dict[str, Any]:
    return {
        key: structure.text_or_bytes(values.tobytes().rstrip(b"\0"))
        if values.dtype.kind == "S"
        else values.astype(checks.native(values.dtype))
        for key, (values, *_) in attributes.items()
    }


def restore(source: Source, kept: skeleton.Skeleton, path: Path) -> list[str]:
    """Write the whole file, with `actual_range` and `history` true of samples that were altered."""
    header = parse(kept.hollow())
    entries = {entry.name: entry for entry in header.entries}
    ranges = {
        index: entries[variable.name].attributes[cf.ACTUAL_RANGE]
        for index, variable in enumerate(source.description.variables)
        if cf.is_range_stale(source, variable, entries[variable.name].attributes)
    }

    def patch(file: BinaryIO, extremes: list[skeleton.Extremes]) -> None:
        for index, (old, offset, _) in ranges.items():
            file.seek(offset)
            variable = source.description.variables[index]
            file.write(cf.actual_range(old, variable, extremes[index]).tobytes())

    edit = netcdf3_history.Edit(header, source)
    with edit.applied(path) as file:
        kept.restore(file, patch if ranges else None)
    return [] if edit.fits else ["the header has no room to tell of the loss in its history"]


def stored_tree(source: Source, kept: skeleton.Skeleton, values: BinaryIO) -> Node:
    """The tree that a part of the file, or a copy in another data model, is written from."""
    file = kept.hollow()
    header = parse(file)
    hollowed = {entry.name for entry in header.entries if entry.runs and kept.lacks(entry.offset)}
    return _tree(file, header, hollowed, set(), values)


def _tree(
    file: BinaryIO, header: Header, variables: set[str], dropped: set[str], values: BinaryIO
) -> Node:
    packer = Packer(values)
    bounds = support.bounds_among(list(map(_array, header.entries)))

    def packed(attributes: dict[str, Attribute]) -> Node:
        return {key: packer.pack(value) for key, value in _values(attributes).items()}

    def node(entry: Entry) -> Node:
        found = {
            "name": entry.name,
            "type": pack_type(checks.native(entry.dtype)),
            "shape": entry.shape,
            "dimensions": entry.dimensions,
            "attributes": packed(entry.attributes),
            "bounds": entry.name in bounds,
        }
        if entry.name not in variables:
            array = _whole(file, entry)
            found["blocks"] = blocks.pack(packer, array, array.shape, array.dtype)
        return found

    root = {"name": "", "dimensions": header.dimensions, "unlimited": header.unlimited}
    return {
        "model": header.model,
        "groups": [root | {"attributes": packed(header.attributes)}],
        "arrays": [node(entry) for entry in header.entries if entry.name not in dropped],
    }


def _whole(file: BinaryIO, entry: Entry) -> np.ndarray:
    content = bytearray()
    for start in entry.runs:
        file.seek(start)
        content += file.read(entry.run_bytes)
    return np.ndarray(entry.shape, entry.dtype, content).astype(checks.native(entry.dtype))
