"""The fields that come before the coded stream of an approximated brick."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tensorzip.codec.rounding import work_dtype
from tensorzip.core import binary
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import Variable

TRELLIS, DOUBLE, HOLES, CORRECTED = 1, 2, 4, 8
STEPS_PER_OCTAVE = 512
LARGEST_STEP_CODE = 1020 * STEPS_PER_OCTAVE


@dataclass
class BrickHeader:
    extrema: np.ndarray
    """Each plane's minimum and maximum, in the source's dtype."""
    centres: np.ndarray
    """What was subtracted from each plane, in the source's dtype."""
    step_code: int | None = None
    """The logarithm of the quantiser's step. A method that has no coefficients has none."""
    trellis: bool = False
    double: bool = False
    holes: list[bytes] = field(default_factory=list)
    """Each plane's coded holes, which are empty where it has none."""
    tolerance: float = 0.0
    """Half the step of the corrections, or 0 if there are none."""

    @property
    def step(self) -> float:
        assert self.step_code is not None
        return 2.0 ** (self.step_code / STEPS_PER_OCTAVE)

    @property
    def work(self) -> type:
        """The floats in which the approximation is scaled and corrected."""
        return np.float64 if self.double else work_dtype(self.extrema)

    @property
    def has_stream(self) -> bool:
        return self.step_code is not None or bool(self.tolerance)

    def pack(self) -> bytes:
        flags = TRELLIS * self.trellis | DOUBLE * self.double | HOLES * any(self.holes)
        parts = [
            bytes([flags | CORRECTED * bool(self.tolerance)]),
            binary.samples(np.column_stack([self.extrema, self.centres])),
        ]
        if self.step_code is not None:
            parts.append(binary.signed(self.step_code))
        if any(self.holes):
            parts += map(binary.blob, self.holes)
        if self.tolerance:
            parts.append(binary.real(self.tolerance))
        return b"".join(parts)

    @classmethod
    def parse(cls, parser: Parser, variable: Variable, has_step: bool = False) -> Self:
        require(variable.dtype.kind != "b", "an approximation of booleans")
        flags = parser.varint(2 * CORRECTED - 1)
        rows = parser.samples(variable.dtype, 3 * len(variable.plane_steps)).reshape(-1, 3)
        require(np.isfinite(rows).all() and (rows[:, 0] <= rows[:, 1]).all(), "a brick's range")
        return cls(
            rows[:, :2],
            rows[:, 2],
            parser.signed(LARGEST_STEP_CODE) if has_step else None,
            bool(flags & TRELLIS),
            bool(flags & DOUBLE),
            [parser.blob() for _ in rows] if flags & HOLES else [],
            parser.finite() if flags & CORRECTED else 0.0,
        )


def step_code(step: float) -> int:
    code = round(math.log2(step) * STEPS_PER_OCTAVE)
    return max(-LARGEST_STEP_CODE, min(code, LARGEST_STEP_CODE))
