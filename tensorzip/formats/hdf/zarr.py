"""Zarr arrays, versions 2 and 3, in a local folder."""

import base64
import json
import os
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.regions import Box
from tensorzip.errors import InputError, listing
from tensorzip.formats.common import cf, checks, outside, selection
from tensorzip.formats.common.arrays import user_shape, valid_extremes
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import attachment_bytes, user_blocks
from tensorzip.formats.common.sources import FileSource, chunked
from tensorzip.formats.hdf import chunking, structure, zarr_store
from tensorzip.formats.hdf.zarr_store import DOCUMENTS, inexact_codecs, is_array, main_of

_NEW_CHUNKS = "its chunks are tiny or nearly all padding, so it comes back in others"
# So many of a group's arrays are asked whether one of them is a coordinate.
_NEIGHBOURS = 256


def _library() -> Any:
    return extras.require("zarr", "zarr", "Zarr")


def _open(path: Path, mode: str) -> Any:
    # An explicit store, since zarr would take a path with "::" or "://" for a URL.
    store = _library().storage.LocalStore(path, read_only=mode == "r")
    return _library().open_array(store, mode=mode)


@dataclass(frozen=True)
class _ZarrReader:
    array: Any

    def __getitem__(self, box: Box) -> np.ndarray:
        with checks.reading("a chunk"):
            return self.array[box]


def read(path: Path, options: ReadOptions) -> FileSource:
    if not path.is_dir():
        raise InputError("a Zarr array is a folder; unpack this file first")
    name = "" if is_array(path) else _member(path, options.one_variable("a Zarr group"))
    folder = path / name
    notes = _check_files(folder, path, options)
    with checks.reading("the Zarr metadata"):
        texts = zarr_store.texts_in(folder)
        documents = {key: json.loads(text) for key, text in texts.items()}
        others = inexact_codecs(main_of(documents))
        if "pickle" in others:
            raise InputError("its chunks are pickles, which can run code; save it without them")
        array = _open(folder, "r")
        variable = replace(_describe(folder, documents, array, options), name=name)
    notes += [f"comes back without the codecs {listing(sorted(others))}"] if others else []
    if zarr_store.has_wasteful_chunks(main_of(documents), variable.dtype):
        notes.append(_NEW_CHUNKS)
    notes += [f"kept exactly, as not data (--variable {folder.name} overrides)"] * variable.exact
    kept = {"documents": json.dumps(texts, separators=(",", ":")).encode()}
    samples = chunked(_ZarrReader(array), variable, array.chunks)
    return FileSource(Description("zarr", (variable,)), [samples], kept, notes)


def _member(group: Path, wanted: str | None) -> str:
    folders = (document.parent for name in DOCUMENTS[:2] for document in group.rglob(name))
    arrays = {folder.relative_to(group).as_posix() for folder in folders if is_array(folder)}
    if wanted is None or wanted.strip("/") not in arrays:
        raise InputError(
            f"this is a Zarr group; use --recursive, or --variable with one of its arrays: "
            f"{listing(sorted(arrays), 12)}"
        )
    return wanted.strip("/")


def _check_files(folder: Path, given: Path, options: ReadOptions) -> list[str]:
    """The library would take a link that leads nowhere for a chunk of fill values."""
    strays, notes, home = [], [], os.path.realpath(given)
    is_part = zarr_store.parts_of(folder)
    for file in zarr_store.files_in(folder):
        key = file.relative_to(given)
        if not is_part(file):
            strays.append(key)
        elif not file.is_file():
            raise InputError(f"{key} is a link to a file that is absent; fetch or restore it")
        elif not Path(os.path.realpath(file)).is_relative_to(home):
            notes.append(outside.check_inside(key, given, options))
    notes[1:] = [f"and from {len(notes) - 1} more files outside it"] if notes[1:] else []
    if strays:
        notes.append(f"no part of the array, and stored only by --recursive: {listing(strays)}")
    return notes


def _describe(folder: Path, documents: Any, array: Any, options: ReadOptions) -> Variable:
    folder = Path(os.path.abspath(folder))
    found = zarr_store.array_of(folder.name, documents)
    attributes, is_label = dict(found.attributes), zarr_store.is_label_image(folder)
    fill = attributes.get("_FillValue")
    if isinstance(fill, str) and len(fill) == 12:  # xarray stores a double in base64.
        attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0]
    samples = _ZarrReader(array)
    found = replace(
        found, dtype=array.dtype, attributes=attributes, is_code=is_label, samples=samples
    )
    is_data = (
        folder.name in {name.strip("/").rpartition("/")[2] for name in options.variables}
        or selection.is_named_as_data(found, options)
        or found.name in selection.data_among([found, *zarr_store.neighbours(folder, _NEIGHBOURS)])
    )
    # Zero is only the usual background, except to xarray's version 2 arrays.
    is_missing = array.fill_value or "_ARRAY_DIMENSIONS" in attributes
    return cf.describe(found, not is_data, array.fill_value if is_missing else None)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    variable, notes = source.description.variables[0], []
    content = attachment_bytes(source, "documents")
    path.mkdir(exist_ok=True)
    if content is None:
        if source.description.format == "zarr":
            notes.append("the array's attributes are lost")
        array = _create(source, path)
    else:
        array = _restore(json.loads(content), variable, path, notes)
        if variable.region and set(array.attrs) - {"_ARRAY_DIMENSIONS"}:
            notes.append("the attributes still describe the whole array")
    if array.fill_value is None:  # Then an absent chunk has no defined value.
        zarr, config = _library(), {"write_empty_chunks": True}
        array = zarr.Array(zarr.AsyncArray(array.metadata, array.store_path, config))
    is_stale, extremes = cf.is_range_stale(source, variable, array.attrs), list[float]()
    for box, block in user_blocks(source, 0, array.shards or array.chunks, path.parent):
        extremes += valid_extremes(variable, block) if is_stale else ()
        array[box] = block
    if extremes and isinstance(old := array.attrs[cf.ACTUAL_RANGE], list):
        new = cf.actual_range(np.array(old), variable, (min(extremes), max(extremes)))
        array.attrs[cf.ACTUAL_RANGE] = new.tolist()
    return notes


def _create(source: Source, path: Path) -> Any:
    variable = source.description.variables[0]
    attributes = structure.plain_attributes(source, variable)
    attributes = {key: np.asarray(value).tolist() for key, value in attributes.items()}
    fill = attributes.get("_FillValue", 0)
    if "_FillValue" in attributes and variable.dtype.kind == "f":
        attributes["_FillValue"] = base64.b64encode(struct.pack("<d", fill)).decode()
    return _library().create_array(
        _library().storage.LocalStore(path),
        shape=user_shape(variable),
        dtype=variable.dtype,
        chunks=structure.new_chunks(variable),
        fill_value=fill,
        attributes=attributes,
        dimension_names=structure.user_axes(variable) if variable.axes else None,
    )


def _restore(stored: dict[str, Any], variable: Variable, path: Path, notes: list[str]) -> Any:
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
    changes: dict[str, Any] = {"shape": variable.shape} if variable.region else {}
    if inexact_codecs(main):
        changes |= _plain_codecs(name)
    if zarr_store.has_wasteful_chunks(main | changes, variable.dtype):
        changes |= _plain_codecs(name) | _plain_chunks(name, variable)
        notes.append(_NEW_CHUNKS)
    if changes:
        main |= changes
        texts[name] = json.dumps(main, indent=2)
    checks.check_stored(not inexact_codecs(main), "list of Zarr codecs")
    for name, text in texts.items():
        (path / name).write_bytes(text.encode())
    array = _open(path, "r+")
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
