"""A folder or glob of slices, as one stack."""

import glob
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.core.regions import Region
from tensorzip.errors import InputError, OutputError, listing
from tensorzip.formats import pictures
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.geometry import region_grid
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import attachment_bytes, frames_of
from tensorzip.formats.common.sources import FileSource, from_frames

_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)", re.DOTALL)
_NAME_BYTES = 255


def paths(path: Path) -> list[Path]:
    """The slices in natural order: 2 comes before 10."""
    if path.is_file():
        return [path]
    named = (entry for entry in _entries(path) if names.is_slice(os.path.basename(entry)))
    slices = itertools.filterfalse(os.path.isdir, named)
    return [Path(entry) for entry in sorted(slices, key=_natural)]


def _entries(path: Path) -> list[str]:
    if path.is_dir():
        return [entry.path for entry in os.scandir(path)]
    # Brackets in the name of a folder that exists are not wildcards.
    root = next(parent for parent in path.parents if parent.is_dir())
    matches = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)
    return [os.path.join(root, match) for match in matches]


def _natural(name: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def is_stack(folder: Path, is_input: Callable[[Path], bool]) -> bool:
    """Whether a folder holds slices, and nothing else that a walk through a tree should find."""
    slices = paths(folder)
    if len(slices) < 2:
        return False
    for entry in set(folder.iterdir()) - set(slices):
        if any(map(is_input, itertools.chain([entry], entry.rglob("*")))):
            return False
    if not pictures.is_tiff(slices[0].name):
        return True
    from tensorzip.formats.tiff.reader import is_slice

    return is_slice(slices[0])


def read(path: Path, options: ReadOptions) -> FileSource:
    if path.is_file():
        raise InputError(checks.SLICE_HINT.format(path.suffix))
    slices = paths(path)
    if not slices:
        raise InputError(_why_empty(path))
    first, metadata, picture_notes = pictures.read_picture(slices[0])
    colour = pictures.COLOUR_OF_CHANNELS[first.shape[2]] if first.ndim == 3 else ""
    shape = (len(slices), *first.shape[:2])
    variable = Variable(
        shape,
        checks.checked_dtype(shape, first.dtype),
        ("frames", "height", "width"),
        fastest_first=True,
        colour=colour,
        exact="palette" in metadata,
    )

    def frames() -> Iterator[np.ndarray]:
        yield first
        for slice_path in slices[1:]:
            samples = pictures.read_picture(slice_path).samples
            if _summary(samples) != _summary(first):
                raise InputError(
                    f"{slice_path.name} is {_summary(samples)} but {slices[0].name} is "
                    f"{_summary(first)}; move it out, or pick the slices with a quoted glob"
                )
            yield samples

    file_names, notes = [slice_path.name for slice_path in slices], list(picture_notes)
    kept = {"tags": json.dumps(metadata.pop("tags")).encode()} if "tags" in metadata else {}
    if len(set(file_names)) < len(file_names):
        notes.append("slices in different folders share a name, so they come back numbered")
    elif pattern := _pattern(file_names):
        metadata = {"names": pattern, **metadata}
    else:
        kept["names"] = json.dumps(file_names).encode()
    description = Description("images", (variable,), metadata)
    return FileSource(description, [from_frames(frames)], kept, notes)


def _why_empty(path: Path) -> str:
    files = [Path(entry) for entry in _entries(path) if os.path.isfile(entry)]
    if any(f.suffix.lower() == ".dcm" or names.has_dicom_magic(f) for f in files[:8]):
        return checks.DICOM_HINT
    if path.is_dir():
        return "the folder holds no TIFF, PNG, PGM or JPEG slices; use --recursive for other files"
    if files:
        return "the pattern matches no slices; leave it unquoted to encode each file by itself"
    return "no such file, and no slices match it as a pattern; check the path"


def _summary(samples: np.ndarray) -> str:
    colour = pictures.COLOUR_OF_CHANNELS[samples.shape[2]] if samples.ndim == 3 else "grey"
    return f"{samples.shape[1]}×{samples.shape[0]} {colour} {samples.dtype.name}"


def _pattern(file_names: list[str]) -> list[Any] | None:
    """Names that simply count up are stored as a prefix, first number, digits and ending."""
    match = _NUMBERED.fullmatch(file_names[0])
    pattern = match and [match[1], int(match[2]), len(match[2]), match[3]]
    return pattern if pattern and _expand(pattern, range(len(file_names))) == file_names else None


def _expand(pattern: list[Any], indices: range) -> list[str]:
    prefix, first, digits, ending = pattern
    checks.check_stored(len(prefix) + max(0, digits) + len(ending) <= _NAME_BYTES, "slice name")
    return [prefix + str(first + index).zfill(digits) + ending for index in indices]


def geometry(source: Source) -> Geometry | None:
    if "resolution" not in source.description.metadata:
        return None
    from tensorzip.formats.tiff import tags

    return tags.geometry(source)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    variable = source.description.variables[0]
    metadata = _picture_metadata(source)
    if path.suffix.lower() in names.PICTURE_SUFFIXES:
        _check_single(variable, path.suffix)
        targets: Iterator[Path] = iter([path])
        notes: list[str] = []
    else:
        file_names, notes = _file_names(source)
        targets = (path / name for name in file_names)
        path.mkdir(exist_ok=True)
    for frame, target in zip(frames_of(source), targets, strict=True):
        pictures.write_picture(target, frame, metadata)
    return notes


def _picture_metadata(source: Source) -> dict[str, Any]:
    variable, metadata = source.description.variables[0], dict(source.description.metadata)
    if tags := attachment_bytes(source, "tags"):
        metadata["tags"] = json.loads(tags)
    if not variable.region:
        return metadata
    if "dpi" in metadata:
        metadata["dpi"] = (metadata["dpi"] / region_grid(variable)[1][:2]).tolist()
    if "resolution" in metadata or "tags" in metadata:
        from tensorzip.formats.tiff.writer import fitted_to_region

        return fitted_to_region(metadata, source)
    return metadata


def _check_single(variable: Variable, suffix: str) -> None:
    if math.prod(variable.shape[:-2]) > 1:
        raise OutputError(f"a {suffix} file holds one slice; leave out the suffix for a folder")
    if not pictures.holds(suffix, variable.dtype, variable.colour):
        kind = f"{variable.colour or 'grey'} {variable.dtype}"
        raise OutputError(f"a {suffix} file cannot hold {kind} samples exactly; use .tif")


def _file_names(source: Source) -> tuple[list[str], list[str]]:
    variable = source.description.variables[0]
    exact = ".png" if pictures.holds(".png", variable.dtype, variable.colour) else ".tif"
    stored = _stored_names(source)
    if stored is None:
        return _numbered(variable, exact), []
    for name in stored:
        plain = Path(name).name == name and "\0" not in name and names.is_slice(name)
        checks.check_stored(plain, "slice name")
    changed = {
        suffix
        for suffix in {os.path.splitext(name)[1] for name in stored}
        if not pictures.holds(suffix, variable.dtype, variable.colour)
    }
    checks.check_stored(len(set(stored)) == len(stored) == variable.shape[0], "list of slice names")
    if not changed:
        return stored, []
    renamed = [os.path.splitext(name)[0] + exact for name in stored]
    if len(set(renamed)) < len(renamed):
        renamed = [name + exact for name in stored]
    note = f"the slices are {exact} files, as {listing(sorted(changed))} would change them"
    return renamed, [note]


def _stored_names(source: Source) -> list[str] | None:
    """The name of the first original slice that each frame covers."""
    variable = source.description.variables[0]
    indices = _indices(variable)[0]
    if "names" in source.description.metadata:
        return _expand(source.description.metadata["names"], indices)
    content = attachment_bytes(source, "names")
    if content is None:
        return None
    listed = json.loads(content)
    return [listed[index] for index in indices]


def _indices(variable: Variable) -> Region:
    return variable.region or tuple(map(range, variable.shape))


def _numbered(variable: Variable, suffix: str) -> list[str]:
    numbers = [
        [f"_{index:0{max(4, len(str(length)))}}" for index in indices]
        for indices, length in zip(_indices(variable)[:-2], variable.full_shape, strict=False)
    ]
    return [f"slice{''.join(parts)}{suffix}" for parts in itertools.product(*numbers)]
