"""Takes down all of an HDF5 file but its variables' samples, or refuses what cannot come back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorzip.errors import UnsupportedError, listing
from tensorzip.formats.common import cf, checks, selection
from tensorzip.formats.hdf import bitfields, blocks
from tensorzip.formats.hdf.hdf5_files import h5py, linked_file, open_dataset
from tensorzip.formats.hdf.structure import Node
from tensorzip.formats.hdf.values import Packer, pack_type

# The library rebuilds these when scales are attached.
_SCALE_ATTRIBUTES = ("DIMENSION_LIST", "REFERENCE_LIST")


@contextmanager
def _keeping(what: str) -> Iterator[None]:
    """h5py raises these for types that NumPy lacks, and for references that lead nowhere."""
    try:
        yield
    except (TypeError, ValueError, KeyError, OSError) as error:
        if isinstance(error, OSError) and "conversion" not in str(error):
            raise
        raise UnsupportedError(
            f"{what} could not be written again ({checks.reason(error)}); "
            "--recursive on its folder carries the file as it is"
        ) from error


def own_fill(dataset: Any) -> Any:
    is_set = dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    is_text = h5py.check_string_dtype(dataset.dtype) is not None
    return dataset.fillvalue if is_set and (is_text or not dataset.dtype.hasobject) else None


def _file_of(identifier: Any) -> Path:
    return Path(os.fsdecode(h5py.h5f.get_name(identifier)))


def _identity(identifier: Any) -> tuple[int, int, Any]:
    """It holds after the object is closed. An open dataset would keep its cache of chunks."""
    status = _file_of(identifier).stat()
    return status.st_dev, status.st_ino, h5py.h5g.get_objinfo(identifier).objno


class Walker:
    """What links into other files lead to becomes part of the tree, so that it stands alone."""

    def __init__(self, root: Any, values: BinaryIO) -> None:
        self._root = self._holder = root
        self.packer = Packer(values, self._reference)
        self.datasets: list[str] = []
        self._groups: list[str] = []
        self._types: list[str] = []
        self._links: list[Node] = []
        self._names = {_identity(root["/"].id): ""}
        self._repacked: list[str] = []
        self._walk("", root["/"])

    def _walk(self, name: str, group: Any) -> None:
        self._groups.append(name)
        for key in group:
            with _keeping(f"the member {key} of /{name}"):
                child = "/".join([name, key]).lstrip("/")
            if link := self._link_to_keep(group, key):
                self._links.append({"name": child, **link})
                continue
            item = group[key]
            if (first := self._names.setdefault(_identity(item.id), child)) != child:
                self._links.append({"name": child, "hard": first})
            elif isinstance(item, h5py.Group):
                self._walk(child, item)
            else:
                (self.datasets if isinstance(item, h5py.Dataset) else self._types).append(child)

    def _link_to_keep(self, group: Any, key: str) -> Node | None:
        link = group.get(key, getlink=True)
        if isinstance(link, h5py.SoftLink):
            # In a linked file, the path starts from a root that the tree does not have.
            is_here = group.id.fileno == self._root.id.fileno
            return {"soft": link.path} if is_here or group.get(key) is None else None
        if isinstance(link, h5py.ExternalLink) and (
            not linked_file(_file_of(group.id), link.filename) or group.get(key) is None
        ):
            return {"file": link.filename, "path": link.path}
        return None

    def _name(self, identifier: Any) -> str:
        if (name := self._names.get(_identity(identifier))) is None:
            raise ValueError("it refers to an object that has no name in this file")
        return name

    def _reference(self, reference: Any) -> Node:
        if not isinstance(reference, h5py.Reference):
            raise TypeError(f"it holds a {type(reference).__name__}")
        is_region = isinstance(reference, h5py.RegionReference)
        if not reference:
            return {"ref": None, "region": None} if is_region else {"ref": None}
        packed: Node = {"ref": f"/{self._name(h5py.h5r.dereference(reference, self._holder.id))}"}
        if is_region:
            space = h5py.h5r.get_region(reference, self._holder.id)
            packed["region"] = kind = space.get_select_type()
            if kind == h5py.h5s.SEL_POINTS:
                packed["corners"] = space.get_select_elem_pointlist().tolist()
            elif kind == h5py.h5s.SEL_HYPERSLABS:
                packed["corners"] = space.get_select_hyper_blocklist().tolist()
        return packed

    def notes(self) -> list[str]:
        notes = [
            f"{link['name']} links to {link['path']!r} in {link['file']!r}, which is absent; "
            "only the link is kept"
            for link in self._links
            if "file" in link
        ]
        if self._repacked:
            notes.append(f"stored otherwise when decoded: {listing(self._repacked)}")
        return notes

    def array(self, name: str) -> cf.Array:
        dataset = self._root[name]
        with _keeping(f"the dataset {name}"):
            shape, dtype, scales = dataset.shape or (), dataset.dtype, self._scales(dataset)
        attributes = self._attributes(name, dataset)
        labels = (
            [dataset.dims[axis].label for axis in range(len(shape))]
            if ("DIMENSION_LABELS" in attributes)
            else [""] * len(shape)
        )
        axes = [
            label or (attached[0].rpartition("/")[2] if attached else "")
            for label, attached in zip(labels, scales, strict=True)
        ]
        # MATLAB keeps the members of cells in #refs#, and the state of objects in #subsystem#.
        is_code = h5py.check_enum_dtype(dtype) is not None or name.startswith("#")
        return cf.Array(name, shape, dtype, attributes, tuple(axes) if all(axes) else (), is_code)

    def _scales(self, dataset: Any) -> list[list[str]]:
        if "DIMENSION_LIST" not in dataset.attrs:
            return [[] for _ in dataset.shape or ()]
        lists = dataset.attrs["DIMENSION_LIST"]
        found = ([h5py.h5r.dereference(each, dataset.id) for each in axis] for axis in lists)
        return [list(map(self._name, axis)) for axis in found]

    @staticmethod
    def _attributes(name: str, item: Any) -> dict[str, Any]:
        found = {}
        for key in item.attrs:
            with _keeping(f"the attribute {key} of /{name}"):
                if not isinstance(key, str):
                    raise ValueError("its name is not UTF-8")
                if key not in _SCALE_ATTRIBUTES:
                    found[key] = item.attrs[key]
        return found

    def _pack_attributes(self, name: str, item: Any) -> Node:
        packed: Node = {}
        self._holder = item.file
        for key, value in self._attributes(name, item).items():
            with _keeping(f"the attribute {key} of /{name}"):
                dtype = item.attrs.get_id(key).dtype
                if isinstance(value, h5py.Empty):
                    packed[key] = {"empty": pack_type(dtype)}
                elif isinstance(value, str) and h5py.check_string_dtype(dtype).encoding == "utf-8":
                    packed[key] = value
                else:
                    packed[key] = self.packer.pack(_as_array(value, dtype, item.attrs.get_id(key)))
        return packed

    def tree(self, choice: selection.Choice, bounds: set[str]) -> Node:
        groups, types, arrays = [], [], []
        for name in self._groups:
            group = self._root[name or "/"]
            ordered = bool(group.id.get_create_plist().get_link_creation_order())
            details = checks.without_defaults(
                attributes=self._pack_attributes(name, group),
                ordered=ordered,
                members=ordered and list(group),
            )
            groups.append({"name": name, **details})
        for name in self._types:
            with _keeping(f"the named type {name}"):
                node = {"name": name, "type": pack_type(self._root[name].dtype)}
            types.append(node | {"attributes": self._pack_attributes(name, self._root[name])})
        for name in self.datasets:
            if name not in choice.dropped:
                with _keeping(f"the dataset {name}"):
                    arrays.append(self._node(name, bounds))
                    if name not in choice.variables:
                        arrays[-1]["blocks"] = self._blocks(name)
        others = checks.without_defaults(types=types, links=self._links)
        return {"groups": groups, "arrays": arrays, **others}

    def _node(self, name: str, bounds: set[str]) -> Node:
        dataset = self._root[name]
        scales, kind = self._scales(dataset), dataset.id.get_type()
        dimensions = [attached[0] if attached else None for attached in scales]
        if dataset.is_scale and len(dimensions) == 1:
            dimensions = [name]
        node = {"name": name, "type": pack_type(dataset.dtype), "shape": dataset.shape}
        node |= checks.without_defaults(
            attributes=self._pack_attributes(name, dataset),
            dimensions=any(dimensions) and dimensions,
            scales=any(scales) and scales,
            bounds=name.rpartition("/")[2] in bounds,
            bitfields=bitfields.find(kind),
            named_type=kind.committed() and self._names.get(_identity(kind)),
            **self._storage(name, dataset),
        )
        return node

    def _blocks(self, name: str) -> list[Any]:
        dataset = open_dataset(self._root, name)
        if dataset.shape is None:
            return []
        return blocks.pack(self.packer, dataset, dataset.shape, dataset.dtype, dataset.chunks)

    def _storage(self, name: str, dataset: Any) -> Node:
        plist = dataset.id.get_create_plist()
        filters, fill = plist.get_nfilters(), own_fill(dataset)
        kept = [dataset.compression in ("gzip", "lzf"), dataset.shuffle, dataset.fletcher32]
        if filters > sum(kept) or dataset.is_virtual or dataset.external:
            self._repacked.append(name)
        return {
            "chunks": dataset.chunks,
            "limits": dataset.chunks and dataset.maxshape != dataset.shape and dataset.maxshape,
            "compression": dataset.compression if kept[0] else filters > sum(kept) and "gzip",
            "level": dataset.compression == "gzip" and dataset.compression_opts,
            "shuffle": dataset.shuffle,
            "checksum": dataset.fletcher32,
            "fill": fill is not None and self.packer.pack(fill),
            "ordered": bool(plist.get_attr_creation_order()),
        }


def _as_array(value: Any, dtype: np.dtype, attribute: Any) -> np.ndarray:
    """h5py gives the only element of a scalar attribute, which may itself be an array."""
    if attribute.shape or dtype.kind != "O":
        return np.asarray(value, dtype.base)
    array = np.empty((), dtype)
    array[()] = value
    return array
