"""What HDF5 and netCDF share: a tree of groups and arrays, kept beside the variables.

The attachment "structure" is JSON: a list of `groups` and one of `arrays`, each entry with its
`name` and `attributes`. An array that is not a variable has its values in `blocks`.
"""

import io
import json
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorzip.core.dataset import SLAB_BYTES, Source, Variable
from tensorzip.core.regions import Shape
from tensorzip.formats.common import cf, checks
from tensorzip.formats.common.arrays import user_shape, valid_extremes
from tensorzip.formats.common.sinks import attachment, attachment_bytes, user_blocks
from tensorzip.formats.hdf import blocks, chunking
from tensorzip.formats.hdf.values import Packer, Unpacker, pack_type, unpack_type

Node = dict[str, Any]

BEYOND_NETCDF = "HDF5"
"""The data model of a netCDF-4 file that holds things which only HDF5 has."""
_NEW_CHUNK_SIDE = 64


def text_or_bytes(content: bytes) -> str | bytes:
    """Text that is not ASCII is kept as its bytes, because older files are not all UTF-8."""
    return content.decode() if content.isascii() else content


def attachments(tree: Node, values: BinaryIO) -> dict[str, bytes | BinaryIO]:
    structure = json.dumps(tree, separators=(",", ":"), default=int).encode()
    return {"structure": structure, "values": values} if values.tell() else {"structure": structure}


def load(source: Source, values: BinaryIO, notes: list[str]) -> Node:
    """The stored tree, with its numbers copied to `values`, or else one for the variables alone."""
    content, stream = attachment_bytes(source, "structure"), attachment(source, "values")
    if content is None or (stream is None and b'"at":' in content):
        if source.description.format != "array":
            notes.append("the attributes, coordinates and small arrays are lost")
        return plain_tree(source, Packer(values))
    shutil.copyfileobj(stream or io.BytesIO(), values)
    return fitted(json.loads(content), source)


def fitted(tree: Node, source: Source) -> Node:
    """The tree with just the variables that the source has, checked against them."""
    variables = {variable.name: variable for variable in source.description.variables}
    # A partial decode may leave variables out.
    tree["arrays"] = [a for a in tree["arrays"] if "blocks" in a or a["name"] in variables]
    nodes = [array for array in tree["arrays"] if "blocks" not in array]
    checks.check_stored(
        [(array["name"], tuple(array["shape"])) for array in nodes]
        == [(name, variable.full_shape) for name, variable in variables.items()],
        "list of variables",
    )
    return tree


def plain_attributes(source: Source, variable: Variable) -> dict[str, Any]:
    """What another format knew about a variable, as attributes."""
    attributes = cf.attributes_for(variable)
    if place := source.carried_geometry:
        attributes["spacing_xyz"] = np.array(place.spacing)
        attributes.update(checks.without_defaults(spacing_unit=place.unit))
        if place.affine is not None:
            attributes["affine_xyz_to_ras"] = place.affine.reshape(-1)
    return attributes


def user_axes(variable: Variable) -> list[str]:
    """A name for each axis of `user_shape`."""
    named = variable.axes[::-1] if variable.transposed else variable.axes
    axes = list(named) or [f"dim_{axis}" for axis in range(len(variable.shape))]
    return [*axes, "colour"] if variable.colour else axes


