"""What the files of a local Zarr store say, read without the library."""

import base64
import json
import operator
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.formats.common import cf, checks
from tensorzip.formats.hdf.chunking import Allowance

DOCUMENTS = ("zarr.json", ".zarray", ".zattrs")
# Codecs that change no sample and run no code. Others, such as pickle, are never written.
_EXACT_CODECS = {
    "adler32", "blosc", "bytes", "bz2", "crc32", "crc32c", "fletcher32", "gzip", "lz4", "lzma",
    "sharding_indexed", "shuffle", "transpose", "zlib", "zstd",
}  # fmt: skip
OTHER_TYPE = np.dtype(object)
"""It stands for the types that no variable has."""
_CHUNK_KEY = re.compile(r"(c|\d+)([./]\d+)*")
FAULTS = (OSError, ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError)


def texts_in(folder: Path) -> dict[str, str]:
    found = (name for name in DOCUMENTS if os.path.lexists(folder / name))
    return {name: (folder / name).read_bytes().decode() for name in found}


def documents_in(folder: Path) -> dict[str, Any]:
    return {name: json.loads(text) for name, text in texts_in(folder).items()}


def main_of(documents: dict[str, Any]) -> dict[str, Any]:
    return documents.get("zarr.json") or documents[".zarray"]


def attributes_of(documents: dict[str, Any]) -> dict[str, Any]:
    is_version_3 = "zarr.json" in documents
    return (
        main_of(documents).get("attributes") if is_version_3 else documents.get(".zattrs")
    ) or {}


def is_array(folder: Path) -> bool:
    document = folder / "zarr.json"
    with suppress(*FAULTS):
        return json.loads(document.read_bytes())["node_type"] == "array"
    return (folder / ".zarray").is_file() or document.is_file()


def comes_back_the_same(folder: Path, allowance: Allowance) -> bool:
    """Whether a tree may take a folder as one array. Otherwise it carries the folder's files.

    A group may hold a copy of its arrays' documents, which other codecs would make false.
    """
    with suppress(*FAULTS):
        documents = documents_in(folder)
        array = array_of(folder.name, documents)
        fits = checks.fits_variable(array.shape, array.dtype)
        main = main_of(documents)
        return fits and not inexact_codecs(main) and keeps_chunks(main, array.dtype, allowance)
    return True  # The reader reports what is wrong.


def inexact_codecs(document: Any) -> set[str]:
    """The codecs of an array's document that are not written, those inside shards too."""
    nested = ("codecs", "index_codecs", "filters")
    listed = [codec for key in nested for codec in document.get(key) or ()]
    names = set()
    for codec in filter(None, [*listed, document.get("compressor")]):
        codec = {"name": codec} if isinstance(codec, str) else codec
        settings = codec.get("configuration", codec)
        own = {codec[key].removeprefix("numcodecs.") for key in ("id", "name") if key in codec}
        names |= own - _EXACT_CODECS - ({"delta"} if _is_on_integers(settings) else set())
        names |= inexact_codecs(codec.get("configuration", {}))
    return names


def keeps_chunks(main: dict[str, Any], dtype: np.dtype, allowance: Allowance) -> bool:
    """Whether the chunks of an array's document, and those inside its shards, are written."""
    layouts = (_outer_chunks(main), *_inner_chunks(main))
    return allowance.admits(main["shape"], layouts, dtype.itemsize)


def _outer_chunks(main: dict[str, Any]) -> Any:
    return (
        main["chunk_grid"]["configuration"]["chunk_shape"]
        if "chunk_grid" in main
        else main["chunks"]
    )


def _inner_chunks(settings: dict[str, Any]) -> Iterator[Any]:
    for codec in settings.get("codecs") or ():
        if isinstance(codec, dict) and "chunk_shape" in (inner := codec.get("configuration", {})):
            yield from (inner["chunk_shape"], *_inner_chunks(inner))


def _is_on_integers(settings: Any) -> bool:
    dtype = settings.get("dtype")
    is_integer = re.fullmatch(r"[<>|]?[iu][1248]|u?int\d+", str(dtype))
    return bool(is_integer) and settings.get("astype") in (None, dtype)


def array_of(name: str, documents: dict[str, Any]) -> cf.Array:
    main, attributes = main_of(documents), dict(attributes_of(documents))
    shape = tuple(map(int, main["shape"]))
    axes = main.get("dimension_names") or attributes.get("_ARRAY_DIMENSIONS") or ()
    named = len(axes) == len(shape) and all(isinstance(axis, str) and axis for axis in axes)
    dtype, kind = OTHER_TYPE, main.get("dtype") or main["data_type"]
    with suppress(TypeError):  # NumPy does not know all of Zarr's types by their names.
        dtype = np.dtype(kind) if isinstance(kind, str) else dtype
    if isinstance(fill := attributes.get("_FillValue"), str) and dtype.kind == "f":
        with suppress(ValueError, struct.error):  # xarray stores a double in base64.
            attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(fill))[0]
    is_column = "encoding-type" in attributes  # AnnData marks the parts of its tables so.
    return cf.Array(name, shape, dtype, attributes, tuple(axes) if named else (), is_column)


def neighbours(folder: Path, most: int) -> list[cf.Array]:
    """Other arrays of the group that an array is in."""
    group, found = folder.parent, list[cf.Array]()
    if (group / ".zgroup").is_file() or (group / "zarr.json").is_file():
        for other in sorted(os.listdir(group))[:most]:
            with suppress(*FAULTS):
                found.append(array_of(other, documents_in(group / other)))
    return [array for array in found if array.name != folder.name]


def is_label_image(folder: Path) -> bool:
    """OME-Zarr says so on the group that holds the levels of resolution."""
    with suppress(*FAULTS):
        attributes = attributes_of(documents_in(folder.parent))
        return "image-label" in attributes.get("ome", attributes)
    return False


def files_in(folder: Path) -> list[Path]:
    """Links are listed too, and the files in linked folders, since the library follows them."""
    found, seen = [], set()
    for above, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(above)) in seen:
            folders.clear()
        else:
            seen.add(real)
            found += [Path(above, name) for name in names]
    return sorted(found)


def parts_of(folder: Path) -> Callable[[Path], bool]:
    """Tells whether a path in an array's folder is a document, a chunk or a folder of chunks."""
    try:
        main = main_of(documents_in(folder))
        chunks = _outer_chunks(main)
        counts = [-(-n // side) for n, side in zip(main["shape"], chunks, strict=True)]
        is_prefixed = "chunks" not in main and main["chunk_key_encoding"]["name"] != "v2"
    except FAULTS:
        counts, is_prefixed = None, False

    def is_part(path: Path) -> bool:
        key = path.relative_to(folder).as_posix()
        if not _CHUNK_KEY.fullmatch(key) or counts is None:
            return key in DOCUMENTS or bool(_CHUNK_KEY.fullmatch(key))
        indices = list(map(int, re.findall(r"\d+", key)))
        if not counts:  # The only chunk of a scalar has no index, or else a zero.
            return key == ("c" if is_prefixed else "0")
        is_deep_enough = len(indices) == len(counts) or (
            len(indices) < len(counts) and path.is_dir()
        )
        return (
            key.startswith("c") == is_prefixed
            and is_deep_enough
            and all(map(operator.lt, indices, counts))
        )

    return is_part


def paths(path: Path) -> list[Path]:
    return list(filter(parts_of(path), filter(Path.is_file, files_in(path))))
