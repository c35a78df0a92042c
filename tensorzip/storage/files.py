"""Regular files, which several threads can write at once, and their way to the disk."""

import ctypes
import errno
import io
import os
import stat
import sys
from contextlib import suppress
from functools import cache
from typing import Any

FILES = io.BufferedWriter, io.BufferedRandom
RESERVED_BYTES = 1 << 20
_KEEP_SIZE = 1


def path_of(stream: Any) -> str | None:
    """The path by which others can write to the same regular file, if there is one."""
    if isinstance(stream, FILES) and isinstance(stream.name, str) and "a" not in stream.mode:
        with suppress(OSError):
            own, named = os.fstat(stream.fileno()), os.lstat(stream.name)
            if stat.S_ISREG(own.st_mode) and os.path.samestat(own, named):
                return os.path.abspath(stream.name)
    return None


def sync(descriptor: int) -> None:
    """Put what was written on the disk. On macOS, fsync leaves it in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            # Some file systems, such as network shares, have only fsync.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def reserve(descriptor: int, start: int, size: int) -> None:
    """Linux writes a third faster into blocks that it has set aside. A refusal does no harm.

    Not os.posix_fallocate, which writes to every block where the file system lacks the call.
    """
    if size > RESERVED_BYTES and sys.platform == "linux" and sys.maxsize > 1 << 32:
        _libc().fallocate(descriptor, _KEEP_SIZE, ctypes.c_int64(start), ctypes.c_int64(size))


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
