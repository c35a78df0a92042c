"""Files to sources and back. `registry` lists the formats, and imports each on first use."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from tensorzip.core.dataset import Description, Source
from tensorzip.errors import (
    ArgumentError,
    InputError,
    OutputError,
    TensorzipError,
)
from tensorzip.formats import detection, foreign, registry, video
from tensorzip.formats.common import names
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.record import Format, OpenedSource
from tensorzip.formats.dicom import listing as dicom
from tensorzip.formats.registry import DICOM, FORMATS, IMAGES, NPY, OPAQUE, RAW, VIDEO, ZARR
from tensorzip.storage.pipes import copied_to_file

_READ_DEFAULTS = ReadOptions()
_WRITE_DEFAULTS = WriteOptions()
_READABLE = (
    "video, a folder of slices, DICOM, TIFF, NIfTI, NRRD, MRC, HDF5, netCDF, Zarr, .npy, .npz"
)
_CARRIED_SUFFIXES = (".jpg", ".jpeg", ".gif", ".apng")
"""These kinds are read, but decoded samples cannot be put back in them."""
_SHARED_SUFFIXES = (".ts", ".mts", ".mat", ".hdf", ".cdf", ".264", ".265")
"""Other kinds of file have these too, such as TypeScript, HDF4, NASA's CDF and Zarr chunks."""


def open_source(
    path: str | Path, options: ReadOptions = _READ_DEFAULTS, files: list[Path] | None = None
) -> OpenedSource:
    """Open a file, a folder of slices, a glob of slices or a Zarr store.

    `files` are its `source_paths`, if the caller has them: a store takes long to walk.
    """
    path = Path(path)
    found = _input_format(path, options)
    source = found.functions().read(path, options) if found else _read_unknown(path, options)
    size = sum(part.stat().st_size for part in files or source_paths(path, options))
    source.description = replace(source.description, name=source_name(path), size=size)
    return source


def source_name(path: Path) -> str:
    """The name that a .tzp keeps of its source."""
    return path.name if path.is_file() else names.folder_name(path)


def source_paths(path: str | Path, options: ReadOptions = _READ_DEFAULTS) -> list[Path]:
    """Every file that an input consists of."""
    path = Path(path)
    found = _input_format(path, options)
    if found is IMAGES and options.slices_only and path.is_dir():
        from tensorzip.formats.images import listing

        return listing.slices(path)
    if found is DICOM and options.slices_only and path.is_dir():
        return dicom.own_files(path)
    paths = found.functions().paths if found and found.several_files else None
    return paths(path) if paths else [path]


def is_input(path: Path) -> bool:
    """Whether a walk through a tree should take `path` as one input."""
    if path.is_dir():
        from tensorzip.formats import images
        from tensorzip.formats.hdf.zarr_groups.listing import is_one_input

        if names.is_zarr(path):
            return is_one_input(path)
        return dicom.is_series(path) if dicom.holds_mainly_dicom(path) else images.is_stack(path)
    found = detection.by_name(path)
    if found is registry.PAIR:
        # The header stands for the pair. Without its samples it is a file like any other.
        return any(map(os.path.lexists, data_files(path)[:1]))
    if found in (None, RAW, DICOM) and dicom.is_member(path):
        return True
    if found is RAW:
        # .bin and .dat can be anything.
        return path.suffix.lower() not in (".bin", ".dat") or bool(
            names.SIZES_IN_NAME.search(path.name)
        )
    if found is None or path.suffix.lower() in _CARRIED_SUFFIXES or path.name.startswith("."):
        return False
    if path.suffix.lower() in _SHARED_SUFFIXES:
        return detection.by_content(path) is not None if found.magic else _has_packets(path)
    return found is not ZARR


def _has_packets(path: Path) -> bool:
    """A bare stream has a start code. A transport stream has a G every 188 or 192 bytes."""
    with open(path, "rb") as file:
        head = file.read(1024)
    if path.suffix[1:].isdigit():
        return not path.stem.replace(".", "").lstrip("c").isdigit() and b"\0\0\1" in head[:4]
    return b"G" * 5 in (head[::188][:5], head[4::192][:5])


def data_files(path: Path) -> list[Path]:
    """The other files that are written along with a detached header."""
    with suppress(TensorzipError, OSError):
        if names.matching_suffix(path.name, (".nhdr", ".hdr", ".hdr.gz")):
            return [part for part in source_paths(path) if part != path]
    return []


def stray_file(written: Path, target: Path) -> Path | None:
    """A file beside `target` that would be misread as a part of what is alone in its folder."""
    is_pair = names.matching_suffix(target.name, names.PAIR_SUFFIXES)
    if not is_pair or len(os.listdir(written.parent)) == 1:
        return None
    from tensorzip.formats.nifti import pair

    return pair.stray_file(written, target)


def stem(name: str) -> str:
    """An input's name without its folder and its format's suffix."""
    path = Path(os.path.abspath(name))
    if names.is_glob(path) and ("*" in name or "?" in name or names.is_slice(path.name)):
        return names.folder_name(path)
    # A video's suffix may be a number, such as .264, which stays part of the stem.
    known = (suffix for each in FORMATS if each is not VIDEO for suffix in each.suffixes)
    suffix = names.matching_suffix(path.name, known)
    if not suffix and not path.is_dir() and any(map(str.isalpha, path.suffix)):
        suffix = path.suffix
    return path.name[: len(path.name) - len(suffix)] or path.name


def default_suffix(description: Description, options: WriteOptions = _WRITE_DEFAULTS) -> str:
    """The suffix of the kind of file that a source came from; nothing for a folder of slices."""
    is_copy = options.crf is not None and not description.is_opaque
    target = VIDEO if is_copy else registry.origin_of(description)
    if target.choose_suffix:
        return target.choose_suffix(description, options)
    return names.matching_suffix(description.name, target.suffixes) or target.suffixes[0]


