"""Uncompressed pixel data to samples and back."""

import math
from typing import BinaryIO, NamedTuple

import numpy as np

from tensorzip.formats.common.sources import read_into


class Layout(NamedTuple):
    """How frames lie in a file. A cell is the room of one sample, with any bits that it leaves."""

    rows: int
    columns: int
    samples: int
    """For each pixel."""
    kind: str
    """u, i or f, as in NumPy."""
    allocated: int
    stored: int
    shift: int = 0
    """How many of a cell's bits lie below the sample."""
    planar: bool = False
    big_endian: bool = False
    paired: bool = False
    """Cells of up to 8 bits lie in big-endian words, so each pair of bytes is swapped."""
    extends_sign: bool = True
    """The bits above a negative sample are ones, wherever nothing else is kept in them."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, self.columns) + (self.samples,) * (self.samples > 1)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{self.kind}{max(1, self.allocated // 8)}")

    @property
    def cell_dtype(self) -> np.dtype:
        return np.dtype(f"u{self.dtype.itemsize}")

    @property
    def frame_bits(self) -> int:
        return math.prod(self.shape) * self.allocated

    def filled_bytes(self, frames: int) -> int:
        """The bytes that frames fill to the last bit. What they share with padding is left out."""
        return frames * self.frame_bits // self._word_bits * self._word_bits // 8

    def needed_bytes(self, frames: int) -> int:
        return -(-frames * self.frame_bits // self._word_bits) * self._word_bits // 8

    def samples_in(self, cells: np.ndarray) -> np.ndarray:
        if self.stored == self.allocated:
            return cells.view(self.dtype)
        above = self.allocated - self.stored - self.shift
        return (cells << above).view(self.dtype) >> (above + self.shift)

    def cells_of(self, samples: np.ndarray) -> np.ndarray:
        cells = samples.view(self.cell_dtype)
        if self.stored == self.allocated:
            return cells
        return (cells if self.extends_sign else cells & (1 << self.stored) - 1) << self.shift

    def read(self, file: BinaryIO, start: int, frame: int) -> np.ndarray:
        """The cells of a frame of the pixel data at `start`."""
        _, around, inside = self._read_around(file, start, frame)
        if self.planar:
            return np.moveaxis(around[inside].reshape(-1, self.rows, self.columns), 0, -1)
        return around[inside].reshape(self.shape)

    def write(self, file: BinaryIO, start: int, frame: int, cells: np.ndarray) -> None:
        """A frame may share its first and last word with others, so it is set into the file's."""
        at, around, inside = self._read_around(file, start, frame)
        around[inside] = (np.moveaxis(cells, -1, 0) if self.planar else cells).reshape(-1)
        packed = np.packbits(around, bitorder="little") if self.allocated == 1 else around
        file.seek(at)
        file.write(self._swapped(packed).data)

    @property
    def _word_bits(self) -> int:
        return 16 if self.paired else 8

    def _read_around(self, file: BinaryIO, start: int, frame: int) -> tuple[int, np.ndarray, slice]:
        """Where the words that hold a frame start, their cells, and which are the frame's."""
        first, end = self.filled_bytes(frame), self.needed_bytes(frame + 1)
        content = np.empty((end - first) // self.dtype.itemsize, self.cell_dtype)
        file.seek(start + first)
        read_into(file, content)
        content = self._swapped(content)
        cells = np.unpackbits(content, bitorder="little") if self.allocated == 1 else content
        skipped = (frame * self.frame_bits - 8 * first) // self.allocated
        return start + first, cells, slice(skipped, skipped + math.prod(self.shape))

    def _swapped(self, content: np.ndarray) -> np.ndarray:
        """From the file's byte order to this machine's, or back."""
        if self.paired:
            return content.view(np.uint16).byteswap().view(np.uint8)
        is_native = content.dtype.newbyteorder(">" if self.big_endian else "<").isnative
        return content if is_native else content.byteswap()
