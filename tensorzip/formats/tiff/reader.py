"""Reads TIFF files: single pictures, multi-page, page-appended, ImageJ, OME and BigTIFF."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import BoxReader, Description, find_variable
from tensorzip.core.regions import grid_boxes
from tensorzip.errors import InputError, listing
from tensorzip.formats import opaque
from tensorzip.formats.common import checks
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import FileSource, SlabStream, colour_axis, from_frames
from tensorzip.formats.tiff import layout, pages
from tensorzip.formats.tiff.stacks import Stack, each_series, joined, opened
from tensorzip.storage.file_array import FileArray


def read(path: Path, options: ReadOptions) -> FileSource:
    with ExitStack() as cleanup, checks.reading("the TIFF file"):
        file = cleanup.enter_context(opened(path))
        notes: list[str] = []
        series = [stack for stack in each_series(file) if _is_usable(stack, notes)]
        if all(stack.is_preview for stack in series):
            return replace(opaque.read(path, options), notes=notes[:1])
        stacks = taken = joined(series)
        data = {stack.name for stack in stacks if not stack.variable.exact}
        # Naming all the data of several stacks, as `stats` does, is the same as naming none.
        names_all = len(stacks) > 1 and set(options.variables) == data
        if options.variables and len(series) > 1 and not names_all:
            stacks, taken = series, _picked(series, options, notes)
        for stack in stacks:
            _check_whole(path, stack)
        variables = [s.variable if len(stacks) > 1 else replace(s.variable, name="") for s in taken]
        firsts = {v.name: stack.page.offset for v, stack in zip(variables, taken, strict=True)}
        metadata = {} if firsts == {"": file.pages.first.offset} else {"directories": firsts}
        if lossy := {pages.compression(s.page) for s in taken if not pages.is_exact(s.page)}:
            notes.append(f"{listing(lossy)} compression comes back as deflate, which is exact")
        source = FileSource(
            Description("tiff", tuple(variables), metadata),
            [_samples(path, stack) for stack in taken],
            layout.kept(path, stacks),
            list(dict.fromkeys(notes)),
            cleanup.pop_all(),
        )
        source.was_lossy = bool(lossy)
        return source


def _is_usable(stack: Stack, notes: list[str]) -> bool:
    """Whether a series becomes a variable. If not, its bytes stay in the skeleton."""
    page = stack.page
    if obstacle := pages.obstacle(page):
        notes.append(f"a page with {obstacle} is kept as it is")
        return False
    if stack.is_preview:
        is_readable = not pages.needs_imagecodecs(page) or find_spec("imagecodecs") is not None
        return pages.is_exact(page) and is_readable
    if pages.needs_imagecodecs(page):
        kind = f"{page.bitspersample}-bit TIFF with {pages.compression(page)} compression"
        extras.require("imagecodecs", "tiff", kind.removesuffix(" with NONE compression"))
    return True


def _picked(series: list[Stack], options: ReadOptions, notes: list[str]) -> list[Stack]:
    names = [stack.name for stack in series]
    wanted = {find_variable(names, name) for name in options.variables}
    if left := [name for index, name in enumerate(names) if index not in wanted]:
        notes.append(f"series left out because of --variable: {listing(left)}")
    return [series[index] for index in sorted(wanted)]


def _check_whole(path: Path, stack: Stack) -> None:
    if stack.start is not None:
        checks.check_length(path, stack.start, (stack.variable.nbytes,), np.dtype("u1"))
        return
    for page in stack.pages:
        ends = list(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
        segments = math.prod(pages.segment_grid(page.keyframe))
        if len(ends) < segments or max(ends) > page.parent.filehandle.size:
            raise EOFError("pages are missing")
        if obstacle := pages.obstacle(page.keyframe):
            raise InputError(f"a page has {obstacle}, unlike the first; export the file again")


def _samples(path: Path, stack: Stack) -> BoxReader | SlabStream:
    variable = stack.variable
    planar = bool(variable.colour) and pages.is_planar(stack.page)
    if stack.start is not None and not planar:
        dtype = checks.with_byte_order(variable.dtype, stack.page.parent.byteorder == ">")
        return FileArray(path, variable.shape + colour_axis(variable), dtype, stack.start)

    def frames() -> Iterator[np.ndarray]:
        for samples in _each_page(path, stack):
            yield np.moveaxis(samples, 0, -1) if planar else samples

    return from_frames(frames)


def _each_page(path: Path, stack: Stack) -> Iterator[np.ndarray]:
    model: Any = stack.page
    if stack.start is not None:
        dtype = checks.with_byte_order(model.dtype, model.parent.byteorder == ">")
        count = stack.variable.nbytes // model.nbytes
        array = FileArray(path, (count, model.size), dtype, stack.start)
        for box in grid_boxes(array.shape, (1, model.size)):
            yield array[box].reshape(model.shape)
        return
    for number, page in enumerate(stack.pages, 1):
        # tifffile fills absent tiles with this.
        page.keyframe.nodata = next(iter(stack.variable.fill_values), page.keyframe.nodata)
        with checks.reading(f"page {number}"):
            samples = page.asarray()
        yield samples
