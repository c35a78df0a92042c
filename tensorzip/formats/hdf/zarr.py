"""Zarr arrays, versions 2 and 3, in a local folder."""

import base64
import json
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.regions import Box
from tensorzip.errors import InputError, listing
from tensorzip.formats.common import checks, selection
from tensorzip.formats.common.arrays import user_shape
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import attachment_bytes, user_blocks
from tensorzip.formats.common.sources import FileSource, chunked
from tensorzip.formats.hdf import structure

_DOCUMENTS = ("zarr.json", ".zarray", ".zattrs")
# Codecs that change no sample and run no code. Others, such as pickle, are never written.
_EXACT_CODECS = {
    "adler32", "blosc", "bytes", "bz2", "crc32", "crc32c", "fletcher32", "gzip", "lz4", "lzma",
    "sharding_indexed", "shuffle", "transpose", "zlib", "zstd",
}  # fmt: skip
_CHUNK_BYTES = 1 << 30


def _library() -> Any:
    return extras.require("zarr", "zarr", "Zarr")


def paths(path: Path) -> list[Path]:
    return sorted(entry for entry in path.rglob("*") if entry.is_file())


def is_array(folder: Path) -> bool:
    document = folder / "zarr.json"
    try:
        return json.loads(document.read_bytes())["node_type"] == "array"
    except (OSError, ValueError, LookupError, TypeError):
        return (folder / ".zarray").is_file() or document.is_file()


def _open(path: Path, mode: str) -> Any:
    # An explicit store, since zarr would take a path with "::" or "://" for a URL.
    store = _library().storage.LocalStore(path, read_only=mode == "r")
    return _library().open_array(store, mode=mode)


def _codecs(document: Any) -> set[str]:
    """The names of all codecs in an array's document, those inside shards too."""
    nested = ("codecs", "index_codecs", "filters")
    listed = [codec for key in nested for codec in document.get(key) or ()]
    names = set()
    for codec in filter(None, [*listed, document.get("compressor")]):
        codec = {"name": codec} if isinstance(codec, str) else codec
        names |= {codec[key].removeprefix("numcodecs.") for key in ("id", "name") if key in codec}
        names |= _codecs(codec.get("configuration", {}))
    return names


def _main(documents: dict[str, Any]) -> dict[str, Any]:
    return documents.get("zarr.json") or documents[".zarray"]


@dataclass(frozen=True)
class _ZarrReader:
    array: Any

    def __getitem__(self, box: Box) -> np.ndarray:
        with checks.reading("a chunk"):
            return self.array[box]


def read(path: Path, options: ReadOptions) -> FileSource:
    if not path.is_dir():
        raise InputError("a Zarr array is a folder; unpack this file first")
    if not is_array(path):
        path = _member(path, options.one_variable("a Zarr group"))
    with checks.reading("the Zarr metadata"):
        found = [name for name in _DOCUMENTS if (path / name).is_file()]
        documents = {name: json.loads((path / name).read_bytes()) for name in found}
        others = _codecs(_main(documents)) - _EXACT_CODECS
        if "pickle" in others:
            raise InputError("its chunks are pickles, which can run code; save it without them")
        array = _open(path, "r")
        variable = _describe(array)
    notes = [f"comes back without the codecs {listing(sorted(others))}"] if others else []
    kept = {"documents": json.dumps(documents, separators=(",", ":")).encode()}
    samples = chunked(_ZarrReader(array), variable, array.chunks)
    return FileSource(Description("zarr", (variable,)), [samples], kept, notes)


def _member(group: Path, wanted: str | None) -> Path:
    folders = (document.parent for name in _DOCUMENTS[:2] for document in group.rglob(name))
    arrays = {str(folder.relative_to(group)): folder for folder in folders if is_array(folder)}
    if wanted not in arrays:
        raise InputError(
            f"this is a Zarr group; use --recursive, or --variable with one of its arrays: "
            f"{listing(sorted(arrays), 12)}"
        )
    return arrays[wanted]


def _describe(array: Any) -> Variable:
    attributes = dict(array.attrs)
    v2_axes = attributes.get("_ARRAY_DIMENSIONS")
    axes = getattr(array.metadata, "dimension_names", None) or v2_axes or ()
    named = len(axes) == array.ndim and all(isinstance(axis, str) and axis for axis in axes)
    fill = attributes.get("_FillValue")
    if isinstance(fill, str) and len(fill) == 12:  # xarray stores a double in base64.
        attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0]
    # Zero is only the usual background, except to xarray's version 2 arrays.
    default_fill = array.fill_value if array.fill_value or v2_axes else None
    found = selection.Array("", array.shape, array.dtype, attributes, tuple(axes) if named else ())
    return selection.describe(found, False, default_fill)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    variable, notes = source.description.variables[0], []
    content = attachment_bytes(source, "documents")
    path.mkdir(exist_ok=True)
    if content is None:
        if source.description.format == "zarr":
            notes.append("the array's attributes are lost")
        array = _create(source, path)
    else:
        array = _restore(json.loads(content), variable, path)
        if variable.region and set(array.attrs) - {"_ARRAY_DIMENSIONS"}:
            notes.append("the attributes still describe the whole array")
    for box, block in user_blocks(source, 0, array.shards or array.chunks, path.parent):
        array[box] = block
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


def _restore(documents: dict[str, Any], variable: Variable, path: Path) -> Any:
    main = _main(documents)
    checks.check_stored(tuple(main["shape"]) == variable.full_shape, "Zarr shape")
    main["shape"] = variable.shape
    if _codecs(main) - _EXACT_CODECS and "zarr.json" in documents:
        endian = {"name": "bytes", "configuration": {"endian": "little"}}
        main["codecs"] = [
            endian,
            {"name": "zstd", "configuration": {"level": 0, "checksum": False}},
        ]
    elif _codecs(main) - _EXACT_CODECS:
        main.update(filters=None, compressor={"id": "zstd", "level": 0})
    checks.check_stored(not _codecs(main) - _EXACT_CODECS, "list of Zarr codecs")
    for name in _DOCUMENTS:
        if name in documents and (name == "zarr.json" or "zarr.json" not in documents):
            (path / name).write_text(json.dumps(documents[name], indent=2))
    array = _open(path, "r+")
    chunk_bytes = math.prod(array.shards or array.chunks) * array.dtype.itemsize
    fits = 0 < chunk_bytes <= max(_CHUNK_BYTES, 8 * variable.nbytes)
    checks.check_stored(fits and array.dtype.itemsize == variable.dtype.itemsize, "Zarr layout")
    return array
