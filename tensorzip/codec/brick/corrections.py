"""Pointwise bounds: sparse corrections for the samples that an approximation leaves too far off."""

import math

import numpy as np

from tensorzip.codec.kernels.arrays import LARGEST_LEVEL
from tensorzip.codec.kernels.passes import centred, clamped, difference
from tensorzip.codec.rounding import magnitude_of

DRIFT: dict[type, float] = {np.float32: 2.0**-17, np.float64: 2.0**-44}
"""How far another BLAS may move an approximation, as a share of its largest magnitude.

Between OpenBLAS's kernels for x86, the most that was measured is a sixth of this."""


def safe_tolerance(
    bound: float, extrema: np.ndarray, fills: np.ndarray, drift: float, work: type
) -> float:
    """How far an approximation may be off and still round to within `bound` on any machine."""
    magnitude = magnitude_of(extrema)
    margin = drift + 4 * float(np.finfo(work).eps) * magnitude
    if extrema.dtype.kind != "f":
        return math.floor(bound) + 0.5 - margin
    # A sample that lands on a fill value moves on to the next value.
    nudges = int(np.count_nonzero((extrema[0] < fills) & (fills < extrema[1])))
    spacing = (
        np.finfo(extrema.dtype).eps * np.float64(magnitude)
        + np.finfo(extrema.dtype).smallest_subnormal
    )
    return bound - (0.5 + nudges) * float(spacing) - margin


def nudged_too_far(
    original: np.ndarray, values: np.ndarray, extrema: np.ndarray, fills: np.ndarray, bound: float
) -> np.ndarray:
    """The flat indices of the integers that may land on a fill value, and move on past `bound`.

    Storing these few exactly costs far less than a tolerance that is one lower for all.
    """
    inside = fills[(extrema[0] < fills) & (fills < extrema[1])].tolist()
    found = np.empty(0, np.intp)
    for fill in inside if extrema.dtype.kind != "f" else ():
        # The margin for other machines is part of the bound, so no sample further off lands there.
        low = fill - math.floor(bound)
        risky = np.flatnonzero((low <= original) & (original < low + len(inside)))
        found = np.union1d(found, risky[values.flat[risky] > fill - 1])
    return found[~np.isin(original.flat[found], fills)]


def find_corrections(
    original: np.ndarray,
    approximation: np.ndarray,
    extrema: np.ndarray,
    holes: np.ndarray | None,
    tolerance: float,
) -> np.ndarray | None:
    """The residual in steps of twice `tolerance`, or None if it is too large to code."""
    residual, most = np.empty(original.shape, approximation.dtype), LARGEST_LEVEL >> 8
    clamped(approximation, 1, 0, float(extrema[0]), float(extrema[1]), residual)
    difference(original, residual, residual)
    if holes is not None:
        np.copyto(residual, 0, where=holes)
    levels = clamped(residual, 0.5 / tolerance, 0, -most, most, np.empty(original.shape, np.intc))
    return levels if max(levels.max(), -levels.min()) < most else None


def correct(
    approximation: np.ndarray, levels: np.ndarray, extrema: np.ndarray, tolerance: float
) -> None:
    clamped(approximation, 1, 0, float(extrema[0]), float(extrema[1]), approximation)
    work = approximation.dtype.type
    excess = centred(levels, 0, -2 * tolerance, work, np.empty(levels.shape, work))
    difference(approximation, excess, approximation)
