"""Zarr arrays, versions 2 and 3, in a local folder: alone, or as the members of a group."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.regions import Box
from tensorzip.errors import InputError, listing
from tensorzip.formats.common import cf, checks, outside, selection
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sinks import user_blocks
from tensorzip.formats.common.sources import FileSource, chunked
from tensorzip.formats.hdf import chunking, structure, zarr_store
from tensorzip.formats.hdf.chunking import Allowance
from tensorzip.formats.hdf.zarr_output import ZarrOutput
from tensorzip.formats.hdf.zarr_store import DOCUMENTS, inexact_codecs, main_of

_NEW_CHUNKS = "its chunks are tiny or nearly all padding, so it comes back in others"
# So many of a group's arrays are asked whether one of them is a coordinate.
_NEIGHBOURS = 256


def library() -> Any:
    return extras.require("zarr", "zarr", "Zarr")


def open_array(path: Path, mode: str) -> Any:
    zarr = library()
    # An explicit store, since zarr would take a path with "::" or "://" for a URL.
    array = zarr.open_array(zarr.storage.LocalStore(path, read_only=mode == "r"), mode=mode)
    if array.fill_value is None:  # Then an absent chunk has no defined value.
        config = {"write_empty_chunks": True}
        return zarr.Array(zarr.AsyncArray(array.metadata, array.store_path, config))
    return array


def open_to_read(folder: Path, documents: dict[str, Any]) -> Any:
    with checks.reading("the Zarr metadata"):
        if "pickle" in inexact_codecs(main_of(documents)):
            raise InputError("its chunks are pickles, which can run code; save it without them")
        return open_array(folder, "r")


@dataclass(frozen=True)
class _ZarrReader:
    array: Any
    name: str

    def __getitem__(self, box: Box) -> np.ndarray:
        with checks.reading(f"a chunk of {self.name}" if self.name else "a chunk"):
            return self.array[box]


def with_samples(found: cf.Array, array: Any) -> cf.Array:
    return replace(found, dtype=array.dtype, samples=_ZarrReader(array, found.name))


def samples_of(array: Any, variable: Variable) -> Any:
    return chunked(_ZarrReader(array, variable.name), variable, array.chunks)


def describe(found: cf.Array, array: Any, exact: bool) -> Variable:
    # Zero is only the usual background, except to xarray's version 2 arrays.
    is_missing = array.fill_value or "_ARRAY_DIMENSIONS" in found.attributes
    return cf.describe(found, exact, array.fill_value if is_missing else None)


def changes(documents: dict[str, Any], variable: Variable, allowance: Allowance) -> list[str]:
    """Notes on how an array will be stored otherwise than it is."""
    others = inexact_codecs(main := main_of(documents))
    notes = [f"comes back without the codecs {listing(sorted(others))}"] if others else []
    return notes + [_NEW_CHUNKS] * (not zarr_store.keeps_chunks(main, variable.dtype, allowance))


def read(path: Path, options: ReadOptions) -> FileSource:
    if not path.is_dir():
        raise InputError("a Zarr store is a folder; unpack this file first")
    notes = _check_files(path, options)
    with checks.reading("the Zarr metadata"):
        texts = zarr_store.texts_in(path)
        documents = {key: json.loads(text) for key, text in texts.items()}
        array = open_to_read(path, documents)
        variable = replace(_describe_alone(path, documents, array, options), name="")
    notes += changes(documents, variable, Allowance())
    notes += [f"kept exactly, as not data (--variable {path.name} overrides)"] * variable.exact
    kept = {"documents": json.dumps(texts, separators=(",", ":")).encode()}
    return FileSource(Description("zarr", (variable,)), [samples_of(array, variable)], kept, notes)


def _check_files(folder: Path, options: ReadOptions) -> list[str]:
    """The library would take a link that leads nowhere for a chunk of fill values."""
    strays, parts, is_part = [], [], zarr_store.parts_of(folder)
    for file in zarr_store.files_in(folder):
        key = file.relative_to(folder)
        if not is_part(file):
            strays.append(key)
        elif not file.is_file():
            raise InputError(f"{key} is a link to a file that is absent; fetch or restore it")
        else:
            parts.append(key)
    notes = check_links(parts, folder, options)
    if strays:
        notes.append(f"no part of the array, and stored only by --recursive: {listing(strays)}")
    return notes


def check_links(keys: list[Path], folder: Path, options: ReadOptions) -> list[str]:
    """Refuse the parts of a store that lie outside its folder, or else return notes on them."""
    home = os.path.realpath(folder)
    beyond = (key for key in keys if not Path(os.path.realpath(folder / key)).is_relative_to(home))
    notes = [outside.check_inside(key, folder, options) for key in beyond]
    notes[1:] = [f"and from {len(notes) - 1} more files outside it"] if notes[1:] else []
    return notes


def _describe_alone(folder: Path, documents: Any, array: Any, options: ReadOptions) -> Variable:
    folder = Path(os.path.abspath(folder))
    found = with_samples(zarr_store.array_of(folder.name, documents), array)
    found = replace(found, is_code=found.is_code or zarr_store.is_label_image(folder))
    is_data = (
        folder.name in {name.strip("/").rpartition("/")[2] for name in options.variables}
        or selection.is_named_as_data(found, options)
        or found.name in selection.data_among([found, *zarr_store.neighbours(folder, _NEIGHBOURS)])
    )
    return describe(found, array, not is_data)


def write(source: Source, documents: bytes, path: Path) -> list[str]:
    variable, notes = source.description.variables[0], list[str]()
    path.mkdir(exist_ok=True)
    array = restore(json.loads(documents), variable, path, notes, Allowance())
    if variable.region and set(array.attrs) - {"_ARRAY_DIMENSIONS"}:
        notes.append("the attributes still describe the whole array")
    fill(source, 0, array, path.parent)
    return notes


def fill(source: Source, index: int, array: Any, scratch: Path) -> None:
    variable = source.description.variables[index]
    is_stale = cf.is_range_stale(source, variable, array.attrs)
    output = ZarrOutput(array, Path(array.store.root, array.path).absolute(), variable, is_stale)
    if variable.colour or not source.offer(index, output):
        for box, block in user_blocks(source, index, array.shards or array.chunks, scratch):
            output.put(box, block)
    if output.extremes and isinstance(old := array.attrs[cf.ACTUAL_RANGE], list):
        new = cf.actual_range(np.array(old), variable, output.extremes)
        array.attrs[cf.ACTUAL_RANGE] = new.tolist()


def restore(
    stored: dict[str, Any], variable: Variable, path: Path, notes: list[str], allowance: Allowance
) -> Any:
    """Each stored document is its text, or in format version 1 the object that it held."""
    texts = {
        name: each if isinstance(each, str) else json.dumps(each, indent=2)
        for name, each in stored.items()
        if name in DOCUMENTS
    }
    name = "zarr.json" if "zarr.json" in texts else ".zarray"
    if name == "zarr.json":
        texts.pop(".zarray", None)  # Only one description is checked, so only that is written.
    main = json.loads(texts[name])
    checks.check_stored(tuple(main["shape"]) == variable.full_shape, "Zarr shape")
    edits: dict[str, Any] = {"shape": variable.shape} if variable.region else {}
    if inexact_codecs(main):
        edits |= _plain_codecs(name)
    if not zarr_store.keeps_chunks(main | edits, variable.dtype, allowance):
        edits |= _plain_codecs(name) | _plain_chunks(name, variable)
        notes.append(_NEW_CHUNKS)
    if edits:
        main |= edits
        texts[name] = json.dumps(main, indent=2)
    checks.check_stored(not inexact_codecs(main), "list of Zarr codecs")
    for name, text in texts.items():
        (path / name).write_bytes(text.encode())
    array = open_array(path, "r+")
    chunks = array.shards or array.chunks
    fits = min(chunks) > 0 and not chunking.is_wasteful(array.shape, chunks, array.dtype.itemsize)
    checks.check_stored(fits and array.dtype.itemsize == variable.dtype.itemsize, "Zarr layout")
    return array


def _plain_chunks(document: str, variable: Variable) -> dict[str, Any]:
    chunks = structure.new_chunks(variable)
    grid = {"name": "regular", "configuration": {"chunk_shape": chunks}}
    return {"chunks": chunks} if document == ".zarray" else {"chunk_grid": grid}


def _plain_codecs(document: str) -> dict[str, Any]:
    if document == ".zarray":
        return {"filters": None, "compressor": {"id": "zstd", "level": 0}}
    endian = {"name": "bytes", "configuration": {"endian": "little"}}
    return {"codecs": [endian, {"name": "zstd", "configuration": {"level": 0, "checksum": False}}]}
