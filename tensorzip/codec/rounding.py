"""From a float approximation to samples of the source's dtype."""

import numpy as np

from tensorzip.codec.kernels.passes import clamped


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
    return float(max(map(abs, extrema.ravel().tolist())))


def to_samples(
    values: np.ndarray,
    extrema: np.ndarray,
    fills: np.ndarray,
    out: np.ndarray | None = None,
    scale: float = 1.0,
    offset: float = 0.0,
) -> np.ndarray:
    """Scale and shift, clamp to `extrema`, round, and step off fill values."""
    out = np.empty(values.shape, extrema.dtype) if out is None else out
    clamped(values, scale, offset, float(extrema[0]), float(extrema[1]), out)
    for fill in np.sort(fills[(extrema[0] < fills) & (fills < extrema[1])]) if len(fills) else ():
        out[out == fill] = np.nextafter(fill, extrema[1]) if extrema.dtype.kind == "f" else fill + 1
    return out
