"""Walks a tree, and says how each thing in it is stored. Links are never followed."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from tensorzip import formats
from tensorzip.core.versions import MAGIC
from tensorzip.errors import TensorzipError
from tensorzip.formats.common.options import ReadOptions
from tensorzip.jobs.replacing import is_folder
from tensorzip.jobs.staging import PRIVATE_PREFIX

SUFFIX = ".tzp"
_SLICES_ONLY = ReadOptions(slices_only=True)


class Role(Enum):
    NAMED = auto()
    """It is an argument, and was not found in a tree."""
    DATA = auto()
    """A file or folder that its format reads, or on decoding a .tzp."""
    LOOSE = auto()
    """The slices or chunks of a folder that is mirrored. Their archive lies inside it."""
    CARRIED = auto()
    LINK = auto()
    FOLDER = auto()
    """It is mirrored, even if it is empty."""
    OTHER = auto()
    """It is passed over: a device, a socket or a pipe, or on decoding what is not a .tzp."""


class Entry(NamedTuple):
    path: Path
    role: Role


def is_tzp(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not path.is_dir()


def walk_archives(folder: Path, output: Path | None) -> Iterator[Entry]:
    try:
        paths = _listing(folder, output)
    except OSError:
        yield Entry(folder, Role.NAMED)  # It fails in its turn, and the rest goes on.
        return
    yield Entry(folder, Role.FOLDER)
    for path in paths:
        if is_folder(path):
            yield from walk_archives(path, output)
        else:
            yield Entry(path, Role.DATA if _is_archive(path) else Role.OTHER)


def _is_archive(path: Path) -> bool:
    """macOS leaves a `._a.tzp` of its own beside `a.tzp` on other systems' disks."""
    if is_tzp(path) and path.name.startswith("._"):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    return is_tzp(path)


class SourceWalk:
    def __init__(self, root: Path, output: Path | None) -> None:
        """`output` is the folder that mirrors the tree, or None for archives beside sources."""
        self._root, self._output = root, output
        self._in_place = output is None or _is_same(root, output)

    def entries(self, keep_whole: bool) -> Iterator[Entry]:
        """With `keep_whole`, a root of only slices or chunks is one input, like an argument."""
        found = list(self._folder(self._root, False))
        if found[0].role is Role.DATA and keep_whole:
            yield Entry(self._root, Role.NAMED)
        elif found[0].role is Role.DATA:
            yield from (Entry(self._root, Role.FOLDER), Entry(self._root, Role.LOOSE))
        else:
            yield from found

    def _folder(self, folder: Path, hidden: bool) -> Iterator[Entry]:
        parts = set() if hidden else _parts(folder)
        try:
            rest = list(self._contents(folder, hidden, parts))
        except OSError:
            yield Entry(folder, Role.NAMED)  # It fails in its turn, and the rest goes on.
            return
        if parts and not rest:
            yield Entry(folder, Role.DATA)
            return
        yield Entry(folder, Role.FOLDER)
        yield from [Entry(folder, Role.LOOSE)] * bool(parts) + rest

    def _contents(self, folder: Path, hidden: bool, taken: set[Path]) -> Iterator[Entry]:
        """What is in a folder, but for the files and folders that an input has `taken`."""
        paths = _listing(folder, self._output)
        headers = {} if hidden else _headers(paths)
        apart = _kept_apart(headers, set(paths))
        joined = {part for parts in headers.values() for part in parts} - apart
        for path in paths:
            is_hidden = hidden or path.name.startswith(".")
            if path in taken:
                if rest := is_folder(path) and list(self._contents(path, True, taken)):
                    yield from [Entry(path, Role.FOLDER), *rest]
            elif path.is_symlink():
                yield Entry(path, Role.LINK)
            elif path.is_dir():
                yield from self._folder(path, is_hidden)
            elif not path.is_file():
                yield Entry(path, Role.OTHER)
            elif path not in joined and not (self._in_place and is_tzp(path)):
                is_data = not is_hidden and path not in apart and _is_input(path)
                yield Entry(path, Role.DATA if is_data else Role.CARRIED)


def _parts(folder: Path) -> set[Path]:
    """The files and subfolders that make a folder one input, if it is one and none is a link."""
    with suppress(TensorzipError, OSError):
        files = formats.source_paths(folder, _SLICES_ONLY) if formats.is_input(folder) else []
        steps = {above for file in files for above in file.relative_to(folder).parents[:-1]}
        parts = {*files, *(folder / step for step in steps)}
        return set() if any(part.is_symlink() for part in parts) else parts
    return set()


def _is_input(path: Path) -> bool:
    """What cannot even be looked at is taken, so that it is reported."""
    with suppress(OSError):
        return formats.is_input(path)
    return True


def _headers(paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """Each detached header with its data files. One that is missing is for the reader to report."""
    plain = (path for path in paths if not path.is_symlink() and not path.name.startswith("."))
    found = {path: list(filter(os.path.lexists, formats.data_files(path))) for path in plain}
    return {path: parts for path, parts in found.items() if parts}


def _kept_apart(headers: dict[Path, list[Path]], here: set[Path]) -> set[Path]:
    """Headers and data files that cannot come back from one archive, and so are carried.

    That is where a data file is a link, lies in another folder or serves a second header.
    """
    uses = Counter(part for parts in headers.values() for part in parts)
    return {
        path
        for header, parts in headers.items()
        if any(part not in here or uses[part] > 1 or part.is_symlink() for part in parts)
        for path in (header, *parts)
    }


def _listing(folder: Path, output: Path | None) -> list[Path]:
    """Our own folders are no part of a tree: the output's, and those of unfinished outputs."""
    return [
        path
        for path in sorted(folder.iterdir())
        if not is_folder(path)
        or not (path.name.startswith(PRIVATE_PREFIX) or (output and _is_same(path, output)))
    ]


def _is_same(one: Path, other: Path) -> bool:
    return other.exists() and one.samefile(other)
