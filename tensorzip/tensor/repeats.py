"""A subsampled plane as part of a full-size tensor.

Along an axis with step s, the tensor holds each sample s times, scaled by 1/√s so that the norm
stays the same. Where the length is no multiple of s, the last sample has fewer repeats. These
functions move the repeats into the small matrices, so that the full-size plane is never built.
"""

import math

from tensorzip.core.regions import whole
from tensorzip.tensor.arrays import Array, namespace, replaced


def repeated(array: Array, axis: int, step: int, length: int) -> Array:
    """Write out the repeats of `array` along `axis`, up to `length`."""
    if step == 1:
        return array
    xp = namespace(array)
    index = xp.arange(length, device=array.device) // step
    return xp.take(array, index, axis=axis) / math.sqrt(step)


def plane_factor(factor: Array, step: int) -> Array:
    """Return the factor that does to a plane what `factor` does to its repeats."""
    if step == 1:
        return factor
    xp = namespace(factor)
    missing = xp.zeros(
        (-factor.shape[0] % step, factor.shape[1]), dtype=factor.dtype, device=factor.device
    )
    groups = xp.reshape(xp.concat([factor, missing]), (-1, step, factor.shape[1]))
    return xp.sum(groups, axis=1) / math.sqrt(step)


def averaged(factor: Array, step: int, part: slice) -> Array:
    """Return the rows that give `part` of a plane. Each is the mean of its repeats, unscaled."""
    if step == 1:
        return factor[part, :]
    rows = factor[part.start * step : min(part.stop * step, factor.shape[0]), :]
    last = rows.shape[0] % step
    return (
        _last_scaled(plane_factor(rows, step), 0, step / last) if last else plane_factor(rows, step)
    )


def weighted(piece: Array, axis: int, step: int, stop: int, length: int) -> Array:
    """Give `piece`, which ends at `stop` in its plane, the norm of its repeats along `axis`."""
    if stop * step <= length:
        return piece
    return _last_scaled(piece, axis, math.sqrt(length % step / step))


def _last_scaled(array: Array, axis: int, scale: float) -> Array:
    result = namespace(array).asarray(array, copy=True)
    result[replaced(whole(array.shape), axis, array.shape[axis] - 1)] *= scale
    return result
