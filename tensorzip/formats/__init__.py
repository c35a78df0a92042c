"""Files to sources and back. Each format's module and library is imported on first use.

A format's module offers `read(path, options)` and `write(source, path)`. It may also offer
`paths(path)` where an input is several files, and `geometry(source)` for conversions.
"""

import dataclasses
import os
from pathlib import Path
from typing import BinaryIO

from tensorzip.core.dataset import Description, Source
from tensorzip.errors import ArgumentError, InputError, OutputError
from tensorzip.formats import names
from tensorzip.formats.options import ReadOptions, WriteOptions

_READ_DEFAULTS = ReadOptions()
_WRITE_DEFAULTS = WriteOptions()
_KINDS = "video, a folder of slices, TIFF, NIfTI, NRRD, HDF5, netCDF, Zarr, .npy, .npz"
DICOM_HINT = "DICOM is not read; convert the series to NIfTI with dcm2niix and encode that"


def open_source(path: str | Path, options: ReadOptions = _READ_DEFAULTS) -> Source:
    """Open a file, a folder of slices, a glob of slices or a Zarr array."""
    path = Path(path)
    kind = _input_kind(path, options)
    source = names.module(kind).read(path, options) if kind else _read_unknown(path, options)
    name, size = name_and_size(path, options)
    source.description = dataclasses.replace(source.description, name=name, size=size)
    return source


def name_and_size(path: Path, options: ReadOptions = _READ_DEFAULTS) -> tuple[str, int]:
    """What a .tzp keeps to tell its source by."""
    name = path.name if path.is_file() else names.folder_name(path)
    return name, sum(part.stat().st_size for part in source_paths(path, options))


def source_paths(path: str | Path, options: ReadOptions = _READ_DEFAULTS) -> list[Path]:
    """Every file that an input consists of."""
    path = Path(path)
    kind = _input_kind(path, options)
    return names.module(kind).paths(path) if kind in ("images", "zarr", "nrrd") else [path]


def is_input(path: Path) -> bool:
    """Whether a walk through a tree should take `path` as one input."""
    if path.is_dir():
        if names.is_zarr(path):
            return names.module("zarr").is_array(path)
        return names.module("images").is_stack(path, is_input)
    kind = names.kind_by_name(path.name)
    if kind == "raw":
        # .bin and .dat can be anything, and a detached NRRD header stands for its data file.
        plain = path.suffix.lower() not in (".bin", ".dat") or names.SIZES_IN_NAME.search(path.name)
        return bool(plain) and not path.with_suffix(".nhdr").exists()
    return kind not in (None, "images", "zarr") and not path.name.startswith(".")


def stem(name: str) -> str:
    """An input's name without its folder and its format's suffix."""
    path = Path(os.path.abspath(name))
    if names.is_glob(path) and ("*" in name or "?" in name or names.is_slice(path.name)):
        return names.folder_name(path)
    known = (suffix for group in names.SUFFIXES.values() for suffix in group)
    suffix = names.matching_suffix(path.name, known)
    if not suffix and not path.is_dir() and any(map(str.isalpha, path.suffix)):
        suffix = path.suffix
    return path.name[: len(path.name) - len(suffix)] or path.name


def default_suffix(description: Description, options: WriteOptions = _WRITE_DEFAULTS) -> str:
    """The suffix of the kind of file that a source came from; nothing for a folder of slices."""
    if description.format == "video" or options.crf is not None:
        return names.module("video").default_suffix(description, options)
    if description.format == "images":
        return ""
    suffixes = names.SUFFIXES.get(description.format, (".npy",))
    return names.matching_suffix(description.name, suffixes) or suffixes[0]


def write_source(source: Source, path: Path, options: WriteOptions = _WRITE_DEFAULTS) -> list[str]:
    """Write the format that the suffix of `path` names, and return notes for the user."""
    from tensorzip.formats.convert import converted

    kind = _output_kind(path)
    if options.crf is not None and kind != "video":
        raise ArgumentError("--crf applies to video only; add -o NAME.mp4 or leave it out")
    with converted(source, kind, path.parent) as (fitted, notes):
        if kind == "video":
            return notes + names.module(kind).write(fitted, path, options)
        return notes + names.module(kind).write(fitted, path)


def write_stream(source: Source, stream: BinaryIO) -> list[str]:
    """Write video as Y4M, raw as raw and any other single array as .npy, and return notes."""
    from tensorzip.formats.convert import converted

    kind = source.description.format if source.description.format in ("video", "raw") else "npy"
    with converted(source, kind, None) as (fitted, notes):
        names.module(kind).write_stream(fitted, stream)
    if kind == "video" and (lost := source.attachments()):
        notes.append(f"Y4M has no place for this video's {' and '.join(lost)}: a .mp4 file has")
    return notes


def read_stream(stream: BinaryIO, options: ReadOptions = _READ_DEFAULTS) -> Source:
    """Open a pipe. Y4M streams; anything else waits in a temporary file until the source closes."""
    from tensorzip.formats import pipes

    return pipes.read(stream, options, open_source)


def _input_kind(path: Path, options: ReadOptions) -> str | None:
    if names.is_glob(path):
        return "images"
    if path.is_dir():
        return "zarr" if names.is_zarr(path) else "images"
    if not path.exists():
        raise InputError("no such file or folder; check the path")
    if not path.is_file():
        raise InputError("not a regular file; pass a pipe on standard input, as -")
    kind = names.kind_by_name(path.name)
    if kind is None and (options.dims or options.shape):
        return "raw"
    if kind is None or (kind == "raw" and not (options.dims or options.shape)):
        kind = names.kind_by_content(path) or kind
    if kind == "dicom" or path.suffix.lower() in (".dcm", ".ima"):
        raise InputError(DICOM_HINT)
    return kind


def _read_unknown(path: Path, options: ReadOptions) -> Source:
    raw = names.module("raw")
    if raw.is_described_by_name(path):
        return raw.read(path, options)
    try:
        return names.module("video").read(path, options)
    except InputError as error:
        raise InputError(
            f"unknown format; convert it to one that is read ({_KINDS}), "
            "or give --dims and --dtype if it holds raw samples"
        ) from error


def _output_kind(path: Path) -> str:
    kind = names.kind_by_name(path.name)
    # A folder's name may hold dots, as in scan.decoded or run_1.5.
    if kind is None and path.suffix[1:2].isalpha() and len(path.suffix) <= len(".abcd"):
        raise OutputError(
            f"{path.suffix} files are not written; use .npy, .npz, .raw, .tif, .nii.gz, .nrrd, "
            ".h5, .nc, .zarr, .mkv or .mp4, or no suffix for a folder of slices"
        )
    return kind or "images"
