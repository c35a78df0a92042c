"""A .tzp as an array that decodes on demand."""

import math
import operator
import os
from typing import Any

import numpy as np

from tensorzip.core.dataset import Variable
from tensorzip.core.regions import shifted
from tensorzip.decoder.variable import VariableDecoder
from tensorzip.errors import LimitError
from tensorzip.formats.common.arrays import user_array, user_shape


class LazyArray:
    """Indexed like a NumPy array, from any number of threads. It holds no file open."""

    def __init__(self, decoder: VariableDecoder) -> None:
        self._decoder = decoder
        self.shape = user_shape(decoder.variable)
        self.dtype = decoder.variable.dtype
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<tensorzip.LazyArray {self.shape} {self.dtype}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a compressed array cannot be viewed without a copy")
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        """Decode the box around what `key` selects, and index that."""
        variable = self._decoder.variable
        parts = key if isinstance(key, tuple) else (key,)
        if any(map(_is_mask, parts)):
            np.broadcast_to(False, self.shape)[key]  # NumPy checks the masks' shapes.
        parts = tuple(each for part in parts for each in _without_masks(part))
        indexed = sum(map(_takes_an_axis, parts))
        if indexed > self.ndim:
            raise IndexError(f"too many indices for an array of {self.ndim} axes")
        spans, inner, axis = [slice(0, length) for length in self.shape], [], 0
        for part in parts:
            if part is Ellipsis:
                axis += self.ndim - indexed
            elif _takes_an_axis(part):
                if axis < len(variable.shape):
                    spans[axis], part = _bounds(part, self.shape[axis])
                axis += 1
            inner.append(part)
        return self._read(tuple(spans[: len(variable.shape)]))[tuple(inner)]

    def _read(self, spans: tuple[slice, ...]) -> np.ndarray:
        variable = self._decoder.variable
        if any(span.start == span.stop for span in spans):
            return np.empty(
                [span.stop - span.start for span in spans] + list(self.shape[len(spans) :]),
                self.dtype,
            )
        box = spans[::-1] if variable.transposed else spans
        # Reading starts at a whole chroma sample.
        region = tuple(
            range(side.start - side.start % step, side.stop)
            for side, step in zip(box, max(variable.plane_steps), strict=True)
        )
        check_fits_in_memory(Variable(tuple(map(len, region)), self.dtype, colour=variable.colour))
        read = tuple(slice(part.start, part.stop) for part in region)
        wanted = shifted(box, read)
        array = user_array(variable, self._decoder.read(region), read)
        return array[wanted[::-1] if variable.transposed else wanted]


def check_fits_in_memory(variable: Variable) -> None:
    memory = (
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if hasattr(os, "sysconf")
        else math.inf
    )
    if variable.nbytes > memory:
        raise LimitError(
            f"the array has {variable.nbytes:,} bytes, more than this machine's memory; "
            "read parts of it through tensorzip.open, or decode it to a file"
        )


def _is_mask(part: Any) -> bool:
    return np.asarray(part).dtype == bool


def _without_masks(part: Any) -> tuple[Any, ...]:
    return np.nonzero(part) if _is_mask(part) and np.ndim(part) else (part,)


def _takes_an_axis(part: Any) -> bool:
    """True and False add an axis, as None does."""
    return not (part is None or part is Ellipsis or _is_mask(part))


def _bounds(part: Any, length: int) -> tuple[slice, Any]:
    """The span of an axis that an index touches, and the index within that span."""
    if isinstance(part, slice):
        picked = range(length)[part]
        if not picked:
            return slice(0, 0), slice(None)
        return slice(min(picked[0], picked[-1]), max(picked[0], picked[-1]) + 1), slice(
            None, None, picked.step
        )
    indices = np.asarray(part)
    if indices.size == 0:
        return slice(0, 0), indices.astype(np.intp)
    if indices.dtype.kind not in "iu":
        raise IndexError(
            "only integers, slices, ellipses, None and integer or boolean arrays are indices"
        )
    if not -length <= indices.min() <= indices.max() < length:
        raise IndexError(f"an index is out of bounds for an axis of length {length}")
    indices = indices.astype(np.intp) % length
    first = int(indices.min())
    within = indices - first
    return slice(first, int(indices.max()) + 1), within if within.ndim else operator.index(within)
