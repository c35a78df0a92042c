"""A pipe as a file, for readers that must seek."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tensorzip.storage.scratch import scratch_folder


@contextmanager
def copied_to_file(pipe: BinaryIO, taken: bytes = b"") -> Iterator[Path]:
    """A temporary file with the bytes already `taken` from the pipe, and then the rest of it."""
    with scratch_folder() as folder:
        path = folder / "input"
        with open(path, "wb") as file:
            file.write(taken)
            shutil.copyfileobj(pipe, file, 1 << 20)
        yield path
