"""What a source's files were when an encode began, to tell whether they have changed since."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xxhash

from tensorzip.errors import InputError
from tensorzip.formats.common.options import ReadOptions
from tensorzip.jobs.inputs import Input
from tensorzip.jobs.stamps import Stamp
from tensorzip.jobs.trees import Role
from tensorzip.parallel.workers import Workers

_BLOCK_BYTES = 256 << 10
_PIECE_BYTES = 16 << 20
"""Pieces are hashed apart, so that the workers can share a file."""
SETTLED_SECONDS = 60
"""A write may leave the times of a file that is younger than this as they are: clocks tick
coarsely, and a mapped page counts as written only once between two trips to the disk."""


class Snapshot:
    def __init__(
        self, given: Input, read: ReadOptions, files: list[Path], workers: Workers
    ) -> None:
        self._workers = workers.local()
        self._given, self._read, self._files = given, read, files
        statuses = self._statuses()
        self._states = list(map(_state, statuses))
        latest = max((max(each.st_mtime, each.st_ctime) for each in statuses), default=0)
        self._is_young = time.time() - latest < SETTLED_SECONDS
        around = [given.path.stat()] if given.role is not Role.LINK and given.path.is_dir() else []
        self.stamp = Stamp.of([*statuses, *around]) if statuses else None
        self._first_digest = ""

    @property
    def digest(self) -> str:
        """A hash of the content alone, so that equal sources give equal archives.

        It is made on demand, so that a reader can first refuse the files that it may not read.
        """
        if self._states and not self._first_digest:
            self._first_digest = self._digest()
        return self._first_digest

    def check(self) -> None:
        try:
            is_same = not self._states or self._is_same()
        except OSError:
            is_same = False
        if not is_same:
            raise InputError("it changed while it was read; encode it once it is finished")

    def _is_same(self) -> bool:
        # A file that names other parts than before has itself changed, unlike a folder.
        if not self._given.path.is_file() and self._given.files(self._read) != self._files:
            return False
        if self._is_young and self._first_digest and self._digest() != self._first_digest:
            return False
        return list(map(_state, self._statuses())) == self._states

    def _statuses(self) -> list[os.stat_result]:
        if self._given.role is Role.LINK:
            return [self._given.path.lstat()]
        return [path.stat() for path in self._files if path.is_file()]

    def _digest(self) -> str:
        if self._given.role is Role.LINK:
            return xxhash.xxh3_64_hexdigest(os.fsencode(os.readlink(self._given.path)), seed=1)
        # A part that is missing is for the format's reader to report.
        sizes = {path: path.stat().st_size for path in self._files if path.is_file()}
        pieces = [(path, at) for path, size in sizes.items() for at in range(0, size, _PIECE_BYTES)]
        is_large = sum(sizes.values()) > _PIECE_BYTES
        digest = xxhash.xxh3_64(b"".join((self._workers.map if is_large else map)(_hash, pieces)))
        for path, size in sizes.items():
            name = Path(os.path.relpath(path, self._files[0].parent)).as_posix()
            digest.update(os.fsencode(f"\0{name}\0{size}\0"))
        return digest.hexdigest()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A change explains any other failure, such as a file that seems to be cut short."""
        try:
            yield
        except Exception:
            self.check()
            raise


def _hash(piece: tuple[Path, int]) -> bytes:
    path, start = piece
    digest, block, left = xxhash.xxh3_64(), np.empty(_BLOCK_BYTES, np.uint8).data, _PIECE_BYTES
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        while count := file.readinto(block[:left]):
            digest.update(block[:count])
            left -= count
    return digest.digest()


def _state(status: os.stat_result) -> tuple[int, ...]:
    """No program can set the time of the last change back, as it can the modification time."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
