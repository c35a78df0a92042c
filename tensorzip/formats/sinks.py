"""The ways in which writers take samples and attachments from a source."""

import ctypes
import io
import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorzip.core.dataset import SLAB_BYTES, Source
from tensorzip.core.regions import Box, Shape, grid_boxes
from tensorzip.formats.arrays import full_planes, interleave, user_array, user_shape
from tensorzip.formats.checks import check_stored
from tensorzip.formats.sources import CHUNK_ROW_BYTES
from tensorzip.storage.file_array import FileArray

HEADER_BYTES = 256 << 20
WRITE_BYTES = 1 << 20
_KEEP_SIZE = 1


def attachment(source: Source, name: str) -> BinaryIO | None:
    """An attachment from its start, or None where it was never stored or is lost."""
    stream = source.attachments().get(name)
    if stream is not None and stream.seekable():
        stream.seek(0)
    return stream


def attachment_bytes(source: Source, name: str) -> bytes | None:
    stream = attachment(source, name)
    if stream is None:
        return None
    content = bytearray()
    while piece := stream.read(WRITE_BYTES):
        content += piece
        check_stored(len(content) <= HEADER_BYTES, name)
    return bytes(content)


def interleaved(source: Source, index: int = 0) -> Iterator[np.ndarray]:
    """Slabs in stored order, with any colours on a last axis."""
    variable = source.description.variables[index]
    for box, planes in source.slabs(index):
        yield interleave(full_planes(variable, planes, box))


def frames_of(source: Source, axes: int = 2) -> Iterator[np.ndarray]:
    """Each step of all but the last `axes` axes, with any colours on a further axis."""
    variable = source.description.variables[0]
    shape = variable.shape[-axes:] + user_shape(variable)[len(variable.shape) :]
    parts: list[np.ndarray] = []
    for slab in interleaved(source):
        parts.append(slab.reshape(-1))
        if sum(part.size for part in parts) % math.prod(shape) == 0:
            yield from (np.concatenate(parts) if parts[1:] else slab).reshape(-1, *shape)
            parts = []


def write_array(stream: Any, array: np.ndarray, dtype: np.dtype) -> None:
    data = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data
    if isinstance(stream, io.BufferedWriter | io.BufferedRandom) and len(data) > WRITE_BYTES:
        _reserve(stream, len(data))
    stream.write(data)


def _reserve(file: BinaryIO, size: int) -> None:
    """Linux writes a third faster into blocks that it has set aside. A refusal does no harm.

    Not os.posix_fallocate, which writes to every block where the file system lacks the call.
    """
    if sys.platform == "linux" and sys.maxsize > 1 << 32 and file.seekable():
        span = ctypes.c_int64(file.tell()), ctypes.c_int64(size)
        ctypes.CDLL(None).fallocate(file.fileno(), _KEEP_SIZE, *span)


def write_samples(stream: Any, source: Source, dtype: np.dtype, index: int = 0) -> None:
    for slab in interleaved(source, index):
        write_array(stream, slab, dtype)


@contextmanager
def spooled(source: Source, index: int, folder: Path | None) -> Iterator[tuple[FileArray, ...]]:
    """Each plane at full size in a temporary file, for a writer that needs another order."""
    variable = source.description.variables[index]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        paths = [Path(scratch, str(number)) for number in range(len(variable.plane_steps))]
        for path in paths:
            path.touch()
        arrays = tuple(FileArray(path, variable.shape, variable.dtype) for path in paths)
        for box, planes in source.slabs(index):
            for array, plane in zip(arrays, full_planes(variable, planes, box), strict=True):
                array[box] = plane
        yield arrays


def user_blocks(
    source: Source, index: int, chunks: Shape | None, folder: Path
) -> Iterator[tuple[Box, np.ndarray]]:
    """Boxes of the users' array made of whole chunks, so that none is compressed twice."""
    variable = source.description.variables[index]
    shape, count = variable.shape, len(variable.shape)
    order = -1 if variable.transposed else 1
    colours = tuple(slice(0, length) for length in user_shape(variable)[count:])
    cell = tuple(map(min, chunks[:count][::order], shape)) if chunks else None

    def block(box: Box, planes: tuple[np.ndarray, ...]) -> tuple[Box, np.ndarray]:
        return box[::order] + colours, user_array(variable, planes, box)

    if cell is None and not variable.transposed:
        yield from (block(*slab) for slab in source.slabs(index))
    elif cell and cell[0] * (variable.nbytes // shape[0]) <= CHUNK_ROW_BYTES:
        yield from (block(box, planes) for box, planes in _rows(source, index, cell[0]))
    else:
        sample_bytes = variable.dtype.itemsize * len(variable.plane_steps)
        cell = _grown((cell or (1,) * count)[::order], shape[::order], sample_bytes)[::order]
        with spooled(source, index, folder) as arrays:
            for box in grid_boxes(shape, cell):
                planes = tuple(array[box].T if order < 0 else array[box] for array in arrays)
                yield box[::order] + colours, interleave(planes)


def _grown(cell: Shape, shape: Shape, sample_bytes: int) -> Shape:
    """A multiple of `cell` of about a slab's size, as long as can be on the last axes."""
    sides = list(cell)
    for axis in reversed(range(len(shape))):
        room = max(1, SLAB_BYTES // (math.prod(sides) * sample_bytes))
        sides[axis] = min(shape[axis], sides[axis] * room)
    return tuple(sides)


def _rows(source: Source, index: int, step: int) -> Iterator[tuple[Box, tuple[np.ndarray, ...]]]:
    """Slabs regrouped so that each holds a multiple of `step` frames, except the last."""
    variable = source.description.variables[index]
    frames = [shape[1:] for shape in variable.plane_shapes]
    frame_box = tuple(slice(0, length) for length in frames[0])
    held: list[list[np.ndarray]] = [[] for _ in frames]
    start = 0
    for _, planes in source.slabs(index):
        for parts, plane in zip(held, planes, strict=True):
            parts.append(plane.reshape(-1))
        ready = start + sum(part.size for part in held[0]) // math.prod(frames[0])
        stop = ready if ready == variable.shape[0] else ready - ready % step
        if stop == start:
            continue
        row = []
        for parts, frame in zip(held, frames, strict=True):
            flat = np.concatenate(parts) if parts[1:] else parts[0]
            used = (stop - start) * math.prod(frame)
            row.append(flat[:used].reshape(-1, *frame))
            parts[:] = [flat[used:].copy()] if used < flat.size else []
        yield (slice(start, stop), *frame_box), tuple(row)
        start = stop
