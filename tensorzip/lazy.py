"""A .tzp as an array that decodes on demand."""

import math
import operator
import os
from typing import Any

import numpy as np

from tensorzip.dataset import Variable
from tensorzip.errors import LimitError
from tensorzip.formats.arrays import user_array, user_shape
from tensorzip.pipeline.decode import VariableDecoder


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
        parts = tuple(each for part in parts for each in _without_masks(part))
        indexed = sum(part is not None and part is not Ellipsis for part in parts)
        if indexed > self.ndim:
            raise IndexError(f"too many indices for an array of {self.ndim} axes")
        spans, inner, axis = [slice(0, length) for length in self.shape], [], 0
        for part in parts:
            if part is Ellipsis:
                axis += self.ndim - indexed
            elif part is not None:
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
        window = tuple(
            range(side.start - side.start % step, side.stop)
            for side, step in zip(box, max(variable.plane_steps), strict=True)
        )
        check_fits_in_memory(Variable(tuple(map(len, window)), self.dtype, colour=variable.colour))
        return user_array(variable, self._decoder.read(window), box)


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


def _without_masks(part: Any) -> tuple[Any, ...]:
    if part is None or part is Ellipsis or isinstance(part, slice):
        return (part,)
    array = np.asarray(part)
    return array.nonzero() if array.dtype == bool else (part,)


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
