"""Puts samples back into pages that are compressed, bit-packed or sparse, and mends their tags."""

import bisect
import io
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from tifffile import COMPRESSION, DATATYPE, PHOTOMETRIC, TIFF

from tensorzip.core.dataset import Source, Variable
from tensorzip.core.regions import grid_boxes
from tensorzip.formats.common import checks
from tensorzip.formats.common.sinks import interleaved
from tensorzip.formats.tiff import pages, segments
from tensorzip.formats.tiff.tags import page_at
from tensorzip.storage.regrouping import frame_boxes, regrouped

_COMPRESSION, _PHOTOMETRIC, _FILL_ORDER, _PREDICTOR, _SUBSAMPLING = 259, 262, 266, 317, 530
_OFFSETS, _COUNTS = (324, 273), (325, 279)
# Classic TIFF's offsets end at 4 GiB, and the tags that grow go after the samples.
_CLASSIC_BYTES = (1 << 32) - (64 << 20)


class TooLargeError(Exception):
    """The samples now take more room than classic TIFF can address."""


class Packer:
    """Fills the pages of a file that holds all but their samples.

    Strips and tiles go where they were, so every other offset in the file stays true. Only
    those that have outgrown their page's room go to the end.
    """

    def __init__(self, file: Any) -> None:
        self._file, self._size = file, file.filehandle.size
        self._taken: set[int] = set()
        self._spare: list[tuple[int, int]] = []
        """The sizes and offsets of rooms that pages have left, smallest first."""
        self.notes: list[str] = []

    def fill(self, source: Source, index: int, directories: Sequence[int]) -> None:
        variable = source.description.variables[index]
        flat = Variable((len(directories), variable.samples // len(directories)), variable.dtype)
        pieces = ((slab,) for slab in interleaved(source, index))
        frames = regrouped(pieces, flat, frame_boxes(flat))
        for offset, (_, (samples,)) in zip(directories, frames, strict=True):
            page = page_at(self._file, offset)
            is_alike = not pages.obstacle(page) and page.dtype == variable.dtype
            is_whole = is_alike and len(page.dataoffsets) >= math.prod(pages.segment_grid(page))
            checks.check_stored(is_whole and page.size * flat.shape[0] == variable.samples, "page")
            if variable.colour and pages.is_planar(page):
                samples = samples.reshape(-1, page.shaped[0]).T
            self._place(page, list(self._segments(page, samples.reshape(page.shaped))))
        next(pieces, None)  # The source runs to its end, where it may still raise.

    def _segments(self, page: Any, samples: np.ndarray) -> Iterator[bytes]:
        compress, shape = self._compressor(page), pages.segment_shape(page)
        blank = next(iter(pages.no_data(page)), page.nodata)
        for box, count in zip(grid_boxes(page.shaped, shape), page.databytecounts, strict=False):
            part = samples[box]
            if not count and np.array_equal(part, np.full_like(part, blank), equal_nan=True):
                yield b""
                continue
            yield segments.in_fill_order(page, compress(segments.rows_of(page, part)))

    def _compressor(self, page: Any) -> Callable[[np.ndarray], bytes]:
        """The page's own if it is exact and at hand. If not, the page changes to deflate."""
        name = pages.compression(page)
        if name == "NONE":
            return np.ndarray.tobytes
        if name in pages.LOSSLESS and page.compression in TIFF.COMPRESSORS:
            encode = TIFF.COMPRESSORS[page.compression]
            # PackBits starts anew in each row.
            return lambda rows: bytes(encode(rows, **({"axis": -1} if name == "PACKBITS" else {})))
        if name in pages.LOSSLESS:
            self.notes.append(f"without the tiff extra, {name} is written as deflate")
        changes: dict[int, Any] = {_COMPRESSION: COMPRESSION.ADOBE_DEFLATE}
        changes.update({_FILL_ORDER: 1, _PREDICTOR: 1, _SUBSAMPLING: (1, 1)})
        if pages.is_decoded_to_rgb(page):
            changes[_PHOTOMETRIC] = PHOTOMETRIC.RGB
        for code in changes.keys() & page.tags.keys():
            page.tags[code].overwrite(changes[code])
        page.fillorder = page.predictor = 1
        return lambda rows: zlib.compress(rows.data)

    def _place(self, page: Any, contents: list[bytes]) -> None:
        handle, counts = self._file.filehandle, list(map(len, contents))
        old = list(zip(page.dataoffsets, page.databytecounts, strict=True))[: len(contents)]
        rooms = [(offset, self._claimed(offset, count)) for offset, count in old]
        if any(count > room for count, (_, room) in zip(counts, rooms, strict=True)):
            offsets = self._repacked(counts, rooms)
        else:
            offsets = [offset for offset, _ in old]
            if segments.is_bare(page):
                contents = list(_with_old_padding(page, contents))
                counts = [count for _, count in old]
        for offset, content in zip(offsets, contents, strict=True):
            handle.seek(offset)
            handle.write(content)
        for codes, values in ((_OFFSETS, offsets), (_COUNTS, counts)):
            tag = next(page.tags[code] for code in codes if code in page.tags)
            if values != np.ravel(tag.value).tolist()[: len(values)]:
                is_held = max(values) < 256 ** (tag.valuebytecount // tag.count)
                wide = DATATYPE.LONG8 if self._file.is_bigtiff else DATATYPE.LONG
                tag.overwrite(values, dtype=None if is_held else wide, erase=False)

    def _claimed(self, offset: int, count: int) -> int:
        """The room at an old place, which only one segment gets. Zeiss's LSM overstates it."""
        if not offset or offset in self._taken or self._file.is_lsm:
            return 0
        checks.check_stored(offset + count <= self._size, "page")
        self._taken.add(offset)
        return count

    def _repacked(self, counts: list[int], rooms: list[tuple[int, int]]) -> list[int]:
        """Offsets for a page that no longer fits as it lay.

        ImageJ reads a page's strips forwards only. So the page moves whole into the smallest room
        that holds it, or else fills its own rooms from the front and goes on at the file's end.
        """
        own: list[list[int]] = []
        for start, count in sorted(room for room in rooms if room[1]):
            if own and sum(own[-1]) == start:
                own[-1][1] += count
            else:
                own.append([start, count])
        usable, best = own, bisect.bisect_left(self._spare, (sum(counts), 0))
        if best < len(self._spare) and sum(count for _, count in own) < sum(counts):
            usable = [list(self._spare.pop(best)[::-1])]
            own = own + usable
        end = self._file.filehandle.seek(0, io.SEEK_END)
        offsets, ahead = [], iter(usable)
        room = next(ahead, None)
        for count in counts:
            while room and room[1] < count:
                room = next(ahead, None)
            offsets.append((room[0] if room else end) if count else 0)
            if room:
                room[:] = room[0] + count, room[1] - count
            else:
                end += count
        for start, count in own:
            if count >= sum(counts) // 2:
                bisect.insort(self._spare, (count, start))
        if end > max(_CLASSIC_BYTES, self._size) and not self._file.is_bigtiff:
            raise TooLargeError
        return offsets


def _with_old_padding(page: Any, contents: list[bytes]) -> Iterator[bytes]:
    masks = segments.padding_masks(page)
    for content, offset, mask in zip(contents, page.dataoffsets, masks, strict=False):
        yield (
            content
            and (np.frombuffer(content, "u1") | segments.padding(page, offset, mask)).tobytes()
        )
