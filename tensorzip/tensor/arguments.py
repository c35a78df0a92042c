"""Checks of the ranks, modes and arrays that callers pass to the toolbox."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorzip.core.arguments import checked_integer, is_whole
from tensorzip.core.regions import Shape
from tensorzip.errors import ArgumentError
from tensorzip.tensor.arrays import Array, namespace

Ranks = int | Sequence[int]


def usable_ranks(shape: Sequence[int], ranks: Ranks) -> Shape:
    """Return a rank for each axis, none above its length or the product of the other ranks.

    A higher rank could only add zeros to the core. One number stands for every axis.
    """
    wanted: list[Any] = list(ranks) if np.iterable(ranks) else [ranks] * len(shape)
    if len(wanted) != len(shape) or not all(is_whole(rank) and rank >= 1 for rank in wanted):
        raise ArgumentError(
            f"ranks must be one positive integer, or one for each of the {len(shape)} axes, "
            f"not {ranks!r}"
        )
    fitting = [min(int(rank), length) for rank, length in zip(wanted, shape, strict=True)]
    # Only the largest rank can pass the product of the others, so one round is enough.
    return tuple(min(rank, math.prod(fitting) // rank) for rank in fitting)


def checked_mode(mode: Any, axes: int) -> int:
    return checked_integer("mode", mode, -axes, axes - 1) % axes


def checked_array(name: str, value: Any) -> Array:
    """Return `value` as an array of real numbers, left on its device or in its file."""
    if hasattr(value, "mask") and np.ma.is_masked(value):
        raise ArgumentError(f"{name} must have no masked samples; fill them first")
    foreign = hasattr(value, "__array_namespace__") or hasattr(value, "__cuda_array_interface__")
    try:
        array = value if foreign and not isinstance(value, np.ndarray) else np.asarray(value)
    except ValueError:
        raise ArgumentError(f"{name} must be an array, with rows of one length") from None
    xp = namespace(array)
    if xp is np:
        real = array.dtype.kind in "biuf"
    else:
        real = xp.isdtype(array.dtype, ("bool", "integral", "real floating"))
    if not real:
        raise ArgumentError(f"{name} must hold integers or real floats, not {array.dtype}")
    return array
