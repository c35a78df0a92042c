"""A file without its samples, from which the file is put together again byte for byte.

A reader says where each variable's uncompressed samples lie, and `keep` makes an attachment of
all other bytes. A writer gets that back from `load`, and `Skeleton.restore` writes the file.

The attachment is one line of JSON, then the other bytes in the file's order. The line lists
`[big_endian, planar, tile, runs]` for each variable. `runs` holds three numbers for each series
of equal runs: the distance from the end of the run before, the length, and how many there are.
"""

import io
import json
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tensorzip.core.dataset import Slab, Source, Variable
from tensorzip.core.regions import Shape, grid_boxes
from tensorzip.errors import InputError
from tensorzip.formats.common import checks
from tensorzip.formats.common.arrays import interleave, valid_extremes
from tensorzip.formats.common.sinks import WRITE_BYTES, attachment, write_array, write_samples
from tensorzip.formats.common.sources import scratch_file
from tensorzip.storage.regrouping import regrouped

NAME = "skeleton"
MOST_RUNS = 1 << 23
_INDEX_BYTES = 32 << 20
_FARTHEST = 1 << 56

Extremes = tuple[float, float]
Patch = Callable[[BinaryIO, list[Extremes]], None]
"""It edits the finished file, given each variable's least and greatest valid stored value.

Fields that describe the samples need it only where `Source.altered` is set.
"""


class Placement(NamedTuple):
    """The runs of bytes in a file that hold one variable, listed in the samples' order.

    That is C order with any colours interleaved, unless `planar` or `tile` says otherwise.
    """

    offsets: ArrayLike
    lengths: ArrayLike
    """One for each offset, or one for all."""
    big_endian: bool = False
    planar: bool = False
    """Each picture has its colour planes one after the other, each at its own size."""
    tile: Shape = ()
    """The last axes go tile by tile. The runs leave out a tile's padding."""


def keep(
    opener: Callable[[], AbstractContextManager[Any]],
    placements: Sequence[Placement],
    size: int | None = None,
) -> dict[str, Callable[[], BinaryIO]]:
    """The entry for `FileSource.kept`, given a placement for each variable of the description.

    It is empty if runs overlap or are too many. The stream only seeks forward, so it may be
    gzip's. Its `size`, where known, spares the way to its end when samples end it.
    """
    merged = [_merged(each) for each in placements]
    gaps = _gaps(merged) if sum(np.size(each.offsets) for each in merged) <= MOST_RUNS else None
    index = json.dumps(list(map(_entry, merged)), separators=(",", ":")).encode() + b"\n"
    if gaps is None or len(index) > _INDEX_BYTES:
        return {}

    def content() -> BinaryIO:
        starts, stops = gaps
        with ExitStack() as if_failed, checks.reading("the file"), opener() as stream:
            kept = if_failed.enter_context(scratch_file())
            kept.write(index)
            for start, stop in zip(map(int, starts[:-1]), map(int, stops), strict=True):
                if stop > start:
                    stream.seek(start)
                    _copy(stream, kept, stop - start)
            if starts[-1] != size:
                stream.seek(int(starts[-1]))
                shutil.copyfileobj(stream, kept)
            if_failed.pop_all()
        return kept

    return {NAME: content}


def load(source: Source) -> "Skeleton | None":
    """The skeleton of a source, or None where none was stored or it is lost."""
    stream = attachment(source, NAME)
    return None if stream is None else Skeleton(source, stream)


