"""Downsampling of labels, whose mean would be another label: each cell gets its middle sample."""

import numpy as np

from tensorzip.codec.holes import blank, find_holes, storable_fills
from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.labels import MOST_POINTS, has_labels
from tensorzip.core.neighbours import take_runs
from tensorzip.core.regions import Box, Region, whole


def may_hold_labels(variable: Variable) -> bool:
    """Of booleans the mean is the majority, and a single axis is a series or a coordinate."""
    is_plain = not (variable.colour or variable.video or variable.dtype.kind == "b")
    return is_plain and len(variable.shape) > 1


def is_marked_as_labels(variable: Variable) -> bool:
    """Among several arrays, the exact floats and packed integers may be coordinates instead."""
    is_whole = variable.dtype.kind in "iu" and not variable.is_scaled
    return variable.exact and (is_whole or not variable.name)


def looks_like_labels(variable: Variable, samples: np.ndarray) -> bool:
    """The encoder's own test, on some of a variable's samples."""
    holes, extrema = find_holes(
        samples, storable_fills(variable.fill_values, samples.dtype), variable
    )
    runs = take_runs(
        samples, holes, whole(samples.shape), samples.shape, MOST_POINTS / samples.size
    )
    with np.errstate(all="ignore"):
        return has_labels(runs, (float(extrema[0]), float(extrema[1])))


class Picks:
    """It is used as `Means` is, for a variable of one plane."""

    def __init__(self, variable: Variable, region: Region) -> None:
        firsts = [np.array(part) for part in region]
        self._middles = [
            (first + np.minimum(first + part.step, part.stop)) // 2
            for first, part in zip(firsts, region, strict=True)
        ]
        self._samples = np.full(tuple(map(len, region)), blank(variable), variable.dtype)

    def add(self, box: Box, planes: Planes) -> None:
        cells, places = [], []
        for middles, side in zip(self._middles, box, strict=True):
            cells.append(slice(*np.searchsorted(middles, (side.start, side.stop))))
            places.append(middles[cells[-1]] - side.start)
        self._samples[tuple(cells)] = planes[0][np.ix_(*places)]

    def write(self, outs: Planes) -> None:
        outs[0][...] = self._samples
