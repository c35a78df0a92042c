"""How a variable looks to users as one NumPy array."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.regions import Box, Shape


def user_shape(variable: Variable) -> Shape:
    """The stored shape, reversed if the variable is transposed, then an axis for any colours."""
    shape = variable.shape[::-1] if variable.transposed else variable.shape
    return (*shape, len(variable.colour)) if variable.colour else shape


def user_array(variable: Variable, planes: Planes, box: Box) -> np.ndarray:
    """The planes that `Variable.plane_boxes(box)` selects, as one array like `user_shape`."""
    full = full_planes(variable, planes, box)
    return interleave(tuple(plane.T for plane in full) if variable.transposed else full)


def full_planes(variable: Variable, planes: Planes, box: Box) -> Planes:
    """The planes with subsampled chroma repeated, so that each has the shape of `box`."""
    result = []
    for plane, steps in zip(planes, variable.plane_steps, strict=True):
        for axis, (side, step) in enumerate(zip(box, steps, strict=True)):
            if step > 1:
                covering = np.arange(side.start, side.stop) // step - side.start // step
                plane = plane.take(covering, axis)
        result.append(plane)
    return tuple(result)


def interleave(planes: Planes) -> np.ndarray:
    """Colour planes on a last axis; a single plane as it is."""
    return np.stack(planes, axis=-1) if len(planes) > 1 else planes[0]


def valid_extremes(variable: Variable, samples: np.ndarray) -> tuple[float, ...]:
    """The least and the greatest of the samples that are not missing, or nothing."""
    missing = np.isin(samples, variable.fill_values) | variable.is_invalid(samples)
    valid = samples[np.isfinite(samples) & ~missing]
    return (valid.min().item(), valid.max().item()) if valid.size else ()


def scaled(variable: Variable) -> Variable:
    """The variable that holds the values which users see."""
    dtype = np.result_type(variable.dtype, np.float32)
    return replace(variable, dtype=dtype, scale=1.0, offset=0.0, fill_values=(), valid_range=())


def scaled_values(
    plane: np.ndarray, stored: Variable, scale: ArrayLike, offset: ArrayLike
) -> np.ndarray:
    """Samples of `scaled(stored)`, with NaN for those that are missing."""
    values = np.multiply(plane, scale, dtype=np.float64)
    values += offset
    values[stored.is_invalid(plane)] = np.nan
    for fill in stored.fill_values:
        values[plane == fill] = np.nan
    return values.astype(np.result_type(stored.dtype, np.float32), copy=False)
