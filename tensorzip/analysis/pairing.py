"""A variable's original and decoded samples, read side by side, and the errors between them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from tensorzip.codec.distortion import errors_of
from tensorzip.codec.holes import find_holes
from tensorzip.codec.rounding import work_dtype
from tensorzip.core.dataset import Planes, Slab, Source, Variable, slab_boxes
from tensorzip.core.regions import Box, grid_boxes, shifted, whole
from tensorzip.errors import InputError
from tensorzip.storage.regrouping import regrouped

PIECE_SAMPLES = 1 << 18
"""Errors are computed for at most this many samples at a time. More would cost page faults."""


class SlabPair(NamedTuple):
    box: Box
    original: Planes
    decoded: Planes


class Piece(NamedTuple):
    """A box of one plane with its errors. The arrays keep all the axes of the variable."""

    plane: int
    box: Box
    """The box is in the plane's own coordinates."""
    original: np.ndarray
    errors: np.ndarray
    """These are decoded minus original, in stored units, and 0 at the holes."""
    holes: np.ndarray | None
    extrema: np.ndarray | None
    """These are the original's minimum and maximum, or None if every sample is a hole."""


def wrong_original(difference: str) -> InputError:
    return InputError(f"the original has {difference}; give the file that was encoded")


class Pairing:
    """Pairs the decoded slabs of a variable with its original's, which come layer by layer."""

    def __init__(self, variable: Variable, decoded: Iterable[Slab], depth: int) -> None:
        """Each layer but the last has `depth` steps of the first axis."""
        self._variable, self._depth = variable, depth
        starts = range(0, variable.shape[0], depth)
        boxes = (box for start in starts for box in self._boxes(start))
        self._decoded = regrouped((slab.planes for slab in decoded), variable, boxes)

    def pairs(self, start: int, layer: Iterable[Slab]) -> Iterator[SlabPair]:
        variable = self._variable
        # Only a stream that is too long can fill a box past the end.
        past_the_end = (slice(0, 1), *whole(variable.shape[1:]))
        boxes = chain(self._boxes(start), [past_the_end])
        originals = regrouped((slab.planes for slab in layer), variable, boxes)
        for box, original in zip_longest(self._boxes(start), originals):
            if box is None or original is None:
                raise wrong_original("another number of frames")
            yield SlabPair(box, original.planes, next(self._decoded).planes)

    def _boxes(self, start: int) -> Iterator[Box]:
        """Slabs are about the size of a piece, so that most are views and few are copies."""
        layer = self._variable.with_length(min(self._depth, self._variable.shape[0] - start))
        for first, *others in slab_boxes(layer, PIECE_SAMPLES * layer.dtype.itemsize):
            yield (slice(first.start + start, first.stop + start), *others)


def pieces(pair: SlabPair, variable: Variable, fills: np.ndarray) -> Iterator[Piece]:
    """Compute the errors of a pair of slabs, and check that the holes were kept."""
    for plane, origin in enumerate(variable.plane_boxes(pair.box)):
        shape = pair.original[plane].shape
        cell = (*shape[:-2], max(PIECE_SAMPLES // shape[-1], 1), PIECE_SAMPLES)[-len(shape) :]
        for box in grid_boxes(shape, cell):
            original, decoded = pair.original[plane][box], pair.decoded[plane][box]
            holes, extrema = find_holes(original, fills, variable)
            if holes is not None and not np.array_equal(
                original[holes], decoded[holes], equal_nan=True
            ):
                raise wrong_original("other missing values")
            errors = errors_of(original, decoded, holes, work_dtype(extrema))
            is_empty = holes is not None and holes.all()
            place = shifted(box, origin, 1)
            yield Piece(plane, place, original, errors, holes, None if is_empty else extrema)


def counterparts(original: Source, variables: Iterable[Variable]) -> list[int]:
    """Find the index of the original's variable that each of these was encoded from."""
    candidates, by_name = original.description.variables, dict[str, list[int]]()
    for index, other in enumerate(candidates):
        by_name.setdefault(other.name, []).append(index)
    # In version 1, the only variable has no name even if the original has others beside it.
    data = [index for index, other in enumerate(candidates) if not other.exact]
    only = [0] if len(candidates) == 1 else data if len(data) == 1 else []
    return [_matching(each, candidates, by_name.get(each.name, only)) for each in variables]


def _matching(variable: Variable, candidates: Sequence[Variable], indices: list[int]) -> int:
    for index in indices:
        other = candidates[index].with_length(candidates[index].shape[0] or variable.shape[0])
        if (other.plane_shapes, other.dtype, other.transposed) == (
            variable.plane_shapes,
            variable.dtype,
            variable.transposed,
        ):
            return index
    shape = "×".join(map(str, variable.listed(variable.shape)))
    raise wrong_original(f"no {variable.dtype} array of {shape} in the same layout")