def new_chunks(variable: Variable) -> Shape:
    """A converted variable's chunks are cubes, unless a row of them would be too much to hold."""
    frames = max(1, min(_NEW_CHUNK_SIDE, SLAB_BYTES * variable.shape[0] // variable.nbytes))
    inner = variable.shape[1:]
    side = round((_NEW_CHUNK_SIDE**3 / frames) ** (1 / max(1, len(inner))))
    cell = tuple(map(min, (frames, *[side] * len(inner)), variable.shape))
    return (cell[::-1] if variable.transposed else cell) + user_shape(variable)[len(cell) :]


def plain_tree(source: Source, packer: Packer) -> Node:
    arrays, groups = [], {"": None}
    dimensions: dict[str, int] = {}

    def add(name: str, dtype: np.dtype, shape: Shape, named: Iterable[str]) -> Node:
        axes = []
        for axis, length in zip(named, shape, strict=True):
            axis = axis.replace("/", "_")
            axes.append(
                axis if dimensions.setdefault(axis, length) == length else f"{axis}_{length}"
            )
            dimensions[axes[-1]] = length
        parts = name.split("/")
        groups.update(dict.fromkeys("/".join(parts[:end]) for end in range(len(parts))))
        arrays.append({"name": name, "type": pack_type(dtype), "shape": shape, "dimensions": axes})
        return arrays[-1]

    for index, variable in enumerate(source.description.variables):
        name = variable.name or ("data" if index == 0 else f"data_{index}")
        array = add(name, variable.dtype, user_shape(variable), user_axes(variable))
        attributes = plain_attributes(source, variable)
        array["attributes"] = {key: packer.pack(value) for key, value in attributes.items()}
        if variable.transposed:
            array["chunks"] = new_chunks(variable)
    for name, values in source.carried_arrays:
        array = add(name, values.dtype, values.shape, (f"dim_{n}" for n in range(values.ndim)))
        array["blocks"] = blocks.pack(packer, values, values.shape, values.dtype)
    nodes: list[Node] = [{"name": name} for name in groups]
    nodes[0]["dimensions"] = dimensions
    return {"plain": True, "groups": nodes, "arrays": arrays}


@dataclass(frozen=True)
class OutputArray:
    """An array of the tree as it will be written."""

    node: Node
    shape: Shape
    index: int | None
    """Its place among the source's variables, if it is one."""
    cuts: tuple[range | None, ...]
    """For each axis, the part that a partial decode gave, or None for the whole of it."""
    extremes: list[float] = field(default_factory=list)
    """Those of each block of a variable, gathered only where its `actual_range` is stale."""
    may_overhang: bool = True
    """Chunks may be longer than an axis that can grow, unless their padding is unreasonable."""

    @property
    def chunks(self) -> Shape | None:
        chunks = self.node.get("chunks")
        if chunks is None:
            return None
        if any(self.cuts) or not self.may_overhang:
            return tuple(max(1, min(a, b)) for a, b in zip(chunks, self.shape, strict=True))
        return tuple(chunks)

    def blocks(
        self, source: Source, unpacker: Unpacker, scratch: Path
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """The index and the values of each part of the array."""
        if self.index is not None:
            variable = source.description.variables[self.index]
            is_stale = cf.is_range_stale(source, variable, self.node.get("attributes", {}))
            for box, block in user_blocks(source, self.index, self.chunks, scratch):
                self.extremes.extend(valid_extremes(variable, block) if is_stale else ())
                yield box, block
            return
        parts: Iterable[np.ndarray] = map(unpacker.unpack, self.node["blocks"])
        if any(self.cuts) and self.node["blocks"]:
            parts = [reduced(np.concatenate(list(parts)), self.cuts, bool(self.node.get("bounds")))]
        yield from blocks.placed(parts, self.shape, self.chunks, scratch)

    def new_range(self, source: Source, old: Any) -> np.ndarray:
        """The `actual_range` of a variable that has `extremes`."""
        assert self.index is not None
        variable = source.description.variables[self.index]
        return cf.actual_range(np.asarray(old), variable, (min(self.extremes), max(self.extremes)))


def reduced(values: np.ndarray, cuts: tuple[range | None, ...], are_bounds: bool) -> np.ndarray:
    """Floats are averaged like the samples, bounds are joined, and others are picked."""
    for axis, cut in enumerate(cuts):
        if cut is None:
            continue
        part, step = np.moveaxis(values, axis, 0)[cut.start : cut.stop], cut.step
        firsts = np.arange(0, len(part), step)
        counts = np.minimum(step, len(part) - firsts)
        picked = part[firsts]
        if step > 1 and are_bounds and values.shape[-1] == 2:
            picked[..., 1] = part[firsts + counts - 1][..., 1]
        elif step > 1 and values.dtype.kind == "f":
            sums = np.add.reduceat(part, firsts, dtype=np.float64)
            picked = (sums.T / counts).T.astype(values.dtype)
        values = np.moveaxis(picked, 0, axis)
    return values


def output_arrays(tree: Node, source: Source) -> list[OutputArray]:
    """The arrays in order. A variable's region also applies to arrays that share a dimension."""
    nodes = [node for node in tree["arrays"] if "blocks" not in node]
    outputs = {}
    shared: dict[tuple[str | None, int], range] = {}
    for index, (node, variable) in enumerate(zip(nodes, source.description.variables, strict=True)):
        shape = user_shape(variable)
        cuts: tuple[range | None, ...] = (None,) * len(shape)
        if variable.region and not tree.get("plain"):
            cuts = region = variable.region
            for name, cut, full in zip(_dimensions(node), region, variable.full_shape, strict=True):
                shared.setdefault((name, full), cut)
        outputs[node["name"]] = OutputArray(node, shape, index, cuts)
    arrays = [outputs.get(node["name"]) or _kept_array(node, shared) for node in tree["arrays"]]
    may_overhang = sum(map(_excess_bytes, arrays)) <= chunking.SPARE_BYTES
    return [replace(array, may_overhang=may_overhang) for array in arrays]


def _excess_bytes(array: OutputArray) -> int:
    if not array.chunks:
        return 0
    kind, pointer = array.node["type"], np.dtype(object)
    dtype = pointer if kind == "text" else unpack_type(kind, defaultdict(lambda: pointer))
    return chunking.excess_bytes(array.shape, array.chunks, dtype.itemsize)


def _dimensions(node: Node) -> list[str | None]:
    return node.get("dimensions") or [None] * len(node["shape"] or ())


def _kept_array(node: Node, shared: dict[tuple[str | None, int], range]) -> OutputArray:
    shape = tuple(node["shape"] or ())
    if shape:
        rows = sum(block["shape"][0] for block in node["blocks"])
        fits = all(tuple(block["shape"][1 : len(shape)]) == shape[1:] for block in node["blocks"])
        checks.check_stored(not math.prod(shape) or (rows == shape[0] and fits), "array's shape")
    cuts = tuple(
        shared.get((name, length)) if name else None
        for name, length in zip(_dimensions(node), shape, strict=True)
    )
    shape = tuple(len(cut) if cut else n for cut, n in zip(cuts, shape, strict=True))
    return OutputArray(node, shape, None, cuts)
