"""Outputs appear whole or not at all, and never in place of an input."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tensorzip.cli import interrupts
from tensorzip.errors import OutputError
from tensorzip.formats.common import names

_PART_OF_ZARR = re.compile(r"zarr\.json|\.zarray|\.zattrs|(c[./])?\d+([./]\d+)*")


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
        if _is_folder(target):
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
    def staged(self, target: Path) -> Iterator[Path]:
        """A path with the target's name, in a private folder beside it.

        What is written in that folder moves into place if the block ends without an error.
        """
        if target.name in ("", ".."):
            raise OutputError(f"{target} is a folder; use --output-dir to write in it")
        self.check(target)
        folder = self._private_folder(target)
        try:
            yield folder / target.name
            # A header comes after its data file.
            written = sorted(folder.iterdir(), key=lambda path: path.name == target.name)
            for path in written:
                self.check(target.with_name(path.name))
                _check_replaces_all(path, target.with_name(path.name))
            for path in written:
                _move(path, target.with_name(path.name), folder / folder.name)
        except OSError as error:
            if isinstance(error, BrokenPipeError) or folder.name not in str(
                error.filename or folder
            ):
                raise
            raise OSError(error.errno, error.strerror or str(error), str(target)) from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            interrupts.unfinished.discard(folder)

    def _private_folder(self, target: Path) -> Path:
        if self._make_folders:
            target.parent.mkdir(parents=True, exist_ok=True)
        elif not target.parent.is_dir():
            raise OutputError(f"there is no folder {target.parent}; make it, or use --output-dir")
        try:
            folder = Path(tempfile.mkdtemp(prefix=".tensorzip-", dir=target.parent))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(target)) from error
        interrupts.unfinished.add(folder)
        return folder


def _identity(path: Path | int) -> tuple[int, int] | None:
    """The result is the same for every name of a file, through links of either kind."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _check_replaces_all(new: Path, target: Path) -> None:
    """A folder is replaced only where each file in it is part of an earlier such output."""
    if not _is_folder(target):
        return
    if not new.is_dir():
        raise OutputError(f"{target} is a folder; use --output-dir to write in it")
    both_zarr = names.is_zarr(new) and names.is_zarr(target)
    for path in target.rglob("*"):
        part = path.relative_to(target)
        is_chunk = both_zarr and _PART_OF_ZARR.fullmatch(part.as_posix())
        if not (_is_folder(path) or is_chunk or (new / part).is_file()):
            raise OutputError(
                f"replacing the folder {target} would delete {part}; "
                "remove the folder yourself, or name another output"
            )


def _move(new: Path, target: Path, aside: Path) -> None:
    if not (new.is_dir() and os.path.lexists(target)):
        os.replace(new, target)
        return
    # No call swaps folders, so the old one steps aside and returns if the new one does not arrive.
    try:
        os.rename(target, aside)
        os.rename(new, target)
    finally:
        if not os.path.lexists(target):
            os.rename(aside, target)
