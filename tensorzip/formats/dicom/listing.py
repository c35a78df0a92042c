"""Which files and folders are DICOM, and the files that such an input consists of."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tensorzip.errors import InputError, MissingLibraryError
from tensorzip.formats.common import names

TREE_HINT = "add --recursive to keep all of it"
_INDEX = "DICOMDIR"


def is_member(path: Path) -> bool:
    """A TIFF may have DICOM's signature too, and is then what its name says."""
    is_named = path.suffix.lower() in names.DICOM_SUFFIXES
    if path.name.startswith(".") or names.is_slice(path.name) or not path.is_file():
        return False
    with suppress(PermissionError):  # Whatever reads the file reports it.
        return is_named or names.is_dicom(path)
    return False


def is_study(path: Path) -> bool:
    """Whether a folder or glob that the user names is DICOM, rather than pictures.

    A disc has its images in subfolders, and often a logo or a cover at the top.
    """
    if holds_mainly_dicom(path):
        return True
    return path.is_dir() and _outnumber(_files_below(path), _matches(path))


def holds_mainly_dicom(path: Path) -> bool:
    """Whether a folder itself, or a glob, has a DICOMDIR or more DICOM files than pictures."""
    entries = _matches(path)
    return _has_index(entries) or _outnumber(entries, entries)


def _outnumber(files: Iterable[Path], entries: list[Path]) -> bool:
    """Whether more of `files` are DICOM than `entries` are pictures."""
    pictures = sum(names.is_slice(each.name) for each in entries)
    members = (each for each in files if is_member(each))
    return any(islice(members, pictures, None))


def _has_index(entries: list[Path]) -> bool:
    return any(each.name.upper() == _INDEX and is_member(each) for each in entries)


def is_series(folder: Path) -> bool:
    """Whether a walk through a tree should take the DICOM files of a folder as one input.

    If one is cut short they are taken one by one, so that only that one fails.
    """
    files = own_files(folder)
    return len(files) > 1 and not any(map(_is_cut_short, files))


def _is_cut_short(path: Path) -> bool:
    from tensorzip.formats.dicom import library

    try:
        with open(path, "rb") as file, library.discreet():
            library.check_whole(file, library.read_header(file))
    except (library.BadHeader, MissingLibraryError) as error:
        return isinstance(error, library.CutShort)
    return False


def own_files(folder: Path) -> list[Path]:
    """What a folder stands for in a tree. A DICOMDIR holds together all that lies below it."""
    entries = _matches(folder)
    found = _files_below(folder) if _has_index(entries) else entries
    return sorted(each for each in found if not each.is_symlink() and is_member(each))


def paths(path: Path) -> list[Path]:
    return [each for each in entries(path) if not each.is_dir()]


def entries(path: Path) -> list[Path]:
    """The files and subfolders that an input covers."""
    if not path.is_dir():
        return [path] if path.is_file() else list(filter(is_member, _matches(path)))
    found = []
    for entry in names.walk(path):
        if (entry.is_symlink() and not is_member(entry)) or not (entry.is_file() or entry.is_dir()):
            raise InputError(f"the folder also holds a link or device; {TREE_HINT}")
        found.append(entry)
    return found


def _matches(path: Path) -> list[Path]:
    return sorted(map(Path, names.entries(path)))


def _files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files)
