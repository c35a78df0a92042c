"""Where the samples of a TIFF file's stacks lie, for its skeleton."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core.regions import Shape, box_shape, grid_boxes
from tensorzip.errors import InputError
from tensorzip.formats.common import skeleton
from tensorzip.formats.common.skeleton import Placement
from tensorzip.formats.tiff import pages, segments
from tensorzip.formats.tiff.stacks import Stack

PACKED = "packed"
"""The attachment that lists the pages of each variable whose samples are not stored plainly."""


def kept(path: Path, stacks: Sequence[Stack]) -> dict[str, Any]:
    """The attachments that hold all of a file but the samples of these stacks."""
    plain = [_placement(stack) for stack in stacks]
    # Pages may share a strip or tile, which only a stack that is packed again can express.
    whole = [each if s.start is not None else None for each, s in zip(plain, stacks, strict=True)]
    for placements in (plain, whole):
        packed = [None if each else stack for each, stack in zip(placements, stacks, strict=True)]
        # The first stack that is packed lists the holes of all, since stacks may share a tile.
        holes = iter([_all_holes([stack for stack in packed if stack])])
        filled = [each or next(holes, Placement([], [])) for each in placements]
        if attachments := skeleton.keep(partial(open, path, "rb"), filled):
            lists = [stack and _directories(stack) for stack in packed]
            return attachments | ({PACKED: json.dumps(lists).encode()} if any(lists) else {})
    raise InputError("its pages overlap each other; open it and export it again")


def _directories(stack: Stack) -> list[int]:
    return np.diff([page.offset for page in stack.pages], prepend=0).tolist()


def _all_holes(stacks: Sequence[Stack]) -> Placement:
    found = {hole for stack in stacks for page in stack.pages for hole in _holes(page) if all(hole)}
    return Placement(*np.array(sorted(found), np.int64).reshape(-1, 2).T)


def _holes(page: Any) -> Iterator[tuple[int, int]]:
    """The bytes that packing makes anew. A strip or tile stays if its padding is not zeros."""
    found = zip(page.dataoffsets, page.databytecounts, strict=True)
    if not segments.is_bare(page.keyframe):
        yield from found
        return
    for (offset, count), mask in zip(found, segments.padding_masks(page.keyframe), strict=False):
        if not segments.padding(page, offset, mask).any():
            yield offset, min(count, mask.size)


def _placement(stack: Stack) -> Placement | None:
    """The runs that hold a stack, or None if it is compressed, bit-packed or has gaps."""
    page, variable = stack.page, stack.variable
    planar = bool(variable.colour) and pages.is_planar(page)
    order = page.parent.byteorder == ">", planar, _tile(page, bool(variable.colour), planar)
    if stack.start is not None:
        return Placement(stack.start, variable.nbytes, *order)
    templates: dict[int, tuple[np.ndarray, ...]] = {}
    offsets, lengths = [], []
    for each in stack.pages:
        model = each.keyframe
        if not _is_plain(model) or _tile(model, bool(variable.colour), planar) != order[2]:
            return None
        if model.hash not in templates:
            templates[model.hash] = _runs(model)
        numbers, starts, sizes = templates[model.hash]
        places, counts = np.array([each.dataoffsets, each.databytecounts], np.int64)[:, numbers]
        if not places.all() or (counts < starts + sizes).any():
            return None
        offsets.append(places + starts)
        lengths.append(sizes)
    return Placement(np.concatenate(offsets), np.concatenate(lengths), *order)


def _is_plain(page: Any) -> bool:
    is_whole_bytes = page.bitspersample == 8 * page.dtype.itemsize
    return segments.is_bare(page) and page.fillorder == 1 and is_whole_bytes


def _tile(page: Any, has_colour: bool, planar: bool) -> Shape:
    """A tile along the last axes of the variable. A planar volume counts as one tile a plane."""
    sides = pages.segment_shape(page) if page.is_tiled else page.shaped
    if not page.is_tiled and not (planar and page.imagedepth > 1):
        return ()
    has_axis = (False, page.imagedepth > 1, True, True, sides[4] > 1 and not has_colour)
    return tuple(side for side, present in zip(sides, has_axis, strict=True) if present)


def _runs(page: Any) -> tuple[np.ndarray, ...]:
    """For each run of samples in a page: its strip or tile, its start in that, and its length."""
    full, runs = pages.segment_shape(page), []
    pixel_bytes = full[4] * page.dtype.itemsize
    for number, box in enumerate(grid_boxes(page.shaped, full)):
        _, depth, height, width, _ = box_shape(box)
        if width == full[3] and (height == full[2] or depth == 1):
            runs.append((number, 0, math.prod((depth, height, width, pixel_bytes))))
        else:
            rows = (z * full[2] + y for z in range(depth) for y in range(height))
            runs += [(number, row * full[3] * pixel_bytes, width * pixel_bytes) for row in rows]
    return tuple(np.array(runs, np.int64).T)
