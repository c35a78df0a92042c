"""A file that is read by its path for a long time, during which another may take its place."""

import os
from typing import Any, BinaryIO

from tensorzip.errors import InputError

CHANGED = "the file has changed since it was opened; open it again"
_END_BYTES = 512
"""Times alone do not tell files apart, since an output takes over the time of its input."""


class PinnedFile:
    """It holds no descriptor, so any number can be open, and it pickles."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        with open(path, "rb") as file:
            self._inode: int | None
            self._inode, self._state = _identity(file)
        self.size = self._state[0]

    def __getstate__(self) -> dict[str, Any]:
        """Another machine may number the same file differently."""
        return vars(self) | {"_inode": None}

    def read(self, offset: int, size: int) -> bytes:
        with open(self._path, "rb") as file:
            file.seek(offset)
            data = file.read(size)
            # The check comes last, so that it also sees a write during the read.
            inode, state = _identity(file)
        if state != self._state or self._inode not in (None, inode):
            raise InputError(CHANGED)
        return data


def _identity(file: BinaryIO) -> tuple[int, tuple[int, int, bytes, bytes]]:
    status = os.fstat(file.fileno())
    file.seek(0)
    head = file.read(_END_BYTES)
    file.seek(max(0, status.st_size - _END_BYTES))
    return status.st_ino, (status.st_size, status.st_mtime_ns, head, file.read(_END_BYTES))
