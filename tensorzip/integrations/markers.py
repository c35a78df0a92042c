"""The values in a Zarr chunk that may mean "missing".

xarray's `_FillValue` is an attribute, which no codec sees. So each chunk is searched for the values
that writers use. A wrong guess keeps a few more samples exactly, and breaks no promise.
"""

from typing import Any

import numpy as np

from tensorzip.codec.holes import storable_fills
from tensorzip.encoder.statistics import KNOWN_SENTINELS

SUBSAMPLE = 4096
SPIKE = 8
"""A value stands out if it is this many times as frequent as any other."""
SELDOM = 1 / 1024
"""Up to this share of the samples costs next to nothing to keep."""
GAP = 1 / 20
"""Samples are far apart if this share of the range lies between them."""


def likely_markers(samples: np.ndarray) -> tuple[float, ...]:
    """The values to keep exactly, and to which no other sample may be rounded."""
    rest = samples.reshape(-1)
    if samples.dtype.kind == "f" and not (finite := np.isfinite(rest)).all():
        rest = rest[finite]
    if samples.dtype.kind == "b" or not rest.size:
        return ()
    # One that this chunk lacks counts too, or a valid sample could come back as missing.
    known = storable_fills(KNOWN_SENTINELS, samples.dtype)
    known = known[(rest.min() <= known) & (known <= rest.max())]
    markers = []
    for value in np.union1d(known, _spike(rest)):
        if not _is_histogram_step(value, rest):
            markers.append(value)
            rest = rest[rest != value]
    if rest.size:
        ends = rest.min(), rest.max()
        markers += [a for a, b in (ends, ends[::-1]) if a != b and _is_marker_at_end(a, b, rest)]
    return tuple(map(float, markers))


def _spike(samples: np.ndarray) -> np.ndarray:
    """The value inside the range that is far more frequent than any other, unless that is zero."""
    some = samples[np.random.default_rng(0).integers(samples.size, size=SUBSAMPLE)]
    values, counts = np.unique(some, return_counts=True)
    inner = (samples.min() < values) & (values < samples.max()) & (values != 0)
    return values[inner & (counts >= SPIKE * np.sort(counts)[:-1].max(initial=1))]


def _is_histogram_step(value: Any, samples: np.ndarray) -> bool:
    """Whether a value is frequent, but less so than the two beside it, as -999 in a CT's air."""
    count = np.count_nonzero(samples == value)
    if count <= SELDOM * samples.size:
        return False
    beside = np.abs(samples.astype(np.float64) - float(value)) == 1
    return bool(count < np.count_nonzero(beside))


def _is_marker_at_end(end: Any, other_end: Any, samples: np.ndarray) -> bool:
    """Whether the least or the greatest value is a marker, and not a peak or a clipped tail."""
    if _is_round(end):
        return True
    mask, far = samples == end, GAP * abs(float(other_end) - float(end))
    if np.count_nonzero(mask) == 1:
        others = samples[~mask]
        return abs(float(others.min() if end < other_end else others.max()) - float(end)) > far
    if _is_histogram_step(end, samples):
        return False
    # Clipped data run up to the end, whereas a marker is far from nearly all samples beside it.
    borders = np.flatnonzero(mask[1:] != mask[:-1])
    jumps = np.abs(samples[borders + mask[borders]].astype(np.float64) - float(end))
    return bool(np.mean(jumps > far) > 0.9)


def _is_round(value: Any) -> bool:
    """Whether a person might choose it, as -1, -888, 1e30 or the end of its type. Zero is data."""
    limits = (np.finfo if value.dtype.kind == "f" else np.iinfo)(value.dtype)
    digits = set(str(value).partition("e")[0]) - set("-.0")
    return bool(digits) and (len(digits) == 1 or value in (limits.min, limits.max))
