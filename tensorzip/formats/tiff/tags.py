"""The TIFF tags that are kept, and the spacing that they state."""

import base64
import re
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from tensorzip.core.dataset import Source
from tensorzip.core.geometry import Geometry
from tensorzip.errors import listing
from tensorzip.formats.common import checks
from tensorzip.formats.common.geometry import MILLIMETRES, region_grid, unit_named

AXIS_NAMES = {
    "X": "width", "Y": "height", "Z": "z", "T": "t", "C": "channel", "S": "sample", "R": "series",
}  # fmt: skip
LOSSLESS = ("LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")
PIXEL_SCALE, TIEPOINTS, TRANSFORMATION, IMAGEJ_COUNTS, IMAGEJ_DATA = (
    33550,
    33922,
    34264,
    50838,
    50839,
)
# Tags that hold no file offsets, and so stay true in another file.
COPIED = (
    269, 271, 272, 274, 285, 286, 287, 305, 306, 315, 316, 700, 33432, 34675, 34735, 34736, 34737,
    42112, 42113, PIXEL_SCALE, TIEPOINTS, TRANSFORMATION, IMAGEJ_COUNTS, IMAGEJ_DATA,
)  # fmt: skip
SOFTWARE = 305
# Tags that the writer sets itself, or that only say how the samples were laid out.
_LAYOUT = {
    254, 255, 256, 257, 258, 259, 262, 266, 270, 273, 277, 278, 279, 280, 281, 282, 283, 284, 296,
    297, 317, 320, 322, 323, 324, 325, 330, 338, 339, 340, 341, 347, 530, 531, 532, 32997, 32998,
}  # fmt: skip
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


def tag_bytes(file: Any, tag: Any) -> bytes:
    file.filehandle.seek(tag.valueoffset)
    return file.filehandle.read(tag.valuebytecount)


def has_palette(page: Any) -> bool:
    """Whether samples are indices, for which a near miss is another colour altogether."""
    colours = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    return colours is not None and bool((np.diff(colours.astype(int)) < 0).any())


def describe(file: Any, page: Any, notes: list[str]) -> dict[str, Any]:
    """The metadata that stands for a page's tags."""
    compression = getattr(page.compression, "name", "unknown")
    if page.compression != COMPRESSION.NONE and compression not in LOSSLESS:
        notes.append(f"{compression} compression comes back as deflate, which is exact")
        compression = "ADOBE_DEFLATE"
    resolution = [list(page.tags.valueof(code, (1, 1))) for code in (282, 283)]
    unit = int(page.resolutionunit)
    stated = resolution != [[1, 1], [1, 1]] or (unit != RESUNIT.NONE and 282 in page.tags)
    tags = [
        [tag.code, int(tag.dtype), base64.b64encode(tag_bytes(file, tag)).decode()]
        for tag in page.tags
        if tag.code in COPIED and not (tag.code == SOFTWARE and tag.value == "tifffile.py")
    ]
    if lost := [tag.name for tag in page.tags if tag.code not in {*COPIED, *_LAYOUT}]:
        notes.append(f"these TIFF tags are not kept: {listing(lost)}")
    colours = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    if colours is not None:
        tags.append([320, 3, base64.b64encode(colours.astype("<u2").tobytes()).decode()])
    special = page.photometric in (
        PHOTOMETRIC.MINISWHITE,
        PHOTOMETRIC.SEPARATED,
        PHOTOMETRIC.CIELAB,
    )
    return checks.without_defaults(
        big_endian=file.byteorder == ">",
        bigtiff=file.is_bigtiff,
        compression=compression != "NONE" and compression,
        predictor=compression != "NONE" and page.predictor > 1,
        photometric=special and page.photometric.name,
        premultiplied=1 in page.extrasamples,
        palette=has_palette(page) and not file.is_imagej,
        resolution=stated and all(map(all, resolution)) and [*resolution, unit],
        spacing=_stated_spacing(file, page),
        tags=tags,
    )


def _stated_spacing(file: Any, page: Any) -> list[Any] | None:
    """The sizes along x, y and z and their unit, from ImageJ's or OME's description."""
    if file.is_ome:
        pixels = re.search(r"<(?:\w+:)?Pixels\s[^>]*>", file.ome_metadata or "")
        fields = dict(
            re.findall(r"""PhysicalSize(\w+)=["']([^"']*)""", pixels[0] if pixels else "")
        )
        units = [
            unit_named(fields.get(f"{axis}Unit", "um").replace("&#181;", "u")) for axis in "XYZ"
        ]
        if not fields or not all(units):
            return None
        scales = [MILLIMETRES[unit] / MILLIMETRES[units[0]] for unit in units]
        sizes = [
            float(fields[a]) * s if a in fields else 1.0 for a, s in zip("XYZ", scales, strict=True)
        ]
        return [*sizes, units[0]]
    fields = file.imagej_metadata or {}
    if "unit" not in fields and "spacing" not in fields:
        return None
    width, height = (1 / value if value else 1.0 for value in page.get_resolution())
    return [width, height, abs(float(fields.get("spacing", 1))), unit_named(fields.get("unit"))]


def geometry(source: Source) -> Geometry | None:
    metadata, variable = source.description.metadata, source.description.variables[0]
    if "spacing" in metadata:
        *spacing, unit = metadata["spacing"]
    elif "resolution" in metadata:
        across, down, code = metadata["resolution"]
        spacing = [across[1] / across[0], down[1] / down[0], across[1] / across[0]]
        unit = _RESOLUTION_UNITS.get(code, "")
    else:
        return None
    steps = dict(zip(variable.axes[::-1], region_grid(variable)[1].tolist(), strict=False))
    depth = next((steps[name] for name in ("z", "pages", "frames") if name in steps), 1)
    scales = (*plane_grid(source)[1].tolist(), depth)
    sizes = tuple(float(size) * scale for size, scale in zip(spacing, scales, strict=True))
    return Geometry(sizes, unit_named(unit))


def plane_grid(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """The first centre and the steps that `region_grid` gives, for the width and the height."""
    first = 1 if source.description.metadata.get("samples") == "contig" else 0
    centre, step = region_grid(source.description.variables[0])
    return centre[first : first + 2], step[first : first + 2]
