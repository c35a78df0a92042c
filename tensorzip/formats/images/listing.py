"""The files that a folder or a glob of slices consists of."""

import itertools
import os
import re
from pathlib import Path
from typing import Any

from tensorzip.errors import InputError
from tensorzip.formats.common import names

# More than a log and some settings is a tree, whose files each deserve their own archive.
_OTHER_BYTES, _OTHER_FILES = 64 << 20, 1000
_TREE_HINT = "add --recursive to keep all of it, or pick the slices with a quoted glob"


def paths(path: Path) -> list[Path]:
    """Every file that the input covers."""
    if path.is_file():
        return [path]
    found = slices(path)
    return found + [entry for entry in others(path) if entry.is_file()] if found else []


def slices(path: Path) -> list[Path]:
    """The slices in natural order: 2 comes before 10."""
    named = (entry for entry in names.entries(path) if names.is_slice(os.path.basename(entry)))
    return [
        Path(entry) for entry in sorted(itertools.filterfalse(os.path.isdir, named), key=_natural)
    ]


def others(path: Path) -> list[Path]:
    """The other files and the subfolders of a folder, but for this program's own outputs."""
    found, size = [], 0
    for entry in names.walk(path) if path.is_dir() else ():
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


def _natural(name: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def why_empty(path: Path) -> str:
    files = [Path(entry) for entry in names.entries(path) if os.path.isfile(entry)]
    if path.is_dir():
        return "the folder holds no pictures and no DICOM; use --recursive for other files"
    if files:
        return "the pattern matches no slices; leave it unquoted to encode each file by itself"
    return "no such file, and no slices match it as a pattern; check the path"
