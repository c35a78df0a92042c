"""The TIFF tags that carry over to a region, and the spacing that they state."""

import base64
import json
import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, RESUNIT

from tensorzip.core.dataset import Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.formats.common import checks, skeleton
from tensorzip.formats.common.geometry import MILLIMETRES, region_grid, unit_named
from tensorzip.formats.common.sinks import attachment_bytes, main_index
from tensorzip.formats.tiff import pages

# tifffile logs damage and carries on. The checks here raise instead, so its lines only add noise.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

ALONE: dict[str, Any] = {"_multifile": False, "is_mmstack": False, "is_ndtiff": False}
"""With these settings tifffile opens no other file that the metadata names."""
AXIS_NAMES = {
    "X": "width", "Y": "height", "Z": "z", "T": "t", "C": "channel", "S": "sample", "R": "series",
}  # fmt: skip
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
_SPECIAL = (
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.YCBCR,
    PHOTOMETRIC.CIELAB,
)
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


def tag_bytes(file: Any, tag: Any) -> bytes:
    file.filehandle.seek(tag.valueoffset)
    return file.filehandle.read(tag.valuebytecount)


def page_at(file: Any, offset: int) -> Any:
    file.filehandle.seek(offset)
    return tifffile.TiffPage(file, 0)


def stored(source: Source, index: int = 0) -> dict[str, Any]:
    """What the tags of a variable's first page say, with any `description` as bytes."""
    metadata, variable = source.description.metadata, source.description.variables[index]
    if bones := skeleton.load(source):
        with tifffile.TiffFile(bones.hollow(), **ALONE) as file:
            offset = metadata.get("directories", {}).get(variable.name, file.pages.first.offset)
            return _describe(file, page_at(file, offset), variable)
    # Version 1 stores no skeleton, and calls the compression of a page without that tag unknown.
    metadata = {key: value for key, value in metadata.items() if value != "unknown"}
    tags = json.loads(attachment_bytes(source, "tags") or b"[]")
    text = attachment_bytes(source, "description")
    return metadata | checks.without_defaults(tags=tags, description=text)


def _describe(file: Any, page: Any, variable: Variable) -> dict[str, Any]:
    compression = pages.compression(page) if pages.is_exact(page) else "ADOBE_DEFLATE"
    resolution = [list(page.tags.valueof(code, (1, 1))) for code in (282, 283)]
    unit = int(page.resolutionunit)
    stated = resolution != [[1, 1], [1, 1]] or (unit != RESUNIT.NONE and 282 in page.tags)
    tags = [
        [tag.code, int(tag.dtype), base64.b64encode(tag_bytes(file, tag)).decode()]
        for tag in page.tags
        if tag.code in COPIED and not (tag.code == SOFTWARE and tag.value == "tifffile.py")
    ]
    colours = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    if colours is not None:
        tags.append([320, 3, base64.b64encode(colours.astype("<u2").tobytes()).decode()])
    samples = ""
    if "S" in page.axes and not variable.colour:
        samples = "separate" if pages.is_planar(page) else "contig"
    is_special = page.photometric in _SPECIAL and not variable.colour
    described = file.pages.first if file.is_ome or file.is_imagej else page
    text = tag_bytes(file, described.tags[270]).rstrip(b"\0") if described.description else b""
    return checks.without_defaults(
        big_endian=file.byteorder == ">",
        bigtiff=file.is_bigtiff,
        compression=compression != "NONE" and compression,
        predictor=compression != "NONE" and page.predictor > 1,
        photometric=is_special and page.photometric.name,
        samples=samples,
        planar=bool(variable.colour) and pages.is_planar(page),
        description=text,
        premultiplied=1 in page.extrasamples,
        resolution=stated and all(map(all, resolution)) and [*resolution, unit],
        spacing=not page.is_reduced and _stated_spacing(file, page),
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
    index = main_index(source)
    return geometry_of(stored(source, index), source.description.variables[index])


def geometry_of(metadata: Mapping[str, Any], variable: Variable) -> Geometry | None:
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
    scales = (*plane_grid(metadata, variable)[1].tolist(), depth)
    sizes = tuple(float(size) * scale for size, scale in zip(spacing, scales, strict=True))
    return Geometry(sizes, unit_named(unit))


def plane_grid(metadata: Mapping[str, Any], variable: Variable) -> tuple[np.ndarray, np.ndarray]:
    """The first centre and the steps that `region_grid` gives, for the width and the height."""
    first = 1 if metadata.get("samples") == "contig" else 0
    centre, step = region_grid(variable)
    return centre[first : first + 2], step[first : first + 2]