class Skeleton:
    """A stored skeleton whose layout has been checked."""

    def __init__(self, source: Source, stream: BinaryIO) -> None:
        self._source, self._stream = source, stream
        self._placements = _parse(stream.readline(_INDEX_BYTES))
        gaps = _gaps(self._placements)
        checks.check_stored(gaps is not None, "layout of the file")
        assert gaps is not None
        self._starts, stops = gaps
        first, end = stream.tell(), stream.seek(0, io.SEEK_END)
        self._held_at = first + np.concatenate([[0], np.cumsum(stops - self._starts[:-1])])
        checks.check_stored(self._held_at[-1] <= end, "layout of the file")
        self.size = int(self._starts[-1] + end - self._held_at[-1])
        self._stops = np.append(stops, self.size)
        self.held = end - first
        """How many of the file's bytes are here."""

    @property
    def fits(self) -> bool:
        """Whether the source is all of the file, and not a region or some of its variables."""
        variables = self._source.description.variables
        return len(variables) == len(self._placements) and not any(v.region for v in variables)

    def lacks(self, offset: int) -> bool:
        """Whether the byte at `offset` is part of a sample."""
        gap = int(np.searchsorted(self._starts, offset, "right")) - 1
        return bool(offset >= self._stops[gap])

    def read(self, offset: int, count: int) -> bytes:
        """Bytes of the file, with zeros for samples."""
        end = min(offset + count, self.size)
        checks.check_stored(end - offset <= self.held + WRITE_BYTES, "layout of the file")
        content = bytearray(max(0, end - offset))
        first = int(np.searchsorted(self._stops, offset, "right"))
        for gap in range(first, int(np.searchsorted(self._starts, end))):
            start, stop = max(offset, int(self._starts[gap])), min(end, int(self._stops[gap]))
            self._stream.seek(int(self._held_at[gap] + start - self._starts[gap]))
            content[start - offset : stop - offset] = self._stream.read(stop - start)
        return bytes(content)

    def hollow(self) -> BinaryIO:
        """The file with zeros for samples, for a library to read the metadata from."""
        return io.BufferedReader(_Hollow(self))

    def write(self, path: Path, patch: Patch | None = None) -> None:
        with open(path, "w+b") as file:
            self.restore(file, patch)

    def restore(self, stream: Any, patch: Patch | None = None, scratch: Path | None = None) -> None:
        """Write the file, where it `fits`, to any stream, such as a pipe or gzip's.

        With a patch, or runs out of order, it goes by way of a temporary file in `scratch`.
        """
        for index in range(len(self._placements)):
            self._check(index)
        offsets = np.concatenate([[-1], *(each.offsets for each in self._placements)])
        in_order = bool((np.diff(offsets) > 0).all())
        if in_order and patch is None:
            self._write_in_order(stream)
        elif isinstance(stream, io.BufferedRandom) and not stream.tell():
            self._write_by_seeking(stream, patch)
        else:
            with tempfile.TemporaryFile(dir=scratch) as file:
                self._write_by_seeking(file, patch)
                file.seek(0)
                shutil.copyfileobj(file, stream)

    def write_gaps(self, file: BinaryIO) -> None:
        """Give a file its size and all but its samples, for a format that packs some itself."""
        self._stream.seek(int(self._held_at[0]))
        for start, stop in zip(map(int, self._starts), map(int, self._stops), strict=True):
            if stop > start:
                file.seek(start)
                _copy(self._stream, file, stop - start)
        file.truncate(self.size)

    def write_samples(self, file: BinaryIO, index: int, found: list[float] | None = None) -> None:
        """Put a variable into its runs, and add the extremes of each slab to `found`."""
        self._check(index)
        if found is None and (start := self._only_run(index)) is not None:
            file.seek(start)
            write_samples(file, self._source, self._dtype(index), index)
            return
        slabs = self._source.slabs(index)
        if found is not None:
            slabs = _watched(slabs, self._source.description.variables[index], found)
        for offset, piece in self._pieces(index, slabs):
            file.seek(offset)
            file.write(piece.data)

    def _check(self, index: int) -> None:
        variable, placement = self._source.description.variables[index], self._placements[index]
        is_whole = np.sum(placement.lengths) == variable.nbytes
        is_planar = placement.planar or variable.subsampling == (1, 1)
        has_axes = len(placement.tile) <= len(variable.shape)
        checks.check_stored(is_whole and is_planar and has_axes, "layout of the file")

    def _only_run(self, index: int) -> int | None:
        """Where a variable starts, if it lies in one run and in C order."""
        placement = self._placements[index]
        offsets = np.ravel(placement.offsets)
        is_plain = len(offsets) == 1 and not placement.planar and not placement.tile
        return int(offsets[0]) if is_plain else None

    def _dtype(self, index: int) -> np.dtype:
        variable = self._source.description.variables[index]
        return checks.with_byte_order(variable.dtype, self._placements[index].big_endian)

    def _write_in_order(self, stream: Any) -> None:
        self._stream.seek(int(self._held_at[0]))
        position = 0
        for index, variable in enumerate(self._source.description.variables):
            if (start := self._only_run(index)) is not None:
                _copy(self._stream, stream, start - position)
                write_samples(stream, self._source, self._dtype(index), index)
                position = start + variable.nbytes
                continue
            for offset, piece in self._pieces(index, self._source.slabs(index)):
                _copy(self._stream, stream, offset - position)
                write_array(stream, piece, piece.dtype)
                position = offset + piece.size
        shutil.copyfileobj(self._stream, stream)

    def _write_by_seeking(self, file: Any, patch: Patch | None) -> None:
        self.write_gaps(file)
        extremes = []
        for index in range(len(self._placements)):
            found: list[float] = []
            self.write_samples(file, index, found if patch else None)
            extremes.append((min(found, default=math.nan), max(found, default=math.nan)))
        if patch:
            patch(file, extremes)
        file.seek(0, io.SEEK_END)

    def _pieces(self, index: int, slabs: Iterator[Slab]) -> Iterator[tuple[int, np.ndarray]]:
        """A variable's bytes, cut where runs end, each piece with its offset."""
        variable, placement = self._source.description.variables[index], self._placements[index]
        dtype = self._dtype(index)
        runs = zip(np.ravel(placement.offsets), np.ravel(placement.lengths), strict=True)
        offset = left = 0
        for array in _in_file_order(slabs, variable, placement):
            content = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
            while content.size:
                if not left:
                    offset, left = map(int, next(runs))
                piece, content = content[:left], content[left:]
                yield offset, piece
                offset, left = offset + piece.size, left - piece.size


