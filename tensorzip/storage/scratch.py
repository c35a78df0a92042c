"""Temporary files and folders that do not outlast the process, even if it is killed."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path

from tensorzip.storage.file_array import FileArray

_SWEEPER = "import sys; sys.stdin.buffer.read(); import shutil; shutil.rmtree(sys.argv[1], True)"


@dataclass(frozen=True, kw_only=True)
class UnnamedArray(FileArray):
    """An array in an open `file` that has no `path`. Threads share the file's position."""

    path: str = ""
    file: FileIO
    lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def opened(self, mode: str = "r") -> Iterator[FileIO]:
        with self.lock:
            yield self.file


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for files that libraries and ffmpeg must open by name.

    A small process waits on a pipe that closes when this one dies, and then removes the folder.
    """
    with (
        tempfile.TemporaryDirectory(prefix="tensorzip-") as folder,
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SWEEPER, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as sweeper,
    ):
        try:
            yield Path(folder)
        finally:
            sweeper.kill()
