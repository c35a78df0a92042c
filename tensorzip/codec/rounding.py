"""From a float approximation to samples of the source's dtype, and how far those are off."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Distortion(NamedTuple):
    """The sum of squared errors, in a unit that keeps it finite, and the largest error."""

    squares: float = 0.0
    largest: float = 0.0
    count: int = 0  # type: ignore[assignment]


def total_distortion(parts: Iterable[Distortion]) -> Distortion:
    squares, largest, counts = zip(Distortion(), *parts, strict=True)
    return Distortion(math.fsum(squares), max(largest), sum(counts))


def work_dtype(extrema: np.ndarray) -> type:
    """The floats that hold these samples exactly, with room for their squared differences."""
    dtype, magnitude = extrema.dtype, magnitude_of(extrema)
    narrow = dtype.itemsize <= 2 or dtype == np.float32
    return np.float32 if narrow and 1e-10 < magnitude < 1e12 else np.float64


def largest_approximable(dtype: np.dtype) -> float:
    """Beyond this magnitude, float64 overflows in the codec or no longer holds every integer."""
    return 1e300 if dtype.kind == "f" else 2.0**52


def magnitude_of(extrema: np.ndarray) -> float:
    """The largest magnitude among the minima and maxima of one plane or of several."""
    return max(abs(float(each)) for each in extrema.flat)


def to_samples(
    values: np.ndarray, extrema: np.ndarray, fills: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """Clamp to `extrema`, round, and step off fill values. `values` is overwritten."""
    out = np.empty(values.shape, extrema.dtype) if out is None else out
    np.clip(values, float(extrema[0]), float(extrema[1]), out=values)
    inside = fills[(extrema[0] < fills) & (fills < extrema[1])]
    if extrema.dtype.kind == "f":
        np.copyto(out, values, casting="unsafe")
    else:
        np.copyto(out, np.rint(values, out=values), casting="unsafe")
    for fill in np.sort(inside):
        out[out == fill] = np.nextafter(fill, extrema[1]) if extrema.dtype.kind == "f" else fill + 1
    return out


def measure(
    original: np.ndarray, decoded: np.ndarray, holes: np.ndarray | None, unit: float, work: type
) -> Distortion:
    return distortion_of(errors_of(original, decoded, holes, work), holes, unit)


def errors_of(
    original: np.ndarray, decoded: np.ndarray, holes: np.ndarray | None, work: type
) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.subtract(decoded, original, dtype=work, order="C")
    if holes is not None:
        errors[holes] = 0
    return errors


def distortion_of(errors: np.ndarray, holes: np.ndarray | None, unit: float) -> Distortion:
    count = errors.size - (0 if holes is None else int(np.count_nonzero(holes)))
    largest = max(float(errors.max()), -float(errors.min()))
    if not 1e-12 < largest < 1e12 and largest:
        errors, unit = errors.astype(np.float64) / largest, unit / largest
    flat = errors.reshape(-1)
    # Short float32 sums are accurate; one long one is not.
    rows = flat[: len(flat) // 1024 * 1024].reshape(-1, 1024)
    squares = (
        np.vecdot(rows, rows).sum(dtype=np.float64)
        + np.square(flat[rows.size :], dtype=np.float64).sum()
    )
    return Distortion(float(squares) / unit / unit, largest, count)
