"""A filter that the encoder fits to one plane, to take ripples and seams out of its approximation.

It works along the last three axes, on float32 values that are in steps.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tensorzip.codec.kernels.restoring import add_terms, terms_at
from tensorzip.core import binary
from tensorzip.core.binary import Parser
from tensorzip.core.regions import Box, Shape
from tensorzip.core.subtasks import subtasks

REACH = 2
PAIRS = np.array(
    [
        *(each for each in itertools.product((-1, 0, 1), repeat=3) if each > (0, 0, 0)),
        *(REACH * np.eye(3, dtype=int)),
    ]
)
"""Where one neighbour of each pair lies."""
TERMS = 3 * len(PAIRS)
LIMITS_PER_OCTAVE, LARGEST_LIMIT_CODE = 4, 64
WEIGHT_UNITS = np.tile([2.0**-8, 2.0**-9, 2.0**-12], len(PAIRS))
LARGEST_WEIGHT_CODE = 8191
FITTED_SAMPLES = 1 << 16
BITS_PER_ERROR = 13.5
"""What a squared error of one of the trellis's steps is worth."""
ROWS_AT_ONCE = 4096
LIMIT_OVER_RMSE = 1.3
RIDGE = 1e-3
"""It keeps the weights of terms that say nothing near zero."""


@dataclass(frozen=True)
class Restoration:
    limit_code: int
    weight_codes: tuple[int, ...]

    @property
    def limit(self) -> float:
        return 2.0 ** (self.limit_code / LIMITS_PER_OCTAVE)

    def applied(self, values: np.ndarray) -> np.ndarray:
        """The filtered values. `values` is spent."""
        padded, length = _Padded(values), values.shape[-1]
        rows = np.ascontiguousarray(values).reshape(-1, length)
        weights = (WEIGHT_UNITS * self.weight_codes).astype(np.float32)

        def add(first: int) -> None:
            part = rows[first : first + ROWS_AT_ONCE]
            starts = padded.places(np.arange(first, first + len(part)) * length)
            add_terms(padded.flat, starts, padded.distances, self.limit, weights, part)

        subtasks(add, range(0, len(rows), ROWS_AT_ONCE))
        return rows.reshape(values.shape)

    def pack(self) -> bytes:
        return b"".join(map(binary.signed, (self.limit_code, *self.weight_codes)))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        limit_code = parser.signed(LARGEST_LIMIT_CODE)
        return cls(limit_code, tuple(parser.signed(LARGEST_WEIGHT_CODE) for _ in range(TERMS)))


def with_neighbours(box: Box, shape: Shape) -> Box:
    """The box whose values the filter needs, to restore `box`."""
    pairs = zip(box[-3:], shape[-3:], strict=True)
    return *box[:-3], *(slice(max(s.start - REACH, 0), min(s.stop + REACH, n)) for s, n in pairs)


def fit_restoration(
    values: np.ndarray, plane: np.ndarray, holes: np.ndarray | None, centre: float, step: float
) -> Restoration | None:
    """The filter by least squares on some samples of `plane`, or None if it would not pay."""
    count = min(values.size, FITTED_SAMPLES)
    # Multiples of the golden ratio favour no place within a row, a frame or a tile.
    indices = np.arange(count)
    if count < values.size:
        indices = np.sort((indices * 0.6180339887498949 % 1 * values.size).astype(np.intp))
    if holes is not None:
        indices = indices[~holes.flat[indices]]
    errors = (plane.flat[indices].astype(np.float64) - centre) / step - values.flat[indices]
    squares = float(errors @ errors)
    if len(errors) < 8 * TERMS or squares < 1e-4 * len(errors):
        return None
    variance = squares / len(errors)
    limit_code = round(LIMITS_PER_OCTAVE * math.log2(LIMIT_OVER_RMSE * math.sqrt(variance)))
    limit_code = min(limit_code, LARGEST_LIMIT_CODE)
    padded, limit = _Padded(values), Restoration(limit_code, ()).limit
    terms = terms_at(padded.flat, padded.places(indices), padded.distances, limit) * WEIGHT_UNITS
    gram, wanted = terms.T @ terms, errors @ terms
    codes = _whole_solution(gram + RIDGE * variance * np.eye(TERMS), wanted)
    found = Restoration(limit_code, tuple(codes.astype(int).tolist()))
    gain = 2 * codes @ wanted - codes @ gram @ codes
    # On the samples that it was fitted to, any filter seems to gain a little.
    gain -= 2 * TERMS * variance * (1 - count / values.size)
    return found if BITS_PER_ERROR * gain * values.size / count > 8 * len(found.pack()) else None


def _whole_solution(gram: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Near the least squares in whole numbers: each unknown makes up for those rounded before."""
    upper = np.linalg.cholesky(gram + 1e-9 * np.diag(gram.diagonal())).T
    targets, codes = np.linalg.solve(upper.T, wanted), np.zeros(len(wanted))
    for index in reversed(range(len(codes))):
        exact = (targets[index] - upper[index] @ codes) / upper[index, index]
        codes[index] = np.clip(round(exact), -LARGEST_WEIGHT_CODE, LARGEST_WEIGHT_CODE)
    return codes


class _Padded:
    """A copy of some values that repeats their edges, so that all have their neighbours."""

    def __init__(self, values: np.ndarray) -> None:
        self._shape = (math.prod(values.shape[:-3]), *(1, 1, *values.shape)[-3:])
        # On a short axis a nearer neighbour is the same edge. Full margins would multiply its size.
        margins = np.minimum(np.array(self._shape[1:]) - 1, REACH)
        widths = [(0, 0), *zip(margins, margins, strict=True)]
        padded = np.pad(np.ascontiguousarray(values).reshape(self._shape), widths, "edge")
        self._strides = np.array(padded.strides) // padded.itemsize
        self._corner = margins @ self._strides[1:]
        self.flat = padded.reshape(-1)
        self.distances = np.clip(PAIRS, -margins, margins) @ self._strides[1:]

    def places(self, indices: np.ndarray) -> np.ndarray:
        """Where the values with these flat indices lie in the copy."""
        return self._strides @ np.array(np.unravel_index(indices, self._shape)) + self._corner
