"""The ways in which writers take samples and attachments from a source."""

import io
import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from tensorzip.core.dataset import SLAB_BYTES, Planes, Slab, Source, Variable
from tensorzip.core.regions import Box, Grid, Shape, box_shape, grid_boxes, shifted, whole
from tensorzip.formats.common.arrays import full_planes, interleave, user_shape
from tensorzip.formats.common.checks import check_stored
from tensorzip.formats.common.sources import CHUNK_ROW_BYTES
from tensorzip.storage.chunked_array import batch_shape
from tensorzip.storage.file_array import FileArray
from tensorzip.storage.files import FILES, path_of, reserve
from tensorzip.storage.regrouping import frame_boxes, regrouped
from tensorzip.storage.shared_file import SharedFile
from tensorzip.storage.spool import Spool

T = TypeVar("T")

HEADER_BYTES = 256 << 20
WRITE_BYTES = 1 << 20


class Hollow(Source):
    """A source without its samples, so that a writer makes a file whose arrays are empty."""

    def __init__(self, source: Source, index: int | None = None) -> None:
        """With `index`, it has only that variable."""
        self._source, self.description, self.loss = source, source.description, source.loss
        if index is not None:
            variables = (source.description.variables[index],)
            self.description = replace(source.description, variables=variables)

    def attachments(self) -> Mapping[str, BinaryIO]:
        return self._source.attachments()


def attachment(source: Source, name: str) -> BinaryIO | None:
    """An attachment from its start, or None where it was never stored or is lost."""
    stream = source.attachments().get(name)
    if stream is not None and stream.seekable():
        stream.seek(0)
    return stream


def parsed_once(parse: Callable[..., T]) -> Callable[..., T]:
    """Keep what is made of an attachment, the first argument, for as long as that exists.

    A viewer asks about each of thousands of variables, and one attachment describes them all.
    """
    results = weakref.WeakKeyDictionary[BinaryIO, T]()

    def remembering(stream: BinaryIO, *others: Any) -> T:
        if stream not in results:
            results[stream] = parse(stream, *others)
        return results[stream]

    return remembering


def attachment_bytes(source: Source, name: str) -> bytes | None:
    stream = attachment(source, name)
    if stream is None:
        return None
    content = bytearray()
    while piece := stream.read(WRITE_BYTES):
        content += piece
        check_stored(len(content) <= HEADER_BYTES, name)
    return bytes(content)


def main_index(source: Source) -> int:
    """The variable that stands for the others where only one is written."""
    variables = source.description.variables
    ranks = [(not each.exact, len(each.shape), math.prod(each.full_shape)) for each in variables]
    return ranks.index(max(ranks))


def interleaved(source: Source, index: int = 0) -> Iterator[np.ndarray]:
    """Slabs in stored order, with any colours on a last axis."""
    variable = source.description.variables[index]
    for box, planes in source.slabs(index):
        yield interleave(full_planes(variable, planes, box))


def frames_of(source: Source, axes: int = 2, index: int = 0) -> Iterator[np.ndarray]:
    """Each step of all but the last `axes` axes, with any colours on a further axis."""
    variable = source.description.variables[index]
    shape = variable.shape[-axes:] + user_shape(variable)[len(variable.shape) :]
    stack = Variable((math.prod(variable.shape[:-axes]), *shape), variable.dtype)
    pieces = ((slab,) for slab in interleaved(source, index))
    for _, (frames,) in _regrouped_to_end(pieces, stack, 1):
        yield frames[0]


def _regrouped_to_end(pieces: Iterator[Planes], variable: Variable, frames: int) -> Iterator[Slab]:
    """Slabs of so many frames. The source then runs to its end, where it may still raise."""
    yield from regrouped(pieces, variable, frame_boxes(variable, frames))
    next(pieces, None)


def write_array(stream: Any, array: np.ndarray, dtype: np.dtype) -> None:
    data = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data
    if isinstance(stream, FILES) and len(data) > WRITE_BYTES and stream.seekable():
        reserve(stream.fileno(), stream.tell(), len(data))
    stream.write(data)


def write_samples(stream: Any, source: Source, dtype: np.dtype, index: int = 0) -> None:
    """Write a variable in C order. A large one goes to a file box by box, in any order."""
    variable = source.description.variables[index]
    if variable.nbytes > SLAB_BYTES and not variable.colour and (path := path_of(stream)):
        stream.flush()
        array = FileArray(path, variable.shape, dtype, stream.tell())
        if not source.offer(index, SharedFile(array)):
            source.fill(index, array)
        stream.seek(variable.samples * dtype.itemsize, io.SEEK_CUR)
        return
    for slab in interleaved(source, index):
        write_array(stream, slab, dtype)


def full_size_spool(
    source: Source, index: int, folder: Path | None, edges: Sequence[Sequence[int]] = ()
) -> "closing[Spool]":
    """Each plane at full size, for a writer that needs the samples in another order."""
    variable = source.description.variables[index]
    slabs = (Slab(box, full_planes(variable, planes, box)) for box, planes in source.slabs(index))
    return closing(Spool.of(replace(variable, subsampling=(1, 1)), slabs, folder, edges))


def user_blocks(
    source: Source, index: int, chunks: Shape | None, folder: Path
) -> Iterator[tuple[Box, np.ndarray]]:
    """Boxes of the users' array made of whole chunks, so that none is compressed twice."""
    if isinstance(source, Hollow):
        return
    variable = source.description.variables[index]
    shape, count = variable.shape, len(variable.shape)
    order = -1 if variable.transposed else 1
    colours = whole(user_shape(variable)[count:])
    chunks = chunks and chunks[:count]
    sample_bytes = variable.dtype.itemsize * len(variable.plane_steps)
    batch = batch_shape(chunks, shape[::order], sample_bytes)[::order]
    depth = min(chunks[::order][0], shape[0]) if chunks else 0

    def block(box: Box, planes: tuple[np.ndarray, ...]) -> tuple[Box, np.ndarray]:
        return box[::order] + colours, interleave(tuple(p.T if order < 0 else p for p in planes))

    if not chunks and not variable.transposed:
        for box, planes in source.slabs(index):
            yield block(box, full_planes(variable, planes, box))
    elif chunks and (row_bytes := depth * (variable.nbytes // shape[0])) <= CHUNK_ROW_BYTES:
        pieces, rows = (slab.planes for slab in source.slabs(index)), SLAB_BYTES // row_bytes or 1
        for box, planes in _regrouped_to_end(pieces, variable, rows * depth):
            planes = full_planes(variable, planes, box)
            for part in grid_boxes(box_shape(box), batch):
                yield block(shifted(part, box, 1), tuple(plane[part] for plane in planes))
    else:
        with full_size_spool(source, index, folder, Grid(shape, batch).edges) as spool:
            for box in grid_boxes(shape, batch):
                yield block(box, tuple(array[box] for array in spool.readers()))
