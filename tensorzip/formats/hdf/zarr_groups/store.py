"""A group that is being written from its kept files, and the changes to its documents."""

import json
import math
import posixpath
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core.dataset import Source
from tensorzip.formats.common import checks
from tensorzip.formats.common.sinks import HEADER_BYTES
from tensorzip.formats.hdf import zarr, zarr_store
from tensorzip.formats.hdf.zarr_groups import files
from tensorzip.formats.hdf.zarr_groups.listing import Listing

# These codecs change samples or their form, but run no code.
_READABLE = {
    "astype", "bitround", "categorize", "delta", "fixedscaleoffset", "packbits", "quantize",
    "vlen-bytes", "vlen-utf8",
}  # fmt: skip
_CONSOLIDATED = "consolidated_metadata"


class Store:
    """At first it has all but the chunks of the source's variables, and no array that it lacks."""

    def __init__(self, source: Source, root: Path) -> None:
        self.root, self.variables = root, {v.name: v for v in source.description.variables}
        hollow = files.unpack(source, root)
        self.listing = Listing.of(root)
        self.removed: set[str] = set()
        self.changed: set[str] = set()
        """The documents of these groups and arrays are no longer the stored ones."""
        self._room = HEADER_BYTES
        for name in hollow:
            if name not in self.variables:
                self.remove(name)

    @property
    def arrays(self) -> list[str]:
        return [name for name in self.listing.arrays if name not in self.removed]

    def documents(self, name: str) -> dict[str, Any]:
        return zarr_store.documents_in(self.root / name)

    def attributes(self, name: str) -> dict[str, Any]:
        return zarr_store.attributes_of(self.documents(name))

    def set_attributes(self, name: str, attributes: dict[str, Any]) -> None:
        documents = self.documents(name)
        if attributes == zarr_store.attributes_of(documents):
            return
        if "zarr.json" in documents:
            _save(
                self.root / name / "zarr.json", documents["zarr.json"] | {"attributes": attributes}
            )
        else:
            _save(self.root / name / ".zattrs", attributes)
        self.changed.add(name)

    def remove(self, name: str) -> None:
        """Files in the array's folder that are no part of it stay."""
        for part in self.listing.arrays[name]:
            (self.root / part).unlink()
        if not any(path.is_file() for path in (self.root / name).rglob("*")):
            shutil.rmtree(self.root / name)
        self.removed.add(name)

    def values(self, name: str) -> np.ndarray | None:
        """Those of an array that was kept as files, or None if it is too large or is not read.

        A document may claim any size, so all such arrays share one allowance.
        """
        main = zarr_store.main_of(self.documents(name))
        try:
            if zarr_store.inexact_codecs(main) - _READABLE:
                return None
            array = zarr.open_array(self.root / name, "r")
            chunks = math.prod(array.shards or array.chunks) * array.dtype.itemsize
            cost = array.nchunks * max(chunks, 4096)
            if cost > self._room:
                return None
        except zarr_store.FAULTS:
            return None
        self._room -= cost
        with checks.reading(f"a chunk of {name}"):
            return np.asarray(array[...])

    def consolidate(self) -> None:
        """Bring the changes into each group's copy of the documents below it."""
        for group in self.listing.groups if self.changed or self.removed else ():
            for path in (self.root / group / ".zmetadata", self.root / group / "zarr.json"):
                document = json.loads(path.read_bytes()) if path.is_file() else {}
                is_old = path.name == ".zmetadata"
                copies = (document if is_old else document.get(_CONSOLIDATED) or {}).get("metadata")
                update = self._update_version_2 if is_old else self._update_version_3
                if copies and update(group, copies):
                    _save(path, document)

    def _stale(self, name: str) -> bool:
        return name in self.changed or name in self.removed

    def _update_version_2(self, group: str, copies: dict[str, Any]) -> bool:
        nodes = dict.fromkeys(map(posixpath.dirname, copies))
        stale = [node for node in nodes if self._stale(posixpath.join(group, node).rstrip("/"))]
        for node in stale:
            documents = self.documents(posixpath.join(group, node))
            for name in (".zarray", ".zattrs"):
                copies[posixpath.join(node, name)] = documents.get(name)
                if name not in documents:
                    del copies[posixpath.join(node, name)]
        return bool(stale)

    def _update_version_3(self, group: str, copies: dict[str, Any]) -> bool:
        stale = [node for node in copies if self._stale(posixpath.join(group, node))]
        for node in stale:
            if (name := posixpath.join(group, node)) in self.removed:
                del copies[node]
            else:
                document = self.documents(name)["zarr.json"]
                copies[node] |= {key: document[key] for key in document if key != _CONSOLIDATED}
        return bool(stale)


def _save(path: Path, document: dict[str, Any]) -> None:
    path.write_bytes(json.dumps(document, indent=2).encode())
