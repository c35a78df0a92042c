"""Reads TIFF stacks: multi-page, page-appended, ImageJ, OME and BigTIFF."""

import json
import logging
import math
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from tensorzip.core import extras
from tensorzip.core.dataset import Description, Variable
from tensorzip.core.regions import Shape
from tensorzip.errors import InputError
from tensorzip.formats.common import checks
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import FileSource, colour_axis, from_frames
from tensorzip.formats.tiff import tags as tiff_tags
from tensorzip.storage.file_array import FileArray

# tifffile logs damage and carries on. The checks here raise instead, so its lines only add noise.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_BUILT_IN_COMPRESSIONS = (1, 8, 32773, 32946, 34925)


def read(path: Path, options: ReadOptions) -> FileSource:
    with ExitStack() as cleanup, checks.reading("the TIFF file"):
        # A file stands for itself alone, even if its OME-XML lists others.
        file = cleanup.enter_context(tifffile.TiffFile(path, _multifile=False))
        _check_directories(file)
        stacks, notes = _stacks(file, options)
        page = stacks[0].keyframe
        _check_page(page)
        variable, planar = _describe(file, stacks, path.suffix)
        dtype = checks.with_byte_order(variable.dtype, file.byteorder == ">")
        metadata = tiff_tags.describe(file, page, notes)
        metadata.update(
            checks.without_defaults(planar=planar, samples=_sample_axis(variable, page))
        )
        if "samples" in metadata and page.photometric == tifffile.PHOTOMETRIC.RGB:
            metadata["photometric"] = "RGB"
        tags = metadata.pop("tags", None)
        kept = {"tags": json.dumps(tags).encode()} if tags else {}
        start = stacks[0].dataoffset if len(stacks) == 1 else None
        in_order = start is not None or _is_in_order(stacks)
        kept.update(_description(file, stacks, in_order, notes))
        description = Description("tiff", (variable,), metadata)
        if start is not None and not planar:
            shape = variable.shape + colour_axis(variable)
            checks.check_length(path, start, shape, dtype)
            return FileSource(description, [FileArray(path, shape, dtype, start)], kept, notes)
        pages = [_complete(page) for stack in stacks for page in stack.pages]
        if len(pages) * page.size != variable.samples:
            raise EOFError("pages are missing")

        def frames() -> Iterator[np.ndarray]:
            for number, page in enumerate(pages, 1):
                with checks.reading(f"page {number}"):
                    samples = page.asarray()
                yield np.moveaxis(samples, 0, -1) if planar else samples

        return FileSource(description, [from_frames(frames)], kept, notes, cleanup.pop_all())


def _check_directories(file: Any) -> None:
    """The last page that tifffile found must be the one that ends the chain."""
    if not len(file.pages):
        raise EOFError("pages are missing")
    position = file.pages.next_page_offset
    if position is None:
        raise EOFError("pages are missing")
    file.filehandle.seek(position)
    link = file.filehandle.read(file.tiff.offsetsize)
    if len(link) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, link)[0]:
        raise EOFError("pages are missing")


def _check_page(page: Any) -> None:
    if page.dtype is None:
        raise InputError("this TIFF sample type is not supported; save integers or floats")
    if page.compression not in _BUILT_IN_COMPRESSIONS or page.predictor == 3:
        name = getattr(page.compression, "name", page.compression)
        extras.require("imagecodecs", "tiff", f"TIFF with {name} compression")


def _complete(page: Any) -> Any:
    if page is None:
        raise InputError("pages are missing or in other files; pass a quoted glob of the slices")
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends, default=0) > page.parent.filehandle.size:
        raise EOFError("pages are missing")
    return page


