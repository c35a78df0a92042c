"""The files that a folder or a glob of slices consists of."""

import glob
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorzip.errors import InputError
from tensorzip.formats.common import checks, names

# More than a log and some settings is a tree, whose files each deserve their own archive.
_OTHER_BYTES, _OTHER_FILES = 64 << 20, 1000
_ARCHIVE_SUFFIX, _STAGING_PREFIX = ".tzp", ".tensorzip-"
_TREE_HINT = "add --recursive to keep all of it, or pick the slices with a quoted glob"


def paths(path: Path) -> list[Path]:
    """Every file that the input covers."""
    if path.is_file():
        return [path]
    found = slices(path)
    return found + [entry for entry in others(path) if entry.is_file()] if found else []


def slices(path: Path) -> list[Path]:
    """The slices in natural order: 2 comes before 10."""
    named = (entry for entry in _entries(path) if names.is_slice(os.path.basename(entry)))
    return [
        Path(entry) for entry in sorted(itertools.filterfalse(os.path.isdir, named), key=_natural)
    ]


def others(path: Path) -> list[Path]:
    """The other files and the subfolders of a folder, but for this program's own outputs."""
    found, size = [], 0
    for entry in _walk(path) if path.is_dir() else ():
        is_slice = names.is_slice(entry.name) and not entry.is_dir()
        if is_slice and entry.parent == path:
            continue
        if entry.is_symlink() or not (entry.is_file() or entry.is_dir()):
            raise InputError(f"the folder also holds a link or device, {entry.name}; {_TREE_HINT}")
        found.append(entry)
        size += entry.stat().st_size if entry.is_file() else 0
        if size > _OTHER_BYTES or len(found) > _OTHER_FILES:
            raise InputError(f"the folder holds much besides slices; {_TREE_HINT}")
    return found


def archives(path: Path) -> list[str]:
    return sorted(each.name for each in path.glob(f"*{_ARCHIVE_SUFFIX}")) if path.is_dir() else []


def _walk(folder: Path, is_top: bool = True) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(_STAGING_PREFIX) or (is_top and entry.suffix == _ARCHIVE_SUFFIX):
            continue
        yield entry
        if entry.is_dir():
            yield from _walk(entry, is_top=False)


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


def why_empty(path: Path) -> str:
    files = [Path(entry) for entry in _entries(path) if os.path.isfile(entry)]
    if any(f.suffix.lower() == ".dcm" or names.has_dicom_magic(f) for f in files[:8]):
        return checks.DICOM_HINT
    if path.is_dir():
        return "the folder holds no TIFF, PNG, PGM or JPEG slices; use --recursive for other files"
    if files:
        return "the pattern matches no slices; leave it unquoted to encode each file by itself"
    return "no such file, and no slices match it as a pattern; check the path"
