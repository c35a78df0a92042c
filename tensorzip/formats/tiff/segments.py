"""A strip or tile as bytes, before any compression."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from tifffile import TIFF

from tensorzip.core.regions import Shape, box_shape, grid_boxes
from tensorzip.formats.tiff import pages

_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def rows_of(page: Any, part: np.ndarray) -> np.ndarray:
    """Rows of bytes for a part of `page.shaped`. A tile is padded with zeros."""
    order, bits, shape = page.parent.byteorder, page.bitspersample, pages.segment_shape(page)
    if page.is_tiled and part.shape != shape:
        part = np.pad(part, [(0, a - b) for a, b in zip(shape, part.shape, strict=True)])
    samples = np.ascontiguousarray(part[0], part.dtype.newbyteorder(order))
    if page.predictor == 2 and samples.dtype.kind == "f":
        samples = samples.view(f"{order}u{samples.itemsize}")
    if page.predictor > 1:
        samples = TIFF.PREDICTORS[page.predictor](samples, axis=-2)
    rows = samples.reshape(math.prod(samples.shape[:2]), -1)
    if bits == 8 * samples.itemsize:
        return np.ascontiguousarray(rows).view(np.uint8)
    if bits > 1:
        held = np.minimum(rows, (1 << bits) - 1).astype(rows.dtype.newbyteorder(">"))
        rows = np.unpackbits(held[..., None].view(np.uint8), axis=-1)[..., -bits:]
    return np.packbits(rows.reshape(len(rows), -1), axis=-1)


def in_fill_order(page: Any, content: bytes) -> bytes:
    return content.translate(_REVERSED_BITS) if page.fillorder == 2 else content


def is_bare(page: Any) -> bool:
    """Whether each sample has bits of its own, at a place that the other samples do not move."""
    return page.compression == page.predictor == 1


def padding_masks(page: Any) -> Iterator[np.ndarray]:
    """For each strip or tile of a bare page, the bits that hold no sample."""
    masks: dict[Shape, np.ndarray] = {}
    for shape in map(box_shape, grid_boxes(page.shaped, pages.segment_shape(page))):
        if shape not in masks:
            ones = ~np.zeros(shape, f"u{page.dtype.itemsize}")
            content = in_fill_order(page, rows_of(page, ones).tobytes())
            masks[shape] = ~np.frombuffer(content, np.uint8)
        yield masks[shape]


def padding(page: Any, offset: int, mask: np.ndarray) -> np.ndarray:
    """The bits of a strip or tile in the file that hold no sample."""
    if not (offset and mask.any()):
        return np.zeros_like(mask)
    page.parent.filehandle.seek(offset)
    return mask & np.frombuffer(
        page.parent.filehandle.read(mask.size).ljust(mask.size, b"\0"), "u1"
    )
