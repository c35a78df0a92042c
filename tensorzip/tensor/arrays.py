"""The little that is needed to treat NumPy and other array API libraries alike."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorzip.core.regions import Shape

Array = Any
"""An array of NumPy, CuPy or any other library that follows the array API standard."""
Precision = Literal["float32", "float64"]
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""A map is like the built-in `map`: it may use threads, but yields the results in order."""


class Limits(NamedTuple):
    """These sizes are counted in samples."""

    piece: int
    """This many are converted to floats at one time."""
    kept: int
    """A partial product up to this size stays in memory; larger ones are computed again."""


HOST_LIMITS = Limits(piece=1 << 18, kept=1 << 25)
# An accelerator has no cache to fit, and pays for every launch.
DEVICE_LIMITS = Limits(piece=1 << 28, kept=1 << 30)


def namespace(array: Array) -> Any:
    """Return the array API functions for `array`."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def limits(array: Array) -> Limits:
    return HOST_LIMITS if namespace(array) is np else DEVICE_LIMITS


def cast(array: Array, precision: Precision) -> Array:
    xp = namespace(array)
    dtype = getattr(xp, precision)
    return array if array.dtype == dtype else xp.astype(array, dtype)


def reshaped(array: Array, shape: Shape) -> Array:
    """NumPy's method holds the GIL for a fraction of the time that its function does."""
    if isinstance(array, np.ndarray):
        return array.reshape(shape)
    return namespace(array).reshape(array, shape)


def beside(values: np.ndarray, like: Array) -> Array:
    """Put `values` in the library and on the device of `like`."""
    return namespace(like).asarray(values, device=like.device)


def zeros(shape: Shape, precision: Precision, like: Array) -> Array:
    xp = namespace(like)
    return xp.zeros(shape, dtype=getattr(xp, precision), device=like.device)


def replaced(values: tuple[Any, ...], axis: int, value: Any) -> tuple[Any, ...]:
    return (*values[:axis], value, *values[axis + 1 :])


def spans(length: int, step: int) -> list[slice]:
    """Cut `length` into the fewest parts of at most `step`, about equal so that threads are too."""
    count = -(-length // max(1, step))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def sum_of_squares(array: Array) -> Array:
    """Return a float64 scalar on the device. Sums in float32 are kept short, to stay accurate."""
    xp = namespace(array)
    # In the order of its memory, a transposed array needs no copy.
    flat = array.ravel("K") if xp is np else xp.reshape(array, (-1,))
    even = flat.shape[0] - flat.shape[0] % 512
    rows = reshaped(flat[:even], (even // 512, 512))
    total = xp.sum(xp.vecdot(rows, rows), dtype=xp.float64)
    if even < flat.shape[0]:
        total = total + xp.sum(xp.square(flat[even:]), dtype=xp.float64)
    return total
