"""Downsampling: the means of the valid decoded samples, gathered brick by brick."""

import functools

import numpy as np

from tensorzip.codec.holes import blank, find_holes, storable_fills
from tensorzip.codec.rounding import to_samples
from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.regions import Box, Region, bounding_box, shifted

SHORT_STEP = 16
"""NumPy reduces cells up to this length far more slowly than it adds whole slices."""


class Means:
    """One mean for each cell of a region. A cell without valid samples keeps one of its holes."""

    def __init__(self, variable: Variable, region: Region) -> None:
        self._variable, self._box = variable, bounding_box(region)
        self._steps = [part.step for part in region]
        self._fills = storable_fills(variable.fill_values, variable.dtype)
        shapes = variable.cropped(region).plane_shapes
        self._sums, self._counts = ([np.zeros(shape) for shape in shapes] for _ in range(2))
        self._holes = [np.full(shape, blank(variable), variable.dtype) for shape in shapes]
        self._extrema: list[list[np.ndarray]] = [[] for _ in shapes]

    def add(self, box: Box, planes: Planes) -> None:
        """`planes` are the samples of `box`, which lies inside the region."""
        for index, part in enumerate(self._variable.plane_boxes(shifted(box, self._box))):
            self._add_plane(index, part, planes[index])

    def write(self, outs: Planes) -> None:
        for out, sums, counts, holes, extrema in zip(
            outs, self._sums, self._counts, self._holes, self._extrema, strict=True
        ):
            means = sums / np.maximum(counts, 1)
            if out.dtype.kind == "b":
                out[...] = means >= 0.5
            elif extrema:
                to_samples(means, np.array([np.min(extrema), np.max(extrema)]), self._fills, out)
            np.copyto(out, holes, where=counts == 0)

    def _add_plane(self, index: int, box: Box, plane: np.ndarray) -> None:
        sides = list(zip(box, self._steps, strict=True))
        cells = tuple(slice(side.start // step, -(-side.stop // step)) for side, step in sides)
        starts = [
            np.maximum(np.arange(-(side.start % step), side.stop - side.start, step), 0)
            for side, step in sides
        ]
        holes, extrema = find_holes(plane, self._fills, self._variable)
        if holes is None:
            lengths = (np.diff(s, append=n) for s, n in zip(starts, plane.shape, strict=True))
            counts = functools.reduce(np.multiply.outer, lengths)
        else:
            counts = _cell_sums(~holes, starts, self._steps)
            np.copyto(self._holes[index][cells], plane[np.ix_(*starts)], where=counts == 0)
            plane = np.where(holes, 0, plane)
        self._sums[index][cells] += _cell_sums(plane, starts, self._steps)
        self._counts[index][cells] += counts
        if counts.any():
            self._extrema[index].append(extrema)


def _cell_sums(values: np.ndarray, starts: list[np.ndarray], steps: list[int]) -> np.ndarray:
    for axis, (first, step) in enumerate(zip(starts, steps, strict=True)):
        if len(first) == values.shape[axis]:
            continue
        if step > SHORT_STEP or len(first) == 1:
            values = np.add.reduceat(values, first, axis, np.float64)
            continue
        slices = values.swapaxes(0, axis)
        sums = np.zeros_like(slices, np.float64, shape=(len(first), *slices.shape[1:]))
        for start in range(step):
            # The first cell may be cut short.
            cell, part = int(start >= first[1]), slices[start::step]
            sums[cell : cell + len(part)] += part
        values = sums.swapaxes(0, axis)
    return values
