"""Outputs appear whole or not at all, and never in place of an input."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from tensorzip.errors import OutputError
from tensorzip.jobs import replacing, unfinished
from tensorzip.jobs.replacing import is_folder
from tensorzip.jobs.stamps import Stamp
from tensorzip.storage import files

PRIVATE_PREFIX = ".tensorzip-"
_QUICK_BYTES, _QUICK_FILES = 4 << 20, 4
"""An output up to this size is always synced, as that takes next to no time."""


class Stager:
    def __init__(self, inputs: Iterable[Path], force: bool, make_folders: bool = False) -> None:
        """`inputs` are all the files and folders that the command reads."""
        self.force, self._make_folders = force, make_folders
        self._inputs = set(filter(None, map(_identity, inputs)))
        with suppress(OSError, ValueError, AttributeError):
            self._inputs.add(_identity(sys.stdin.fileno()) or (0, 0))

    def check(self, target: Path) -> None:
        """Refuse a target that may not be replaced."""
        if not os.path.lexists(target):
            return
        if _identity(target) in self._inputs:
            raise OutputError(f"{target} is an input, which is never replaced; name another output")
        if is_folder(target):
            contents = list(target.rglob("*"))
            if any(_identity(path) in self._inputs for path in contents):
                raise OutputError(f"the folder {target} holds an input; name another output")
            if not contents:
                return
        elif not (target.is_file() or target.is_symlink()):
            raise OutputError(f"{target} is not a regular file; name another output")
        if not self.force:
            raise OutputError(f"{target} exists; add --force to replace it, or name another output")

    @contextmanager
    def staged(
        self, target: Path, stamp: Stamp | None = None, durable: bool = False, loose: bool = False
    ) -> Iterator[Path]:
        """A path with the target's name, in a private folder beside it.

        What is written in that folder moves into place if the block ends without an error. A
        `durable` output is synced first, whatever its size. A `loose` one is a folder whose
        files go beside the target.
        """
        if target.name in ("", ".."):
            raise OutputError(f"{target} is a folder; use --output-dir to write in it")
        if not loose:
            self.check(target)
        folder = self._private_folder(target)
        try:
            yield folder / target.name
            is_loose = loose and is_folder(folder / target.name)
            moves = (
                _loose_moves(folder / target.name, target) if is_loose else _moves(folder, target)
            )
            for new, old in moves:
                self._check_move(new, old, None if is_loose else target)
            replacing.check_neighbours(folder / target.name, target)
            _finish(folder, stamp, durable or any(os.path.lexists(old) for _, old in moves))
            for new, old in moves:
                _move(new, old, folder / folder.name)
            for parent in {old.parent for _, old in moves}:
                _sync(parent)
        except OSError as error:
            if isinstance(error, BrokenPipeError) or folder.name not in str(
                error.filename or folder
            ):
                raise
            raise OSError(error.errno, error.strerror or str(error), str(target)) from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        unfinished.folders.discard(folder)

    def _check_move(self, new: Path, old: Path, named: Path | None) -> None:
        self.check(old)
        if is_folder(old):
            replacing.check_folder(new, old)
        elif named and named != old and os.path.lexists(old):
            replacing.check_companion(old, named)

    def _private_folder(self, target: Path) -> Path:
        if self._make_folders:
            for missing in reversed(list(takewhile(lambda p: not p.is_dir(), target.parents))):
                make_folder(missing)
        elif not target.parent.is_dir():
            raise OutputError(f"there is no folder {target.parent}; make it, or use --output-dir")
        try:
            folder = Path(tempfile.mkdtemp(prefix=PRIVATE_PREFIX, dir=target.parent))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(target)) from error
        unfinished.folders.add(folder)
        return folder


def _identity(path: Path | int) -> tuple[int, int] | None:
    """The result is the same for every name of a file, through links of either kind."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def make_folder(path: Path) -> bool:
    """Return whether the folder is new. A link is not taken for one, as it may lead anywhere."""
    try:
        path.mkdir()
    except FileExistsError:
        if is_folder(path):
            return False
        kind = "a link, which is not written through" if path.is_symlink() else "not a folder"
        raise OutputError(f"{path} is {kind}; remove it, or name another output") from None
    _sync(path.parent)
    return True


def _moves(folder: Path, target: Path) -> list[tuple[Path, Path]]:
    """A header comes after its data file."""
    written = sorted(folder.iterdir(), key=lambda path: path.name == target.name)
    return [(path, target.with_name(path.name)) for path in written]


def _loose_moves(written: Path, target: Path) -> list[tuple[Path, Path]]:
    """Folders merge with those that are there, so files move one by one."""
    moves = []
    for path in sorted(written.rglob("*")):
        if is_folder(path):
            make_folder(target.parent / path.relative_to(written))
        else:
            moves.append((path, target.parent / path.relative_to(written)))
    return moves


def _finish(folder: Path, stamp: Stamp | None, durable: bool) -> None:
    paths = list(folder.rglob("*"))
    is_quick = len(paths) <= _QUICK_FILES and sum(p.lstat().st_size for p in paths) <= _QUICK_BYTES
    for path in paths:
        if (durable or is_quick) and not path.is_symlink():
            _sync(path)
        if stamp:
            stamp.apply(path)


def _sync(path: Path) -> None:
    """Put a file, or the names in a folder, on the disk: people delete the original next."""
    is_file = path.is_file()
    try:
        descriptor = os.open(path, os.O_RDWR if is_file else os.O_RDONLY)
        try:
            files.sync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows and some network file systems do not sync folders.
        if is_file or error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


def _move(new: Path, target: Path, aside: Path) -> None:
    if not (is_folder(new) and os.path.lexists(target)):
        os.replace(new, target)
        return
    # No call swaps folders, so the old one steps aside and returns if the new one does not arrive.
    try:
        os.rename(target, aside)
        os.rename(new, target)
    finally:
        if not os.path.lexists(target):
            os.rename(aside, target)
