"""An array in a file that several machines write at once.

A network file system may send a whole cached page for a write to part of it, and so undo what
another machine wrote there. So each page has one writer: others write only the pages that their box
fills, and leave the ends of its runs to the client.
"""

import mmap
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tensorzip.core.regions import Box, Shape
from tensorzip.storage.file_array import FileArray, write_at
from tensorzip.storage.files import sync

Runs = list[tuple[int, bytes]]


@dataclass(frozen=True)
class SharedFile:
    array: FileArray
    page: int = mmap.PAGESIZE
    cell: Shape = ()

    @property
    def folder(self) -> Path:
        return Path(self.array.path).parent

    def begin(self) -> None:
        """With its full length from the start, no machine's idea of the file's end is stale."""
        with self.array.opened("r+") as file:
            if file.seek(0, os.SEEK_END) < self.array.end:
                file.truncate(self.array.end)

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        self.array[box] = values

    def write_apart(self, box: Box, values: np.ndarray) -> Runs:
        page, ends = max(self.page, mmap.PAGESIZE), Runs()
        with self.array.opened("r+") as file:
            for start, run in self.array.runs(box, values):
                first = min(-start % page, len(run))
                last = first + (len(run) - first) // page * page
                write_at(file, start + first, run[first:last])
                ends += [(start, bytes(run[:first])), (start + last, bytes(run[last:]))]
            # The client's sync does not reach this machine's cache.
            sync(file.fileno())
        return [end for end in ends if end[1]]

    def finish(self, rest: Runs) -> None:
        with self.array.opened("r+") as file:
            for start, content in rest:
                write_at(file, start, memoryview(content))
