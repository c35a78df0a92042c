"""From arguments to inputs: files, folders of slices, trees and standard input."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tensorzip import formats
from tensorzip.container.reader import Container
from tensorzip.core.dataset import Source
from tensorzip.errors import ArgumentError, InputError, TensorzipError, listing
from tensorzip.formats import registry
from tensorzip.formats.common import names
from tensorzip.formats.common.options import ReadOptions
from tensorzip.jobs.batch import SMALL_BYTES, is_small
from tensorzip.jobs.trees import SUFFIX, Entry, Role, SourceWalk, is_tzp, walk_archives
from tensorzip.storage import ranges
from tensorzip.storage.pipes import copied_to_file

PIPE = "-"
_ONLY_ARCHIVES = f"only a {SUFFIX} is read from a URL; download the file first"


@dataclass(frozen=True)
class Input:
    argument: str
    """The path as it was given, or as it was found in a tree."""
    branch: Path = Path()
    """The folder that its output goes in, from the root of the tree that it was found in."""
    role: Role = Role.NAMED
    storage_options: Mapping[str, Any] | None = None
    """For a URL."""

    @property
    def is_pipe(self) -> bool:
        return self.argument == PIPE

    @property
    def is_url(self) -> bool:
        return ranges.is_url(self.argument)

    @property
    def path(self) -> Path:
        """A URL counts as a file of its name in the current folder, which is where outputs go."""
        return Path(ranges.file_name(self.argument) if self.is_url else self.argument)

    @property
    def name(self) -> str:
        if self.is_url:
            return ranges.without_secrets(self.argument)
        return "standard input" if self.is_pipe else self.argument

    @property
    def folder(self) -> Path:
        """Where its output goes by default."""
        path = self.path
        if self.role is Role.LOOSE:
            return path
        while names.is_glob(path):
            path = path.parent
        return path.parent if path.name not in ("", "..") else path / ".."

    @property
    def stem(self) -> str:
        """The name of a .tzp without its suffix."""
        return self.path.stem if is_tzp(self.path) else self.path.name

    @property
    def archive_name(self) -> str:
        """In a tree it holds the source's whole name, which no other source there has."""
        if self.role is Role.NAMED:
            return formats.stem(self.argument) + SUFFIX
        name = formats.source_name(self.path)
        while self.role is Role.LOOSE and os.path.lexists(self.path / name):
            name += "_"
        return name + SUFFIX

    def files(self, options: ReadOptions) -> list[Path]:
        """The files of a source. A source that cannot be read is reported when it is opened."""
        if self.is_pipe or self.role is Role.LINK:
            return []
        with suppress(TensorzipError, OSError):
            if self.role is not Role.CARRIED:
                return formats.source_paths(self.path, self._fitted(options))
        return [self.path]

    def is_small(self, files: Sequence[Path]) -> bool:
        """Whether a source of these `files` holds few samples, judged without opening it."""
        found = registry.by_suffix(self.argument)
        ratio = found.usual_ratio if found else 1
        return sum(os.path.getsize(f) for f in files if f.exists()) * ratio <= SMALL_BYTES

    def is_small_archive(self) -> bool:
        with suppress(TensorzipError, OSError):
            is_local = not (self.is_pipe or self.is_url)
            return is_local and is_small(Container(self.path).description)
        return True

    def open_source(self, options: ReadOptions, files: list[Path] | None = None) -> Source:
        if self.is_pipe:
            return formats.read_stream(stdin(), options)
        if self.is_url:
            raise InputError(_ONLY_ARCHIVES)
        if self.role in (Role.CARRIED, Role.LINK):
            return self._open_carried()
        if is_tzp(self.path):
            raise InputError("it is compressed already; use tensorzip decode or stats")
        # A cluster's workers start in other folders.
        return formats.open_source(self.path.absolute(), self._fitted(options), files)

    def _fitted(self, options: ReadOptions) -> ReadOptions:
        return options if self.role is Role.NAMED else replace(options, slices_only=True)

    def _open_carried(self) -> Source:
        from tensorzip.formats import opaque

        if self.role is Role.CARRIED:
            return opaque.read(self.path, ReadOptions())
        source, root = opaque.read_link(self.path), self.path.parents[len(self.branch.parts)]
        if not Path(os.path.realpath(self.path)).is_relative_to(root.resolve()):
            source.notes = ["only the link is kept, and not what it points to outside the tree"]
        return source

    @contextmanager
    def open_container(self, salvage: bool = False, taken: bytes = b"") -> Iterator[Container]:
        """`taken` is what has been read from standard input so far."""
        if self.is_pipe:
            with copied_to_file(stdin(), taken) as path:
                yield Container(path, salvage)
        elif self.is_url:
            yield Container(ranges.RemoteFile(self.argument, self.storage_options), salvage)
        elif self.path.is_dir():
            raise InputError(f"it is a folder; add --recursive for the {SUFFIX} files in it")
        else:
            yield Container(str(self.path.absolute()), salvage)