def restored_name(
    stem: str, description: Description, options: WriteOptions = _WRITE_DEFAULTS
) -> str:
    """What `stem`.tzp becomes in a tree. The stored name is only compared, as it may be hostile."""
    is_video = registry.origin_of(description) is VIDEO or options.crf is not None
    if stem == description.name and (description.is_opaque or not is_video):
        return stem
    suffix = default_suffix(description, options)
    return stem if stem.lower().endswith(suffix.lower()) else stem + suffix


def restore(source: Source, path: Path, options: WriteOptions = _WRITE_DEFAULTS) -> list[str]:
    """Write the kind of file that `default_suffix` stands for, whatever the name of `path`."""
    target = registry.origin_of(source.description)
    if target is VIDEO or options.crf is not None:
        return write_source(source, path, options)
    return _write(target, source, path, options)


def write_source(source: Source, path: Path, options: WriteOptions = _WRITE_DEFAULTS) -> list[str]:
    """Write the format that the suffix of `path` names, and return notes for the user."""
    if not source.description.is_opaque:
        target = _output_format(path)
        has_no_suffix = not registry.by_suffix(path.name) and not options.window
        if has_no_suffix and source.description.format == DICOM.name:
            target = DICOM
        elif target is IMAGES:
            from tensorzip.formats.images import preview

            target = registry.PREVIEW if preview.is_needed(source, path, options) else IMAGES
        return _write(target, source, path, options)
    wanted, own = (
        (registry.by_suffix(name), names.packing_of(name))
        for name in (path.name, source.description.name)
    )
    if wanted[0] and wanted != own:
        raise OutputError("this file was carried as it is, and cannot be converted; leave out -o")
    return _write(OPAQUE, source, path, options)


def _write(target: Format, source: Source, path: Path, options: WriteOptions) -> list[str]:
    from tensorzip.formats.convert import converted

    if options.crf is not None and target not in (VIDEO, OPAQUE):
        raise ArgumentError("--crf applies to video only; add -o NAME.mp4 or leave it out")
    if options.window and target not in (registry.PREVIEW, OPAQUE):
        raise ArgumentError("--window applies to pictures only; add -o NAME.png or leave it out")
    with converted(source, target, path.parent) as (fitted, notes):
        return notes + target.functions().write(fitted, path, options)


def write_stream(source: Source, stream: BinaryIO) -> list[str]:
    """Write video as Y4M, raw as raw and any other single array as .npy, and return notes."""
    from tensorzip.formats.convert import converted

    origin = registry.origin_of(source.description)
    target = origin if origin.streams else NPY
    write = target.functions().write_stream
    assert write is not None
    with converted(source, target, None) as (fitted, notes):
        return notes + write(fitted, stream)


def read_stream(stream: BinaryIO, options: ReadOptions = _READ_DEFAULTS) -> Source:
    """Open a pipe. Y4M streams; anything else waits in a temporary file until the source closes."""
    head = stream.read(len(video.Y4M_MAGIC))
    if not head:
        raise InputError("the input is empty; check the command that feeds it")
    if head == video.Y4M_MAGIC:
        from tensorzip.formats.video.y4m import Y4mSource

        return Y4mSource(stream)
    with ExitStack() as cleanup:
        path = cleanup.enter_context(copied_to_file(stream, head))
        if not (options.dims or options.shape):
            foreign.refuse(path, shown=Path("FILE"))
        source = open_source(path, options)
        source.description = replace(source.description, name="")
        # The source lets go of the file before the file is removed.
        cleanup.push(source.cleanup)
        source.cleanup = cleanup.pop_all()
        return source


def _input_format(path: Path, options: ReadOptions) -> Format | None:
    if names.is_glob(path):
        return DICOM if dicom.is_study(path) else IMAGES
    if path.is_dir():
        is_dicom = dicom.holds_mainly_dicom if options.slices_only else dicom.is_study
        return ZARR if names.is_zarr(path) else DICOM if is_dicom(path) else IMAGES
    if not path.exists():
        raise InputError("no such file or folder; check the path")
    if not path.is_file():
        raise InputError("not a regular file; pass a pipe on standard input, as -")
    found = detection.by_name(path)
    if found and found.shares_suffixes and (options.dims or options.shape):
        return RAW
    if found in (None, RAW):
        if options.dims or options.shape:
            return RAW
        by_content = detection.by_content(path)
        if by_content is None:
            foreign.refuse(path)
        found = by_content or found
    return found


def _read_unknown(path: Path, options: ReadOptions) -> OpenedSource:
    from tensorzip.formats import mgh, raw

    if raw.is_described_by_name(path):
        return raw.read(path, options)
    if mgh.has_header(path):
        return mgh.read(path, options)
    try:
        return video.read(path, options)
    except InputError as error:
        raise InputError(
            f"unknown format; convert it to one that is read ({_READABLE}), "
            "or give --dims and --dtype if it holds raw samples"
        ) from error


def _output_format(path: Path) -> Format:
    found = registry.by_suffix(path.name)
    # A folder's name may hold dots, as in scan.decoded or run_1.5.
    if found is None and path.suffix[1:2].isalpha() and len(path.suffix) <= len(".abcd"):
        raise OutputError(
            f"{path.suffix} files are not written; use .npy, .npz, .raw, .tif, .nii.gz, .nrrd, "
            ".mrc, .h5, .nc, .zarr, .mkv or .mp4, or no suffix for a folder of slices"
        )
    return found or IMAGES
