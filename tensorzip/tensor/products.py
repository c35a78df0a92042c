"""Unfoldings and mode products."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from tensorzip.core.arguments import check_choice
from tensorzip.core.regions import Shape
from tensorzip.errors import ArgumentError
from tensorzip.tensor.arguments import checked_array, checked_mode
from tensorzip.tensor.arrays import Array, cast, namespace, replaced, reshaped

Order = Literal["forward", "backward"]
Matrices = Mapping[int, Array]
"""Some modes each have a matrix (new length × old length) that multiplies their fibres."""

NARROW = 8
"""With fewer columns than this, a stack of products is slower than one on a transposed copy."""
MEMORY_COST = 6
"""Reading or writing a sample takes about as long as this many multiplications."""


def unfold(tensor: Array, mode: int, order: Order = "forward") -> Array:
    """Return the matrix whose columns are the mode-`mode` fibres of `tensor`.

    In "forward" cyclic order (Kiers) the next mode's index runs fastest along the columns. In
    "backward" cyclic order (De Lathauwer) the previous mode's does.
    """
    tensor = checked_array("tensor", tensor)
    xp, axes = namespace(tensor), _cyclic_axes(tensor.ndim, mode, order)
    columns = math.prod(tensor.shape[axis] for axis in axes[1:])
    return xp.reshape(xp.permute_dims(tensor, axes), (tensor.shape[axes[0]], columns))


def fold(matrix: Array, mode: int, shape: Sequence[int], order: Order = "forward") -> Array:
    """Return the tensor of `shape` that `unfold` turns into `matrix`."""
    matrix = checked_array("matrix", matrix)
    xp, axes = namespace(matrix), _cyclic_axes(len(shape), mode, order)
    lengths = tuple(shape[axis] for axis in axes)
    expected = (lengths[0], math.prod(lengths[1:]))
    if matrix.shape != expected:
        raise ArgumentError(
            f"matrix must have shape {expected} to fold into {tuple(shape)}, not {matrix.shape}"
        )
    return xp.permute_dims(xp.reshape(matrix, lengths), tuple(map(axes.index, range(len(axes)))))


def mode_product(tensor: Array, matrix: Array, mode: int) -> Array:
    """Multiply every mode-`mode` fibre of `tensor` by `matrix` (new length × old length).

    Integers are multiplied as float64, so that nothing wraps around.
    """
    tensor, matrix = checked_array("tensor", tensor), checked_array("matrix", matrix)
    mode = checked_mode(mode, tensor.ndim)
    if matrix.ndim != 2 or matrix.shape[1] != tensor.shape[mode]:
        raise ArgumentError(
            f"matrix must have two axes and {tensor.shape[mode]} columns, the length of mode "
            f"{mode}, not shape {matrix.shape}"
        )
    xp = namespace(tensor)
    if not tensor.dtype == matrix.dtype == xp.float32:
        tensor, matrix = cast(tensor, "float64"), cast(matrix, "float64")
    return _product(tensor, matrix, mode)


def multiply(tensor: Array, matrices: Matrices) -> Array:
    """Apply several mode products in the cheapest order. All the arrays have one float dtype."""
    for mode in cheapest_order(matrices):
        tensor = _product(tensor, matrices[mode], mode)
    return tensor


def cheapest_order(matrices: Matrices) -> list[int]:
    """Return the modes in the order that takes the least work.

    Swapping two neighbours saves work just when it sorts them by growth per unit of work.
    """

    def growth_per_work(mode: int) -> float:
        new, old = matrices[mode].shape
        return (new / old - 1) / (new + MEMORY_COST * (1 + new / old))

    return sorted(matrices, key=growth_per_work)


def product_shape(shape: Shape, matrices: Matrices) -> Shape:
    return tuple(matrices[m].shape[0] if m in matrices else n for m, n in enumerate(shape))


def fibre_matrix(tensor: Array, mode: int) -> Array:
    """Unfold with the columns in any order, so that the first and last modes need no copy."""
    length = tensor.shape[mode]
    if mode == tensor.ndim - 1:
        return reshaped(tensor, (-1, length)).T
    axes = (mode, *range(mode), *range(mode + 1, tensor.ndim))
    return reshaped(namespace(tensor).permute_dims(tensor, axes), (length, -1))


def _product(tensor: Array, matrix: Array, mode: int) -> Array:
    shape, (new, old) = tensor.shape, matrix.shape
    before, after = math.prod(shape[:mode]), math.prod(shape[mode + 1 :])
    shape = replaced(shape, mode, new)
    if after >= NARROW or before == 1:
        return reshaped(matrix @ reshaped(tensor, (before, old, after)), shape)
    if after == 1:
        return reshaped(reshaped(tensor, (before, old)) @ matrix.T, shape)
    rows = reshaped(reshaped(tensor, (before, old, after)).mT, (before * after, old)) @ matrix.T
    return reshaped(reshaped(rows, (before, after, new)).mT, shape)


def _cyclic_axes(count: int, mode: int, order: Order) -> Shape:
    """Return the axes of an unfolding, slowest first."""
    check_choice("order", order, ("forward", "backward"))
    mode, direction = checked_mode(mode, count), -1 if order == "forward" else 1
    return tuple((mode + direction * step) % count for step in range(count))
