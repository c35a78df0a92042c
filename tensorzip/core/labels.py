"""Telling labels and masks from measurements by their content. In doubt, they are labels."""

import numpy as np

from tensorzip.core.neighbours import Neighbours

MOST_POINTS = 1 << 13
FEW_VALUES = 16
LEAST_EQUAL = 0.02
LASTING = 0.35
"""In labels, at least this share of the changes between two values have runs on both sides."""
BY_ONE = 0.8
"""In a smooth slope that was rounded, at least this share of the changes are to the next value."""
TOUCHING = 0.1
"""Objects stand apart if they meet each other less than this often as they meet the background."""


def has_labels(neighbours: Neighbours, extrema: tuple[float, float]) -> bool:
    """Whether a plane is made of regions of one value, whose values have no order in space."""
    if not neighbours.runs or extrema[0] == extrema[1]:
        return False
    if not _repeats(neighbours):
        return False
    stride = -(-neighbours.places.shape[1] // MOST_POINTS)
    runs = np.stack([each[:, ::stride] for each in neighbours.runs.values()])
    values, counts = np.unique(runs[~np.isnan(runs)], return_counts=True)
    if not len(values) or len(values) > counts.sum() / 2:
        return False
    distinct, are_whole = len(np.union1d(values, extrema)), bool((values == np.rint(values)).all())
    if distinct <= 2 or (are_whole and extrema[1] - extrema[0] <= 3):
        return True
    before, first, second, after = np.moveaxis(runs, 1, 0)
    background = values[counts.argmax()]
    edges = (first != second) & ~np.isnan(runs).any(axis=1)
    meetings = edges & (first != background) & (second != background)
    if are_whole and np.count_nonzero(meetings) <= TOUCHING * np.count_nonzero(edges):
        return distinct <= FEW_VALUES or _share_by_one(first[edges], second[edges], values) < BY_ONE
    lasting = meetings & (before == first) & (after == second)
    shares = np.sort(
        lasting.sum(axis=1) / np.maximum(meetings.sum(axis=1), 1) + ~meetings.any(axis=1)
    )
    # A still video lasts along one axis, and labels that were drawn slice by slice along two.
    if not meetings.any() or shares[-min(2, len(shares))] < LASTING:
        return False
    return (
        distinct <= FEW_VALUES or _share_by_one(first[meetings], second[meetings], values) < BY_ONE
    )


def _repeats(neighbours: Neighbours) -> bool:
    """A quick test that all labels pass: they have few values, or neighbours that are equal."""
    runs = neighbours.runs.values()
    equal = sum(int(np.count_nonzero(each[1] == each[2])) for each in runs)
    valid = sum(int(np.count_nonzero(each[1] == each[1])) for each in runs)
    some = next(iter(runs))[0, :: max(neighbours.places.shape[1] // 128, 1)]
    return equal >= LEAST_EQUAL * valid or len(set(some[some == some].tolist())) <= FEW_VALUES


def _share_by_one(first: np.ndarray, second: np.ndarray, values: np.ndarray) -> float:
    steps = np.abs(np.searchsorted(values, first) - np.searchsorted(values, second))
    return float(np.mean(steps == 1)) if len(steps) else 0.0