class _Hollow(io.RawIOBase):
    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton, self._position = skeleton, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._skeleton.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self._skeleton.read(self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def _in_file_order(
    slabs: Iterator[Slab], variable: Variable, placement: Placement
) -> Iterator[np.ndarray]:
    shape, tile = variable.shape, placement.tile
    if not placement.planar and not tile:
        yield from (interleave(planes) for _, planes in slabs)
        return
    # Tiles are cut from one row of tiles at a time, and planes from one picture.
    band = shape[-max(2, len(tile)) :]
    if not placement.planar:
        band = (tile[0], *shape[len(shape) - len(tile) + 1 :])
    boxes = grid_boxes(shape, (1,) * (len(shape) - len(band)) + band)
    for _, planes in regrouped((slab.planes for slab in slabs), variable, boxes):
        for array in planes if placement.planar else (interleave(planes),):
            sides = array.shape[: len(shape)]
            cell = sides[: len(sides) - len(tile)] + tile
            yield from (array[box] for box in grid_boxes(sides, cell))
    next(slabs, None)  # The source runs to its end, where it may still raise.


def _watched(slabs: Iterator[Slab], variable: Variable, found: list[float]) -> Iterator[Slab]:
    """Pass the slabs on, and add the extremes of each to `found`."""
    for slab in slabs:
        for plane in slab.planes:
            found += valid_extremes(variable, plane)
        yield slab


def _merged(placement: Placement) -> Placement:
    """The same bytes as arrays of runs, none of them empty and none touching the one before."""
    given = (np.asarray(each, np.int64) for each in (placement.offsets, placement.lengths))
    offsets, lengths = map(np.ravel, np.broadcast_arrays(*given))
    offsets, lengths = offsets[lengths > 0], lengths[lengths > 0]
    firsts = np.flatnonzero(offsets != np.append(-1, offsets + lengths)[:-1])
    return placement._replace(offsets=offsets[firsts], lengths=np.add.reduceat(lengths, firsts))


def _gaps(placements: Sequence[Placement]) -> tuple[np.ndarray, np.ndarray] | None:
    """Where the bytes between runs start and stop, or None if runs overlap. The last is open."""
    none = np.empty(0, np.int64)
    offsets = np.concatenate([none, *(each.offsets for each in placements)])
    lengths = np.concatenate([none, *(each.lengths for each in placements)])
    order = np.argsort(offsets, kind="stable")
    starts, stops = np.append(0, (offsets + lengths)[order]), offsets[order]
    return (starts, stops) if (starts[:-1] <= stops).all() else None


def _entry(placement: Placement) -> list[Any]:
    offsets, lengths = np.asarray(placement.offsets), np.asarray(placement.lengths)
    runs = np.column_stack([offsets - np.append(0, offsets + lengths)[:-1], lengths])
    firsts = np.flatnonzero(np.diff(runs, axis=0, prepend=[[0, 0]]).any(axis=1))
    series = np.column_stack([runs[firsts], np.diff(firsts, append=len(runs))])
    flags = int(placement.big_endian), int(placement.planar)
    return [*flags, list(map(int, placement.tile)), series.ravel().tolist()]


def _parse(line: bytes) -> list[Placement]:
    placements, room = [], MOST_RUNS
    for big_endian, planar, tile, numbers in json.loads(line):
        distances, lengths, counts = np.array(numbers, np.int64).reshape(-1, 3).T
        room -= counts.sum(dtype=float)
        reach = (np.abs(distances.astype(float)) + lengths) @ counts
        is_positive = (lengths > 0).all() and (counts > 0).all() and min(tile, default=1) > 0
        checks.check_stored(is_positive and room >= 0 and reach < _FARTHEST, "layout of the file")
        distances, lengths = distances.repeat(counts), lengths.repeat(counts)
        offsets = np.cumsum(distances + lengths) - lengths
        placements.append(Placement(offsets, lengths, big_endian, planar, tuple(map(int, tile))))
    return placements


def _copy(origin: Any, target: Any, count: int) -> None:
    while count:
        piece = origin.read(min(count, WRITE_BYTES))
        if not piece:
            raise InputError(checks.CUT_SHORT)
        target.write(piece)
        count -= len(piece)
