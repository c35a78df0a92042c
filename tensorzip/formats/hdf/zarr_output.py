"""A variable's way into a Zarr array, on which other machines can write whole chunks or shards."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Box, Shape
from tensorzip.formats.common.arrays import valid_extremes
from tensorzip.storage.files import sync


@dataclass
class ZarrOutput:
    """Its boxes are in the variable's stored order."""

    array: Any
    folder: Path
    """It is absolute, as a worker has another working directory."""
    variable: Variable
    needs_extremes: bool
    extremes: tuple[float, ...] = ()
    """The least and the greatest valid sample so far, if they are needed."""

    @property
    def cell(self) -> Shape:
        cell = self.array.shards or self.array.chunks
        return cell[::-1] if self.variable.transposed else cell

    def begin(self) -> None:
        """The array's documents are all that it needs."""

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        self.put(*self._as_users_see(box, values))

    def put(self, box: Box, block: np.ndarray) -> None:
        """Take a box in the array's own order."""
        self.array[box] = block
        self.finish(self._extremes_of(block))

    def write_apart(self, box: Box, values: np.ndarray) -> tuple[float, ...]:
        """Zarr's own store would not sync, and would make a failed output's folder again."""
        import zarr

        contents: dict[str, Any] = {}
        store = zarr.storage.StorePath(zarr.storage.MemoryStore(contents))
        # Without a fill value, an absent chunk has no defined content.
        config: Any = {"write_empty_chunks": self.array.fill_value is None}
        box, block = self._as_users_see(box, values)
        zarr.Array(zarr.AsyncArray(self.array.metadata, store, config))[box] = block
        for key, content in contents.items():
            for parent in Path(key).parents[-2::-1]:
                (self.folder / parent).mkdir(exist_ok=True)
            with open(self.folder / key, "wb", opener=_keeping) as file:
                file.write(content.as_numpy_array())
                file.truncate()
                sync(file.fileno())
        return self._extremes_of(block)

    def finish(self, rest: tuple[float, ...]) -> None:
        if both := self.extremes + rest:
            self.extremes = min(both), max(both)

    def _as_users_see(self, box: Box, values: np.ndarray) -> tuple[Box, np.ndarray]:
        return (box[::-1], values.T) if self.variable.transposed else (box, values)

    def _extremes_of(self, block: np.ndarray) -> tuple[float, ...]:
        return valid_extremes(self.variable, block) if self.needs_extremes else ()


def _keeping(path: str, flags: int) -> int:
    """A worker that was given up for dead must not empty the chunk that another wrote for it."""
    return os.open(path, flags & ~os.O_TRUNC, 0o666)