def _stacks(file: Any, options: ReadOptions) -> tuple[list[Any], list[str]]:
    """The series that together make the variable. A file written page by page has one a page."""
    stacks = [series for series in file.series if not series.keyframe.is_reduced] or file.series
    notes = []
    if len(stacks) < len(file.series) or any(series.is_pyramidal for series in stacks):
        notes.append("thumbnails and pyramid levels are not kept")
    announced = (file.imagej_metadata or {}).get("images", 0)
    if sum(series.size // series.keyframe.size for series in stacks) < announced:
        raise EOFError("pages are missing")
    if options.variables and len(stacks) > 1:
        wanted = options.one_variable("a TIFF file") or ""
        if wanted not in map(str, range(len(stacks))):
            raise InputError(f"--variable picks a series by number, from 0 to {len(stacks) - 1}")
        return [stacks[int(wanted)]], [*notes, "the other series are left out"]
    for number, series in enumerate(stacks):
        if _summary(series.keyframe) != _summary(stacks[0].keyframe):
            raise InputError(
                f"series {number} has pages of {_summary(series.keyframe)} but series 0 of "
                f"{_summary(stacks[0].keyframe)}; pick one with --variable NUMBER"
            )
    if len(stacks) > 1 and stacks[0].kind == "generic":
        # tifffile groups pages by their compression too, which can take them out of order.
        pages = sorted((page for series in stacks for page in series.pages), key=lambda p: p.index)
        stacks = [tifffile.TiffPageSeries([p], p.shape, p.dtype, p.axes) for p in pages]
    return stacks, notes


def _summary(page: Any) -> str:
    return f"{'×'.join(map(str, page.shape))} {page.dtype}"


def _is_in_order(stacks: list[Any]) -> bool:
    indices = [page and page.index for series in stacks for page in series.pages]
    return indices == list(range(len(indices)))


def _outer(stacks: list[Any]) -> tuple[Shape, str]:
    """The sizes and letters of the axes that count pages."""
    first, page = stacks[0], stacks[0].keyframe
    count = first.size // page.size
    ends = range(len(first.shape) - page.ndim, -1, -1)
    end = next((end for end in ends if math.prod(first.shape[:end]) == count), None)
    shape, axes = ((count,), "I") if end is None else (first.shape[:end], first.axes[:end])
    if len(stacks) == 1:
        return shape, axes
    if count > 1 and all(series.shape == first.shape for series in stacks):
        return (len(stacks), *shape), "R" + axes
    return (sum(series.size for series in stacks) // page.size,), "I"


def _colour(page: Any) -> str:
    if page.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR):
        return {3: "RGB", 4: "RGBA"}.get(page.samplesperpixel, "")
    return "YA" if page.samplesperpixel == 2 and any(page.extrasamples) else ""


def _describe(file: Any, stacks: list[Any], suffix: str) -> tuple[Variable, bool]:
    """The variable, and whether its colours are stored plane by plane."""
    page = stacks[0].keyframe
    outer, letters = _outer(stacks)
    separate = page.axes[0] == "S"
    # tifffile saves three or four grey slices as one page of colour planes.
    colour = "" if separate and not outer else _colour(page)
    inner = [(n, a) for n, a in zip(page.shape, page.axes, strict=True) if a != "S" or not colour]
    shape = (*outer, *(length for length, _ in inner))
    if len(shape) == 2 and not (colour and file.is_shaped and shape[-1] > 1):
        raise InputError(checks.SLICE_HINT.format(suffix))
    letters += "".join(letter for _, letter in inner)
    axes = tuple(tiff_tags.AXIS_NAMES.get(letter, "pages") for letter in letters)
    dtype = checks.checked_dtype(shape, page.dtype)
    variable = Variable(
        tuple(map(int, shape)),
        dtype,
        axes if len(set(axes)) == len(axes) else (),
        fastest_first=True,
        colour=colour,
        fill_values=_no_data(page, dtype),
        exact=tiff_tags.has_palette(page) and not file.is_imagej,
    )
    return variable, separate and bool(colour)


def _no_data(page: Any, dtype: np.dtype) -> tuple[float, ...]:
    if "GDAL_NODATA" not in page.tags or not math.isfinite(page.nodata):
        return ()
    return (np.array(page.nodata, dtype).item(),)


def _sample_axis(variable: Variable, page: Any) -> str:
    """Where an axis of samples that are not colours lies in each page."""
    if variable.colour or "S" not in page.axes:
        return ""
    return "separate" if page.axes[0] == "S" else "contig"


def _description(
    file: Any, stacks: list[Any], in_order: bool, notes: list[str]
) -> dict[str, bytes]:
    """The first page's description, which holds ImageJ's and OME's metadata, if it stays true."""
    page = stacks[0].keyframe
    tag = page.tags.get("ImageDescription")
    if tag is None or not page.description:
        return {}
    if page.is_shaped and page.description.startswith("{"):
        extra = set(json.loads(page.description)) - {"shape"}
        if not extra:
            return {}
        in_order = in_order and len(file.series) == 1
    elif len(file.pages) > 1 and file.pages[1].aspage().description not in ("", page.description):
        notes.append("only the first page's description is kept")
    if in_order and (len(stacks) >= len(file.series) or not file.is_ome):
        return {"description": tiff_tags.tag_bytes(file, tag).rstrip(b"\0")}
    notes.append("of the file's description only axes and spacing are kept")
    return {}


def is_slice(path: Path) -> bool:
    try:
        with checks.reading("the TIFF file"), tifffile.TiffFile(path) as file:
            return _is_single(file)
    except InputError:
        return True  # Reading the folder will name it.


def _is_single(file: Any) -> bool:
    more = file.pages.is_multipage and not file.pages[1].aspage().is_reduced
    return not more and file.pages.first.imagedepth == 1


def read_slice(path: Path) -> tuple[np.ndarray, dict[str, Any], tuple[str, ...]]:
    """The samples of a file of one page, its metadata, and notes."""
    with tifffile.TiffFile(path, _multifile=False) as file:
        _check_directories(file)
        page = _complete(file.pages.first)
        _check_page(page)
        if not _is_single(file) or ("S" in page.axes and not _colour(page)):
            raise InputError(f"{path.name} is a stack, not a slice; encode it by itself")
        samples = page.asarray()
        notes: list[str] = []
        metadata = tiff_tags.describe(file, page, notes)
        if page.description and not page.is_shaped:
            notes.append("the slices' descriptions are not kept")
        return np.moveaxis(samples, 0, -1) if page.axes[0] == "S" else samples, metadata, (*notes,)
