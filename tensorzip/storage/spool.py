"""Random access to samples that are produced once: in memory if they are few, else on disk."""

import itertools
import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from tensorzip.core.dataset import BoxReader, Planes, Slab, Variable
from tensorzip.core.regions import Box, box_shape, intersection, shifted, touching_sides, whole
from tensorzip.storage.regrouping import frame_boxes, regrouped
from tensorzip.storage.scratch import UnnamedArray

MEMORY_BYTES = 96 << 20


class Spool:
    """Holds the planes of a variable. Its files have no names, so no crash leaves them behind."""

    def __init__(
        self, variable: Variable, edges: Sequence[Sequence[int]] = (), folder: Path | None = None
    ) -> None:
        """`variable.shape[0]` is the most that will come, or UNKNOWN_LENGTH.

        It takes slabs in order. Given `edges`, which list where chunks start along each axis and
        then its length, it takes any boxes from any thread, and is quickest with those chunks.
        """
        self._variable, self._edges, self._parent = variable, edges, folder
        self._open_files: ExitStack | None = None
        self.length = variable.shape[0] if edges else 0
        """How many steps of the first axis it holds."""
        fitting = MEMORY_BYTES // variable.with_length(1).nbytes
        self._planes: list[Any]
        if (variable.shape[0] or 1) > fitting:
            self._planes = self._files()
        else:
            shapes = variable.with_length(variable.shape[0] or fitting).plane_shapes
            self._planes = [np.empty(shape, variable.dtype) for shape in shapes]

    @classmethod
    def of(
        cls,
        variable: Variable,
        slabs: Iterable[Slab],
        folder: Path | None = None,
        edges: Sequence[Sequence[int]] = (),
    ) -> Self:
        spool = cls(variable, edges, folder)
        for slab in slabs:
            spool.put(*slab)
        return spool

    def put(self, box: Box, planes: Planes) -> None:
        if not self._open_files and box[0].stop > len(self._planes[0]):
            held, self._planes = self.readers(), self._files()
            self._write(whole(self._variable.with_length(self.length).shape), held)
        self._write(box, planes)
        self.length = max(self.length, box[0].stop)

    def readers(self) -> tuple[BoxReader, ...]:
        return tuple(plane if self._open_files else plane[: self.length] for plane in self._planes)

    def close(self) -> None:
        self._planes = []
        if self._open_files:
            self._open_files.close()

    def _write(self, box: Box, planes: Sequence[Any]) -> None:
        parts = self._variable.plane_boxes(box)
        for target, part, plane in zip(self._planes, parts, planes, strict=True):
            target[part] = plane

    def _files(self) -> list[Any]:
        self._open_files = ExitStack()
        weakref.finalize(self, self._open_files.close)
        variable, files = self._variable, []
        for index, steps in enumerate(variable.plane_steps):
            opened = tempfile.TemporaryFile(buffering=0, dir=self._parent)  # noqa: SIM115
            self._open_files.push(opened)
            file = UnnamedArray(variable.plane_shapes[index], variable.dtype, file=opened)
            edges = [
                [-(-e // n) for e in each] for each, n in zip(self._edges, steps, strict=False)
            ]
            files.append(_ChunkedFile(file, edges) if edges else file)
        return files


@dataclass(frozen=True)
class _ChunkedFile:
    """An array in a file in which each chunk is contiguous."""

    file: UnnamedArray
    edges: list[list[int]]

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        for stored, inside, part in self._parts(box):
            stored[inside] = values[part]

    def __getitem__(self, box: Box) -> np.ndarray:
        result = np.empty(box_shape(box), self.file.dtype)
        for stored, inside, part in self._parts(box):
            result[part] = stored[inside]
        return result

    def _parts(self, box: Box) -> Iterator[tuple[UnnamedArray, Box, Box]]:
        """Each chunk that a box touches, and what they share, as a part of either."""
        for chunk in itertools.product(*map(touching_sides, self.edges, box)):
            common = intersection(box, chunk)
            yield self._stored(chunk), shifted(common, chunk), shifted(common, box)

    def _stored(self, chunk: Box) -> UnnamedArray:
        file, shape = self.file, box_shape(chunk)
        before = sum(
            math.prod(shape[:axis]) * side.start * math.prod(file.shape[axis + 1 :])
            for axis, side in enumerate(chunk)
        )
        return replace(file, shape=shape, offset=before * file.dtype.itemsize)


def in_layers(slabs: Iterable[Slab], variable: Variable, depth: int) -> Iterator[Spool]:
    """A variable of unknown length, as spools of `depth` frames. The last may be shorter."""
    layer = variable.with_length(depth)
    frames = regrouped((slab.planes for slab in slabs), variable, frame_boxes(variable))
    while True:
        placed = zip(frame_boxes(layer), frames, strict=False)
        spool = Spool.of(layer, (Slab(box, frame.planes) for box, frame in placed))
        if not spool.length:
            return
        yield spool
