"""Samples that arrive in C order in pieces of one size, handed on in pieces of another."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from tensorzip.core.dataset import UNKNOWN_LENGTH, Planes, Slab, Variable
from tensorzip.core.regions import Box, box_shape, whole


def regrouped(pieces: Iterable[Planes], variable: Variable, boxes: Iterable[Box]) -> Iterator[Slab]:
    """A slab for each of `boxes`, which follow each other in C order, until the pieces run out.

    A slab that lies inside one contiguous piece is a view of it.
    """
    pieces, held = iter(pieces), [np.empty(0)]
    for box in boxes:
        shapes = list(map(box_shape, variable.plane_boxes(box)))
        missing, parts = list(map(math.prod, shapes)), []
        while missing[0]:
            if not held[0].size:
                if (piece := next(pieces, None)) is None:
                    return
                held = [plane.reshape(-1) for plane in piece]
            parts.append([flat[:count] for flat, count in zip(held, missing, strict=True)])
            held = [flat[count:] for flat, count in zip(held, missing, strict=True)]
            missing = [count - part.size for count, part in zip(missing, parts[-1], strict=True)]
        joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        yield Slab(box, tuple(map(np.reshape, joined, shapes)))


def frame_boxes(variable: Variable, frames: int = 1) -> Iterator[Box]:
    """Boxes of so many steps of the first axis. They never end if its length is unknown."""
    length, *others = variable.shape
    if length == UNKNOWN_LENGTH:
        rows: Iterable[slice] = (slice(n, n + frames) for n in itertools.count(0, frames))
    else:
        rows = (slice(n, min(n + frames, length)) for n in range(0, length, frames))
    return ((row, *whole(tuple(others))) for row in rows)
