"""A pipe as a file, for readers that must seek."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def copied_to_file(pipe: BinaryIO, taken: bytes = b"") -> Iterator[Path]:
    """A temporary file with the bytes already `taken` from the pipe, and then the rest of it."""
    with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder:
        path = Path(folder, "input")
        with open(path, "wb") as file:
            file.write(taken)
            shutil.copyfileobj(pipe, file, 1 << 20)
        yield path
