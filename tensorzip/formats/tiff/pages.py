"""What a page's tags say about its samples, and about the strips or tiles that hold them."""

import math
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from tensorzip.core.regions import Shape
from tensorzip.formats.common import checks

LOSSLESS = ("LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")
SPARE_BYTES = 1 << 22
"""A page's tiles take at most this much, plus SPARE_FACTOR times its samples."""
SPARE_FACTOR = 8
_BUILT_IN = ("NONE", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA")
_JPEG = (6, 7, 33007, 34892)
_FLOAT_PREDICTOR = 3
_NO_DATA = 42113
_LEAST_SHADES = 16


def compression(page: Any) -> str:
    """The name of a page's compression. Without the tag, tifffile gives a bare 1."""
    if page.compression == COMPRESSION.NONE:
        return "NONE"
    return getattr(page.compression, "name", f"type {page.compression}")


def is_exact(page: Any) -> bool:
    return compression(page) in ("NONE", *LOSSLESS)


def needs_imagecodecs(page: Any) -> bool:
    is_packed = page.bitspersample not in (1, 8, 16, 32, 64)
    return compression(page) not in _BUILT_IN or page.predictor >= _FLOAT_PREDICTOR or is_packed


def obstacle(page: Any) -> str:
    """Why samples could not be put back into such a page; nothing if they can."""
    dtype, bits = page.dtype, page.bitspersample
    if dtype is None or not checks.is_numeric(dtype) or not isinstance(bits, int):
        return "this type of sample"
    if bits != 8 * dtype.itemsize and (dtype.kind not in "bu" or page.predictor > 1):
        return f"{bits}-bit samples"
    if not isinstance(page.compression, COMPRESSION) and page.compression != COMPRESSION.NONE:
        return "an unknown compression"
    if page.is_ndpi or page.compression == COMPRESSION.OJPEG:
        return "one JPEG stream for all its strips"
    if page.is_subsampled and is_exact(page):
        return "subsampled colours"
    if not page.size or not min(segment_shape(page)):
        return "no samples"
    padded = math.prod(segment_grid(page)) * math.prod(segment_shape(page)) * dtype.itemsize
    return "tiles far larger than it" if padded > SPARE_FACTOR * page.nbytes + SPARE_BYTES else ""


def segment_shape(page: Any) -> Shape:
    """A whole strip or tile, along the five axes of `page.shaped`."""
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[4]
    return 1, 1, min(page.rowsperstrip, page.imagelength), page.imagewidth, page.shaped[4]


def segment_grid(page: Any) -> Shape:
    sides = zip(page.shaped, segment_shape(page), strict=True)
    return tuple(-(-length // side) for length, side in sides)


def is_decoded_to_rgb(page: Any) -> bool:
    """JPEG's decoder turns YCbCr into RGB. Any other YCbCr page is read as it is stored."""
    is_colour = page.planarconfig == PLANARCONFIG.CONTIG and page.samplesperpixel == 3
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG and is_colour


def colour(page: Any) -> str:
    if page.photometric == PHOTOMETRIC.RGB or is_decoded_to_rgb(page):
        return {3: "RGB", 4: "RGBA"}.get(page.samplesperpixel, "")
    return "YA" if page.samplesperpixel == 2 and any(page.extrasamples) else ""


def is_planar(page: Any) -> bool:
    return page.shaped[0] > 1


def holds_indices(page: Any) -> bool:
    """Whether a near miss would be another colour altogether.

    A ramp only shades intensities, and so do ImageJ's look-up tables where they are smooth.
    """
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return False
    steps = np.diff(page.colormap.astype(int))
    is_smooth = np.abs(steps).max() * _LEAST_SHADES <= page.colormap.max()
    return not (is_smooth and (page.parent.is_imagej or (steps >= 0).all()))


def no_data(page: Any) -> tuple[float, ...]:
    """GDAL's mark for missing samples. tifffile gives 0 for one that it finds too large."""
    text, dtype = str(page.tags.valueof(_NO_DATA, "")).replace(",", "."), page.dtype
    try:
        value = int(text) if text.strip().lstrip("-").isdecimal() else float(text)
    except ValueError:
        return ()
    if dtype.kind == "b" or not math.isfinite(value):
        return ()
    if dtype.kind != "f":
        is_held = value == int(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
        return (int(value),) if is_held else ()
    # The largest float is often written with a few digits only, as in -3.40282e+38.
    largest = math.copysign(float(np.finfo(dtype).max), value)
    marks = [largest] if math.isclose(value, largest, rel_tol=1e-5) else []
    marks += [dtype.type(value).item()] if abs(value) <= abs(largest) else []
    return tuple(dict.fromkeys(marks))
