"""Samples that are not data: NaN, infinities, fill values and those out of range. All are exact."""

import math
from collections.abc import Sequence

import numpy as np

from tensorzip.codec.exact import decode_exact, encode_exact
from tensorzip.codec.kernels.filling import blur_holes, halved
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Box, Shape
from tensorzip.core.versions import Version

SMOOTHING_PASSES = 2


def storable_fills(values: Sequence[float], dtype: np.dtype) -> np.ndarray:
    """The finite fill values that samples of `dtype` can have."""
    if not len(values):
        return np.empty(0, dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            fills = np.array(values, np.float64).astype(dtype)
        return fills[np.isfinite(fills)]
    limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # The greatest 64-bit integers round up when they become floats.
    whole = [int(v) for v in values if limits[0] <= v <= float(limits[1]) and v == int(v)]
    return np.array([min(each, limits[1]) for each in whole], dtype)


def find_holes(
    values: np.ndarray, fills: np.ndarray, variable: Variable
) -> tuple[np.ndarray | None, np.ndarray]:
    """Where the holes are, if there are any, and the minimum and maximum of the other samples."""
    extrema = np.array([values.min(), values.max()])
    if not len(fills) and not variable.valid_range and all(map(math.isfinite, extrema.tolist())):
        return None, extrema
    if values.itemsize == 8:
        # Files hold fill values as floats, so each stands for all the integers that round to it.
        fills = fills.astype(np.float64)
    is_valid = np.isfinite(extrema).all() and not variable.is_invalid(extrema).any()
    if is_valid and not ((extrema[0] <= fills) & (fills <= extrema[1])).any():
        return None, extrema
    holes = ~np.isfinite(values)
    if variable.valid_range:
        holes |= variable.is_invalid(values)
    for fill in fills:
        holes |= values == fill
    if not holes.any():
        return None, extrema
    valid = values[~holes]
    return holes, np.array([valid.min(), valid.max()] if valid.size else [0, 0], values.dtype)


def encode_holes(values: np.ndarray, holes: np.ndarray) -> bytes:
    """The holes' bits, in an array whose other samples all have the bits of one valid sample."""
    codes = values.view(f"u{values.itemsize}")
    marker = codes[np.unravel_index(holes.argmin(), holes.shape)]
    return int(marker).to_bytes(values.itemsize, "little") + encode_exact(
        np.where(holes, codes, marker)
    )


def restore_holes(data: bytes, shape: Shape, box: Box, out: np.ndarray, version: Version) -> None:
    """Write the holes inside `box` of a plane of `shape` to `out`, which has the box's shape."""
    width = out.itemsize
    codes = decode_exact(data[width:], shape, np.dtype(f"u{width}"), version)[box]
    np.copyto(out, codes.view(out.dtype), where=codes != int.from_bytes(data[:width], "little"))


def fill_smoothly(values: np.ndarray, holes: np.ndarray) -> None:
    """Overwrite the holes of a float array in C order with a smooth continuation."""
    holes = np.require(holes, requirements=("C", "W"))  # The kernel needs it writable.
    np.copyto(values, 0, where=holes)
    if holes.all():
        return
    sums, counts = values, (~holes).astype(values.dtype)
    for axis, side in enumerate(values.shape):
        shape = (*sums.shape[:axis], (side + 1) // 2, *sums.shape[axis + 1 :])
        sums, counts = (halved(_around(each, axis)).reshape(shape) for each in (sums, counts))
    coarse = sums / np.maximum(counts, 1)
    if not counts.all():
        fill_smoothly(coarse, counts == 0)
    for axis, side in reversed(list(enumerate(values.shape))):
        coarse = np.take(coarse, np.arange(side) // 2, axis)
    np.copyto(values, coarse, where=holes)
    for _ in range(SMOOTHING_PASSES):
        for axis in range(values.ndim):
            blur_holes(_around(values, axis), _around(holes, axis).view(np.uint8))


def _around(values: np.ndarray, axis: int) -> np.ndarray:
    """A view of three axes, of which `axis` is the middle one."""
    return np.reshape(values, (math.prod(values.shape[:axis]), values.shape[axis], -1), copy=False)


def blank(variable: Variable) -> float:
    """The value that stands for a lost sample."""
    fills = storable_fills(variable.fill_values, variable.dtype)
    return np.nan if variable.dtype.kind == "f" else fills[0] if len(fills) else 0
