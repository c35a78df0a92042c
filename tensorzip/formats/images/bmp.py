"""Uncompressed BMP of 8, 24 or 32 bits a pixel, whose other bytes are all kept."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tensorzip.formats.common import checks
from tensorzip.formats.images.shell import Picture

MAGIC = b"BM"
_FIELDS = struct.Struct("<10xIIiiHHI")
_FILE_HEADER_BYTES, _INFO_BYTES = 14, 40
_FILE_SIZE_AT, _SIDES_AT, _IMAGE_SIZE_AT, _MASKS_AT = 2, 18, 34, 54
_MASKED, _USUAL_MASKS = 3, struct.pack("<3I", 0xFF0000, 0xFF00, 0xFF)


class _Header(NamedTuple):
    start: int
    info_bytes: int
    width: int
    height: int
    """It is negative where the rows go from the top down."""
    planes: int
    bits: int
    compression: int

    @property
    def is_plain(self) -> bool:
        is_known = self.info_bytes >= _INFO_BYTES and self.bits in (8, 24, 32)
        return is_known and self.compression in (0, _MASKED) and self.width > 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (abs(self.height), self.width) + (3,) * (self.bits > 8)

    @property
    def row_bytes(self) -> int:
        return (self.width * self.bits + 31) // 32 * 4

    @property
    def end(self) -> int:
        return self.start + abs(self.height) * self.row_bytes

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        """A view of the samples in rows of bytes: from the top down, and red first."""
        size = self.bits // 8
        pixels: np.ndarray = np.ndarray(
            (len(rows), self.width, size), "u1", rows, 0, (self.row_bytes, size, 1)
        )
        return (pixels[..., 2::-1] if size > 1 else pixels[..., 0])[:: -np.sign(self.height)]

    def spare(self) -> np.ndarray:
        """Which bytes of a row hold no sample."""
        is_spare = np.ones((1, self.row_bytes), np.uint8)
        self.pixels(is_spare)[...] = 0
        return is_spare[0].astype(bool)


def read(path: Path) -> Picture | None:
    """None for the rarer kinds, which Pillow reads."""
    content = path.read_bytes()
    header = _Header(*_FIELDS.unpack_from(content))
    is_reordered = header.compression == _MASKED and not content.startswith(_USUAL_MASKS, _MASKS_AT)
    if is_reordered or not header.is_plain:
        return None
    spare = _rows(content, header)[:, header.spare()]
    palette = content[_FILE_HEADER_BYTES + header.info_bytes : header.start]
    colours = np.frombuffer(palette[: len(palette) // 4 * 4], np.uint8).reshape(-1, 4)[:256, :3]
    is_grey = len(colours) == 256 and (np.arange(256) == colours.T).all()
    return Picture(
        header.shape,
        np.dtype("u1"),
        lambda: header.pixels(_rows(path.read_bytes(), header)),
        content[: header.start] + spare.tobytes() + content[header.end :],
        header.bits == 8 and not is_grey,
    )


def _rows(content: bytes, header: _Header) -> np.ndarray:
    rows = np.frombuffer(content, np.uint8, header.end - header.start, header.start)
    return rows.reshape(-1, header.row_bytes)


def write(path: Path, samples: np.ndarray, shell: bytes, steps: np.ndarray) -> None:
    """`steps` says how many of the original's samples one covers, across and down."""
    stored, (height, width) = _Header(*_FIELDS.unpack_from(shell)), samples.shape[:2]
    header = stored._replace(width=width, height=height * int(np.sign(stored.height)))
    fits = header.shape == samples.shape and samples.dtype == np.uint8
    checks.check_stored(header.is_plain and fits, "BMP header")
    head, tail = bytearray(shell[: header.start]), shell[header.start :]
    rows = np.zeros((height, header.row_bytes), np.uint8)
    if header == stored:
        is_spare = header.spare()
        count = height * int(is_spare.sum())
        rows[:, is_spare] = np.frombuffer(tail, np.uint8, count).reshape(height, count // height)
        tail = tail[count:]
    else:
        density = struct.unpack_from("<2i", head, _IMAGE_SIZE_AT + 4) / steps
        struct.pack_into("<I", head, _FILE_SIZE_AT, header.end)
        struct.pack_into("<2i", head, _SIDES_AT, header.width, header.height)
        struct.pack_into("<I2i", head, _IMAGE_SIZE_AT, rows.size, *density.astype(int))
        rows[...], tail = 255, b""  # Where a pixel's fourth byte is alpha, a region is opaque.
    header.pixels(rows)[...] = samples
    with open(path, "wb") as file:
        file.writelines([head, rows.data, tail])
