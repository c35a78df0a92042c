"""Reads HDF5 files, MATLAB 7.3 among them."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import BoxReader, Description, Variable
from tensorzip.core.regions import Box
from tensorzip.errors import InputError, listing
from tensorzip.formats.common import checks, selection
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import (
    CHUNK_ROW_BYTES,
    FileSource,
    OpenFile,
    SlabStream,
    chunked,
    scratch_file,
)
from tensorzip.formats.hdf import structure
from tensorzip.formats.hdf.structure import Node
from tensorzip.formats.hdf.values import Packer, UnsupportedError, pack_type
from tensorzip.storage.file_array import FileArray

h5py = extras.require("h5py", "hdf5", "HDF5")

# The library rebuilds these when scales are attached.
_SCALE_ATTRIBUTES = ("DIMENSION_LIST", "REFERENCE_LIST")
_CACHE_SLOTS = 10007


def _open(path: str) -> Any:
    return h5py.File(path, "r", rdcc_nbytes=CHUNK_ROW_BYTES, rdcc_nslots=_CACHE_SLOTS)


@dataclass(frozen=True)
class _DatasetReader:
    file: OpenFile
    name: str

    def __getitem__(self, box: Box) -> np.ndarray:
        with self.file.lock, checks.reading(f"the dataset {self.name}"):
            if self.file.current[0] != self.name:
                self.file.current = self.name, self.file.handle[self.name]
            return self.file.current[1][box]


def read(path: Path, options: ReadOptions) -> FileSource:
    with ExitStack() as cleanup, checks.reading("the HDF5 file"):
        _refuse_older_formats(path)
        file = OpenFile(_open, str(path.absolute()))
        cleanup.callback(file.close)
        values = cleanup.enter_context(scratch_file())
        walker = _Walker(file.handle, values)
        arrays = {name: walker.array(name) for name in walker.datasets}
        choice = selection.choose(list(arrays.values()), options.variables)
        variables = [selection.describe(arrays[n], exact) for n, exact in choice.variables.items()]
        tree = walker.tree(choice, selection.referenced(list(arrays.values())))
        if size := file.handle.userblock_size:
            with open(path, "rb") as raw:
                tree["userblock"] = walker.packer.pack(np.frombuffer(raw.read(size), np.uint8))
        samples = [_samples(path, file, variable) for variable in variables]
        description = Description("hdf5", tuple(variables))
        kept, notes = structure.attachments(tree, values), choice.notes + walker.notes()
        return FileSource(description, samples, kept, notes, cleanup.pop_all())


def _refuse_older_formats(path: Path) -> None:
    with open(path, "rb") as file:
        head = file.read(10)
    if head.startswith(b"MATLAB") and head != b"MATLAB 7.3":
        raise InputError("MATLAB files before version 7.3 are not read; save it with -v7.3")
    if head.startswith(b"\x0e\x03\x13\x01"):
        raise InputError("HDF4 is not read; convert it with h4toh5")


def _samples(path: Path, file: OpenFile, variable: Variable) -> BoxReader | SlabStream:
    dataset = file.handle[variable.name]
    offset, kind = dataset.id.get_offset(), dataset.id.get_type()
    is_plain = kind == h5py.h5t.py_create(dataset.dtype) and dataset.id.get_storage_size()
    if offset is not None and is_plain and not file.handle.userblock_size:
        return FileArray(path, variable.shape, dataset.dtype, offset)
    plist = dataset.id.get_create_plist()
    for code, _, _, name in map(plist.get_filter, range(plist.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise InputError(
                f"{variable.name} needs the HDF5 filter {name.decode(errors='replace') or code}; "
                "point HDF5_PLUGIN_PATH at it, or repack the file with gzip"
            )
    chunks = dataset.chunks if plist.get_nfilters() else None
    return chunked(_DatasetReader(file, variable.name), variable, chunks)


class _Walker:
    """Walks a file without following links out of it."""

    def __init__(self, root: Any, values: Any) -> None:
        self._root = root
        self.packer = Packer(values, self._target)
        self.datasets: list[str] = []
        self._groups: list[str] = []
        self._links: list[Node] = []
        self._seen = {root["/"].id: ""}
        self._lost: list[str] = []
        self._repacked: list[str] = []
        self._walk("", root["/"])

    def _walk(self, name: str, group: Any) -> None:
        self._groups.append(name)
        for key in group:
            child, link = f"{name}/{key}".lstrip("/"), group.get(key, getlink=True)
            if isinstance(link, h5py.SoftLink):
                self._links.append({"name": child, "soft": link.path})
            elif isinstance(link, h5py.ExternalLink):
                self._lost.append(f"the external link {child}")
            elif (item := group[key]).id in self._seen:
                self._links.append({"name": child, "hard": self._seen[item.id]})
            else:
                self._seen[item.id] = child
                if isinstance(item, h5py.Group):
                    self._walk(child, item)
                elif isinstance(item, h5py.Dataset):
                    self.datasets.append(child)
                else:
                    self._lost.append(f"the named type {child}")
        if not name:
            self._seen.clear()  # An open dataset would keep its cache of chunks.

    def _target(self, reference: Any) -> str | None:
        if type(reference) is not h5py.Reference:
            raise UnsupportedError
        return self._root[reference].name if reference else None

    def notes(self) -> list[str]:
        notes = [f"not kept: {listing(self._lost)}"] if self._lost else []
        if self._repacked:
            notes.append(f"stored otherwise when decoded: {listing(self._repacked)}")
        return notes

    def array(self, name: str) -> selection.Array:
        dataset = self._root[name]
        shape, attributes = dataset.shape or (), self._attributes(dataset)
        scales = self._scales(dataset)
        labels = (
            [dataset.dims[axis].label for axis in range(len(shape))]
            if ("DIMENSION_LABELS" in attributes)
            else [""] * len(shape)
        )
        axes = [
            label or (attached[0].rpartition("/")[2] if attached else "")
            for label, attached in zip(labels, scales, strict=True)
        ]
        is_code = h5py.check_enum_dtype(dataset.dtype) is not None or name.startswith("#")
        named = tuple(axes) if all(axes) else ()
        return selection.Array(name, shape, dataset.dtype, attributes, named, is_code)

    @staticmethod
    def _scales(dataset: Any) -> list[list[str]]:
        if "DIMENSION_LIST" not in dataset.attrs:
            return [[] for _ in dataset.shape or ()]
        return [[scale.name.lstrip("/") for scale in axis.values()] for axis in dataset.dims]

    def _attributes(self, item: Any) -> dict[str, Any]:
        found = {}
        for key in item.attrs:
            try:
                found[key] = item.attrs[key]
            except (OSError, TypeError):
                found[key] = NotImplemented
        return found

    def _pack_attributes(self, name: str, item: Any) -> Node:
        packed: Node = {}
        for key, value in self._attributes(item).items():
            if key in _SCALE_ATTRIBUTES:
                continue
            try:
                dtype = item.attrs.get_id(key).dtype
                if isinstance(value, h5py.Empty):
                    packed[key] = {"empty": pack_type(dtype)}
                elif isinstance(value, str) and h5py.check_string_dtype(dtype).encoding == "utf-8":
                    packed[key] = value
                elif value is NotImplemented:
                    raise UnsupportedError
                else:
                    packed[key] = self.packer.pack(np.asarray(value, dtype.base))
            except (UnsupportedError, TypeError):
                self._lost.append(f"the attribute {key} of /{name}")
        return packed

    def tree(self, choice: selection.Choice, bounds: set[str]) -> Node:
        groups = []
        for name in self._groups:
            group = self._root[name or "/"]
            ordered = group.id.get_create_plist().get_link_creation_order()
            attributes = self._pack_attributes(name, group)
            details = checks.without_defaults(attributes=attributes, ordered=bool(ordered))
            groups.append({"name": name, **details})
        arrays = []
        for name in self.datasets:
            try:
                if name not in choice.dropped:
                    arrays.append(self._node(name, name in choice.variables, bounds))
            except UnsupportedError:
                self._lost.append(f"the dataset {name}")
        return {"groups": groups, "arrays": arrays, **checks.without_defaults(links=self._links)}

    def _node(self, name: str, is_variable: bool, bounds: set[str]) -> Node:
        dataset = self._root[name]
        scales = self._scales(dataset)
        dimensions = [attached[0] if attached else None for attached in scales]
        if dataset.is_scale and len(dimensions) == 1:
            dimensions = [name]
        node = {"name": name, "type": pack_type(dataset.dtype), "shape": dataset.shape}
        node |= checks.without_defaults(
            attributes=self._pack_attributes(name, dataset),
            dimensions=any(dimensions) and dimensions,
            scales=any(scales) and scales,
            bounds=name.rpartition("/")[2] in bounds,
            **self._storage(name, dataset),
        )
        if dataset.shape is None:
            node["blocks"] = []
        elif not is_variable:
            size = dataset.dtype.itemsize
            node["blocks"] = structure.pack_blocks(self.packer, dataset, dataset.shape, size)
        return node

    def _storage(self, name: str, dataset: Any) -> Node:
        plist = dataset.id.get_create_plist()
        filters = plist.get_nfilters()
        kept = [dataset.compression in ("gzip", "lzf"), dataset.shuffle, dataset.fletcher32]
        if filters > sum(kept) or dataset.is_virtual or dataset.external:
            self._repacked.append(name)
        has_fill = plist.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
        return {
            "chunks": dataset.chunks,
            "limits": dataset.chunks and dataset.maxshape != dataset.shape and dataset.maxshape,
            "compression": dataset.compression if kept[0] else filters > sum(kept) and "gzip",
            "level": dataset.compression == "gzip" and dataset.compression_opts,
            "shuffle": dataset.shuffle,
            "checksum": dataset.fletcher32,
            "fill": has_fill
            and not dataset.dtype.hasobject
            and self.packer.pack(dataset.fillvalue),
        }
