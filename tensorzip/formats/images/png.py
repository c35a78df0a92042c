"""PNG. Every chunk is kept as it is, and only the one with the samples is made anew."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorzip.core import extras
from tensorzip.errors import UnsupportedError
from tensorzip.formats.common import checks
from tensorzip.formats.images.shell import Picture

MAGIC = b"\x89PNG\r\n\x1a\n"
_HEADER, _DENSITY = struct.Struct(">IIBBBBB"), struct.Struct(">IIB")
_GREY, _PALETTE = 0, 3
_CHANNELS = {_GREY: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
_NO_FILTER, _PAETH = 0, 4
_BAND_BYTES = 1 << 18
_LEVEL = 4
"""zlib's default takes two to four times as long, and saves a few percent."""


def read(path: Path) -> Picture:
    with open(path, "rb") as file:
        chunks, tail = list(_chunks(file)), file.read()
    kinds = [kind for kind, _ in chunks]
    if b"acTL" in kinds:
        raise UnsupportedError("it is animated; name it .apng to encode it as a video")
    width, height, depth, model = _HEADER.unpack(chunks[0][1][8:-4])[:4]
    shape, dtype = _layout(height, width, depth, model)
    # Pillow cuts 16-bit colour to 8 bits.
    is_deep = depth == 16 and model != _GREY
    codecs = extras.require("imagecodecs", "tiff", "16-bit colour PNG") if is_deep else None

    def load() -> np.ndarray:
        from PIL import Image

        if codecs:
            return codecs.png_decode(path.read_bytes())[..., : shape[2]]
        with Image.open(path, formats=("PNG",)) as image:
            samples = np.asarray(image)
        # Pillow's true is the byte 255.
        return samples.view(np.uint8) != 0 if image.mode == "1" else samples

    shell = MAGIC + b"".join(chunk for _, chunk in chunks) + tail
    return Picture(shape, dtype, load, shell, model == _PALETTE or depth < 8 or b"tRNS" in kinds)


def shell_of(content: bytes) -> bytes:
    return MAGIC + b"".join(chunk for _, chunk in _chunks(io.BytesIO(content)))


def _layout(height: int, width: int, depth: int, model: int) -> tuple[tuple[int, ...], np.dtype]:
    channels = _CHANNELS[model]
    dtype = np.dtype("?" if (depth, model) == (1, _GREY) else "u2" if depth == 16 else "u1")
    return ((height, width, channels) if channels > 1 else (height, width)), dtype


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the bytes of each chunk. One empty chunk stands for those with the samples."""
    size, kind, has_samples = file.seek(0, io.SEEK_END), b"", False
    file.seek(len(MAGIC))
    while kind != b"IEND":
        head = file.read(8)
        length, kind = struct.unpack(">I4s", head)
        if file.tell() + length + 4 > size:
            raise EOFError("a chunk is cut short")
        if kind != b"IDAT":
            yield kind, head + file.read(length + 4)
            continue
        file.seek(length + 4, io.SEEK_CUR)
        if not has_samples:
            yield kind, _chunk(kind, b"")
        has_samples = True


def _chunk(kind: bytes, content: bytes) -> bytes:
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + struct.pack(">I", zlib.crc32(kind + content))
    )


def write(path: Path, samples: np.ndarray, shell: bytes, steps: np.ndarray) -> None:
    """`steps` says how many of the original's samples one covers, across and down."""
    stored, (height, width) = io.BytesIO(shell), samples.shape[:2]
    chunks = list(_chunks(stored))
    depth, model = _HEADER.unpack(chunks[0][1][8:-4])[2:4]
    fits = _layout(height, width, depth, model) == (samples.shape, samples.dtype)
    checks.check_stored(fits and depth in (1, 2, 4, 8, 16), "PNG header")
    with open(path, "wb") as file:
        file.write(MAGIC + _chunk(b"IHDR", _HEADER.pack(width, height, depth, model, 0, 0, 0)))
        for kind, chunk in chunks[1:]:
            if kind == b"IDAT":
                file.writelines(
                    _chunk(kind, part) for part in _packed(samples, depth, model) if part
                )
            elif kind == b"pHYs" and (steps > 1).any():
                *density, unit = _DENSITY.unpack(chunk[8:-4])
                scaled = np.maximum(1, np.round(density / steps)).astype(int)
                file.write(_chunk(kind, _DENSITY.pack(*scaled, unit)))
            else:
                file.write(chunk)
        file.write(stored.read())


def _packed(samples: np.ndarray, depth: int, model: int) -> Iterator[bytes]:
    """The filtered rows as a zlib stream, in parts."""
    rows = np.ascontiguousarray(samples, samples.dtype.newbyteorder(">")).view(np.uint8)
    rows = rows.reshape(len(samples), -1)
    if depth < 8:
        # Pillow stretches grey levels to a byte, so that its last bits repeat the level.
        bits = np.unpackbits(rows[..., None], axis=-1)[..., -depth:]
        rows = np.packbits(bits.reshape(len(rows), -1), axis=-1)
    packer, height = zlib.compressobj(_LEVEL), max(1, _BAND_BYTES // rows.shape[1])
    is_smooth = depth >= 8 and model != _PALETTE
    for start in range(0, len(rows), height):
        band = rows[start : start + height]
        if is_smooth:
            above = rows[start - 1 : start] if start else np.zeros_like(rows[:1])
            band = band - _paeth(np.vstack([above, band]), _CHANNELS[model] * depth // 8)
        kind = _PAETH if is_smooth else _NO_FILTER
        yield packer.compress(np.pad(band, ((0, 0), (1, 0)), constant_values=kind).tobytes())
    yield packer.flush()


def _paeth(rows: np.ndarray, pixel_bytes: int) -> np.ndarray:
    """For each row but the first: whichever neighbour is nearest to left + above - corner."""
    padded = np.pad(rows, ((0, 0), (pixel_bytes, 0))).astype(np.int16)
    left, above = padded[1:, :-pixel_bytes], padded[:-1, pixel_bytes:]
    corner = padded[:-1, :-pixel_bytes]
    to_left, to_above, to_corner = (
        abs(above - corner),
        abs(left - corner),
        abs(left + above - 2 * corner),
    )
    others = np.where(to_above <= to_corner, above, corner)
    return np.where((to_left <= to_above) & (to_left <= to_corner), left, others).astype(np.uint8)