def stdin() -> BinaryIO:
    if sys.stdin.isatty():
        raise ArgumentError("it is a terminal; pipe something in, or name a file")
    return sys.stdin.buffer


class Found(NamedTuple):
    inputs: list[Input]
    folders: list[Input]
    """Those of the trees, each before the ones inside it."""
    others: list[Input]
    """What the walk has passed over."""

    def notes(self, reason: str) -> list[str]:
        if not self.others:
            return []
        return [f"passed over, as {reason}: {listing(each.name for each in self.others)}"]


def source_trees(arguments: Sequence[str], recursive: bool, output_dir: str | None) -> Found:
    """Find all that there is to encode."""
    output = None if output_dir is None else Path(output_dir)
    if any(map(ranges.is_url, arguments)):
        raise ArgumentError(_ONLY_ARCHIVES)
    keep_whole = output is None or len(arguments) > 1
    if len(arguments) > 1 and all(map(_is_picture, arguments)):
        raise ArgumentError(
            "slices make one input only as their folder, or as a pattern in quotes: "
            f'"{Path(arguments[0]).with_name("*" + Path(arguments[0]).suffix)}"'
        )
    # A shell's pattern names a header and its data files alike, and they are one input.
    joined = {
        os.path.abspath(part) for each in arguments for part in formats.data_files(Path(each))
    }
    arguments = [each for each in arguments if os.path.abspath(each) not in joined]
    return _find(arguments, recursive, lambda root: SourceWalk(root, output).entries(keep_whole))


def archive_trees(arguments: Sequence[str], recursive: bool, output_dir: str | None) -> Found:
    output = None if output_dir is None else Path(output_dir)
    return _find(arguments, recursive, lambda root: walk_archives(root, output))


def find_sources(arguments: Sequence[str], recursive: bool) -> Found:
    """Find the inputs that have samples. The other files of a tree are passed over."""
    found = source_trees(arguments, recursive, None)
    carried = [each for each in found.inputs if each.role in (Role.CARRIED, Role.LINK)]
    inputs = [each for each in found.inputs if each.role not in (Role.CARRIED, Role.LINK)]
    return found._replace(inputs=_at_least_one(inputs, arguments), others=carried)


def find_archives(arguments: Sequence[str], recursive: bool) -> list[Input]:
    return archive_trees(arguments, recursive, None).inputs


def _is_picture(argument: str) -> bool:
    return registry.by_suffix(argument) is registry.IMAGES and os.path.isfile(argument)


def _find(
    arguments: Sequence[str], recursive: bool, walk: Callable[[Path], Iterator[Entry]]
) -> Found:
    if arguments.count(PIPE) > 1:
        raise ArgumentError("standard input can be read only once")
    found = Found([], [], [])
    lists = {Role.FOLDER: found.folders, Role.OTHER: found.others}
    for argument in arguments:
        if not (recursive and argument != PIPE and os.path.isdir(argument)):
            found.inputs.append(Input(argument))
            continue
        for path, role in walk(Path(argument)):
            inside = path.relative_to(argument)
            branch = inside if role in (Role.FOLDER, Role.LOOSE) else inside.parent
            lists.get(role, found.inputs).append(Input(str(path), branch, role))
    _at_least_one(found.inputs, arguments)
    return found


def _at_least_one(inputs: list[Input], arguments: Sequence[str]) -> list[Input]:
    if not inputs:
        raise InputError(f"{', '.join(arguments)}: there is nothing to read in it; check the path")
    return inputs
