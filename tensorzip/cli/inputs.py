"""From arguments to inputs: files, folders of slices, trees and standard input."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tensorzip import formats
from tensorzip.cli import terminal
from tensorzip.cli.batch import SMALL_BYTES, is_small
from tensorzip.container.reader import Container
from tensorzip.core.dataset import Source
from tensorzip.errors import ArgumentError, InputError, TensorzipError
from tensorzip.formats import registry
from tensorzip.formats.common import names
from tensorzip.formats.common.options import ReadOptions
from tensorzip.storage.pipes import copied_to_file

PIPE = "-"
SUFFIX = ".tzp"
_LISTED = 5


@dataclass(frozen=True)
class Input:
    argument: str
    """The path as it was given, or as it was found in a tree."""
    branch: Path = Path()
    """Its folder, from the root of the tree that it was found in."""

    @property
    def is_pipe(self) -> bool:
        return self.argument == PIPE

    @property
    def path(self) -> Path:
        return Path(self.argument)

    @property
    def name(self) -> str:
        return "standard input" if self.is_pipe else self.argument

    @property
    def folder(self) -> Path:
        """Where its output goes by default."""
        path = self.path
        while names.is_glob(path):
            path = path.parent
        return path.parent if path.name not in ("", "..") else path / ".."

    @property
    def stem(self) -> str:
        """The name of a .tzp without its suffix."""
        return self.path.stem if is_tzp(self.path) else self.path.name

    def files(self, options: ReadOptions) -> list[Path]:
        """The files of a source. A source that cannot be read is reported when it is opened."""
        with suppress(TensorzipError, OSError):
            return [] if self.is_pipe else formats.source_paths(self.path, options)
        return []

    def is_small(self, files: Sequence[Path]) -> bool:
        """Whether a source of these `files` holds few samples, judged without opening it."""
        found = registry.by_suffix(self.argument)
        ratio = found.usual_ratio if found else 1
        return sum(os.path.getsize(f) for f in files if f.exists()) * ratio <= SMALL_BYTES

    def is_small_archive(self) -> bool:
        with suppress(TensorzipError, OSError):
            return not self.is_pipe and is_small(Container(self.path).description)
        return True

    def open_source(self, options: ReadOptions) -> Source:
        if self.is_pipe:
            return formats.read_stream(stdin(), options)
        if is_tzp(self.path):
            raise InputError("it is compressed already; use tensorzip decode or stats")
        # A cluster's workers start in other folders.
        return formats.open_source(self.path.absolute(), options)

    @contextmanager
    def open_container(self, salvage: bool = False, taken: bytes = b"") -> Iterator[Container]:
        """`taken` is what has been read from standard input so far."""
        if self.is_pipe:
            with copied_to_file(stdin(), taken) as path:
                yield Container(path, salvage)
        elif self.path.is_dir():
            raise InputError(f"it is a folder; add --recursive for the {SUFFIX} files in it")
        else:
            yield Container(str(self.path.absolute()), salvage)


def stdin() -> BinaryIO:
    if sys.stdin.isatty():
        raise ArgumentError("it is a terminal; pipe something in, or name a file")
    return sys.stdin.buffer


def is_tzp(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not path.is_dir()


def find_sources(arguments: Sequence[str], recursive: bool, quiet: bool = False) -> list[Input]:
    """Find the inputs to encode. The files of a tree that are passed over get a note."""
    if len(arguments) > 1 and all(map(_is_picture, arguments)):
        raise ArgumentError(
            "slices make one input only as their folder, or as a pattern in quotes: "
            f'"{Path(arguments[0]).with_name("*" + Path(arguments[0]).suffix)}"'
        )
    found, others = _find(arguments, recursive, formats.is_input)
    parts = {
        part.resolve()
        for each in found
        if each.path.suffix.lower() == ".nhdr"
        for part in each.files(ReadOptions())
    }
    left = [str(path) for path in others if not is_tzp(path) and path.resolve() not in parts]
    if left and not quiet:
        more = f" and {len(left) - _LISTED} more" if len(left) > _LISTED else ""
        terminal.say(f"note: passed over, as no known input: {', '.join(left[:_LISTED])}{more}")
    return found


def find_archives(arguments: Sequence[str], recursive: bool) -> list[Input]:
    return _find(arguments, recursive, is_tzp)[0]


def _is_picture(argument: str) -> bool:
    return registry.by_suffix(argument) is registry.IMAGES and os.path.isfile(argument)


def _find(
    arguments: Sequence[str], recursive: bool, wanted: Callable[[Path], bool]
) -> tuple[list[Input], list[Path]]:
    if arguments.count(PIPE) > 1:
        raise ArgumentError("standard input can be read only once")
    found: list[Input] = []
    others: list[Path] = []

    def walk(root: Path, folder: Path) -> None:
        try:
            entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError:
            found.append(Input(str(folder)))  # It fails in its turn, and the rest goes on.
            return
        for path in entries:
            if _passes(wanted, path):
                found.append(Input(str(path), folder.relative_to(root)))
            elif os.path.isdir(path) and not path.is_symlink():
                walk(root, path)
            else:
                others.append(path)

    for argument in arguments:
        path = Path(argument)
        if recursive and argument != PIPE and os.path.isdir(path) and not _passes(wanted, path):
            walk(path, path)
        else:
            found.append(Input(argument))
    if not found:
        raise InputError(f"{', '.join(arguments)}: there is nothing to read in it; check the path")
    return found, others


def _passes(wanted: Callable[[Path], bool], path: Path) -> bool:
    """What cannot even be looked at is taken, so that it is reported."""
    try:
        return wanted(path)
    except (TensorzipError, OSError):
        return True
