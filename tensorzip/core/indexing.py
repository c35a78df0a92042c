"""NumPy's indexing, for arrays that fetch their samples on demand."""

import math
import operator
from typing import Any

import numpy as np

from tensorzip.core.regions import Shape

Picks = tuple[range | np.ndarray, ...]
"""For each axis, the positions that an index touches, in ascending order."""


class Indexable:
    """A subclass gives `shape`, `dtype` and `pick`, and takes any NumPy index."""

    shape: Shape
    dtype: np.dtype

    def pick(self, picks: Picks) -> np.ndarray:
        """A new array of the samples at every combination of the picks, none of which is empty."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a compressed array cannot be viewed without a copy")
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        picks, inner = split_index(key, self.shape)
        return self._picked(picks)[inner]

    def outer(self, key: tuple[Any, ...]) -> np.ndarray:
        """Take an integer, a slice or a list for each axis, and apply each by itself."""
        picks, inner = zip(*map(_touched, key, self.shape), strict=True)
        dropped = tuple(axis for axis, part in enumerate(inner) if isinstance(part, int))
        parts = tuple(slice(None) if isinstance(part, int) else part for part in inner)
        return outer(self._picked(picks), parts).squeeze(dropped)

    def _picked(self, picks: Picks) -> np.ndarray:
        shape = tuple(map(len, picks))
        return self.pick(picks) if all(shape) else np.empty(shape, self.dtype)


def split_index(key: Any, shape: Shape) -> tuple[Picks, tuple[Any, ...]]:
    """What an index touches, and the index that gives the same result from just those samples."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(map(_is_mask, parts)):
        np.broadcast_to(False, shape)[key]  # NumPy checks the masks' shapes.
    parts = tuple(each for part in parts for each in _without_masks(part))
    indexed = sum(map(_takes_an_axis, parts))
    if indexed > len(shape) or sum(part is Ellipsis for part in parts) > 1:
        raise IndexError(f"too many indices for an array of {len(shape)} axes")
    picks: list[range | np.ndarray] = list(map(range, shape))
    inner, axis = [], 0
    for part in parts:
        if part is Ellipsis:
            axis += len(shape) - indexed
        elif _takes_an_axis(part):
            picks[axis], part = _touched(part, shape[axis])
            axis += 1
        inner.append(part)
    return tuple(picks), tuple(inner)


def outer(array: np.ndarray, parts: tuple[slice | np.ndarray, ...]) -> np.ndarray:
    """Index each axis by itself. NumPy would pair the arrays among the `parts`."""
    if np.ndarray not in map(type, parts):
        return array[parts]
    array = array[tuple(part if isinstance(part, slice) else slice(None) for part in parts)]
    for axis, part in enumerate(parts):
        if not isinstance(part, slice):
            array = array[(slice(None),) * axis + (part,)]
    return array


def as_index(picked: range | np.ndarray, origin: int = 0, step: int = 1) -> slice | np.ndarray:
    """The index of the picks in a plane that starts at `origin`, and is `step` times coarser."""
    if isinstance(picked, range) and step == 1:
        return slice(picked.start - origin, picked[-1] + 1 - origin, picked.step)
    return (np.asarray(picked) - origin) // step


def _is_mask(part: Any) -> bool:
    return np.asarray(part).dtype == bool


def _without_masks(part: Any) -> tuple[Any, ...]:
    return np.nonzero(part) if _is_mask(part) and np.ndim(part) else (part,)


def _takes_an_axis(part: Any) -> bool:
    """True and False add an axis, as None does."""
    return not (part is None or part is Ellipsis or _is_mask(part))


def _touched(part: Any, length: int) -> tuple[range | np.ndarray, Any]:
    """The positions on an axis that an index touches, and the index among those."""
    if isinstance(part, slice):
        picked = range(length)[part]
        order = slice(None, None, 1 if picked.step > 0 else -1)
        return picked[order], order
    indices = np.asarray(part)
    if indices.size == 0:
        return range(0), indices.astype(np.intp)
    if indices.dtype.kind not in "iu":
        raise IndexError(
            "only integers, slices, ellipses, None and integer or boolean arrays are indices"
        )
    if not -length <= indices.min() <= indices.max() < length:
        raise IndexError(f"an index is out of bounds for an axis of length {length}")
    if not indices.ndim:
        position = operator.index(indices) % length
        return range(position, position + 1), 0
    positions, among = np.unique(indices.astype(np.intp) % length, return_inverse=True)
    return positions, among.reshape(indices.shape)
