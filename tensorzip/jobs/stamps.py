"""The permissions and modification time that an output takes over from its input."""

import functools
import operator
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self


class Stamp(NamedTuple):
    mode: int
    group: int
    modified_ns: int

    @classmethod
    def of(cls, statuses: Sequence[os.stat_result]) -> Self:
        """For the files and folders of one input: what all of them permit, and the latest time."""
        files = [each for each in statuses if not stat.S_ISDIR(each.st_mode)] or statuses
        mode = functools.reduce(operator.and_, map(_permitted, statuses))
        if any(each.st_gid != files[0].st_gid for each in files):
            mode = _without_group(mode)
        return cls(mode, files[0].st_gid, max(each.st_mtime_ns for each in files))

    @classmethod
    def of_folder(cls, status: os.stat_result) -> Self:
        return cls(status.st_mode & 0o777, status.st_gid, status.st_mtime_ns)

    def apply(self, path: Path) -> None:
        """Some file systems, such as FAT, have no owners or modes. That is no failure."""
        status, mode = path.lstat(), self.mode
        if stat.S_ISLNK(status.st_mode):
            return
        if status.st_gid != self.group:
            try:
                os.chown(path, -1, self.group)
            except OSError:
                mode = _without_group(mode)
        if stat.S_ISDIR(status.st_mode):
            mode |= (mode & 0o444) >> 2 | stat.S_IRWXU | status.st_mode & stat.S_ISGID
        with suppress(OSError):
            os.chmod(path, mode)
        with suppress(OSError):
            os.utime(path, ns=(status.st_atime_ns, self.modified_ns))


def _permitted(status: os.stat_result) -> int:
    """Whoever cannot enter a folder has no rights to what is in it."""
    if stat.S_ISLNK(status.st_mode):
        return 0o644
    return 7 * (status.st_mode & 0o111) if stat.S_ISDIR(status.st_mode) else status.st_mode & 0o777


def _without_group(mode: int) -> int:
    """Another group than the source's gets no more than everyone does."""
    return mode & (0o707 | (mode & 0o007) << 3)
