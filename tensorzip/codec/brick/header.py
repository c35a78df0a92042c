"""The fields that come before the coded stream of an approximated brick."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.restoration import Restoration
from tensorzip.codec.brick.scaling import Scaling
from tensorzip.codec.rounding import work_dtype
from tensorzip.core import binary
from tensorzip.core.binary import Parser, require
from tensorzip.core.caching import cached_property
from tensorzip.core.regions import Box

TRELLIS, DOUBLE, HOLES, CORRECTED, SCALED, EXCEPTIONS, RESTORED = (1 << bit for bit in range(7))
STEPS_PER_OCTAVE = 512
LARGEST_STEP_CODE = 1020 * STEPS_PER_OCTAVE


class Approximation(NamedTuple):
    """It is values × scale + offset. Where only rounding follows, that pass applies the two."""

    values: np.ndarray
    scale: float = 1.0
    offset: float = 0.0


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
    scalings: list[Scaling] = field(default_factory=list)
    """Each plane's scaling, which takes the place of its centre, or nothing."""
    exceptions: list[bytes] = field(default_factory=list)
    """Each plane's coded exceptions, which are empty where it has none."""
    restorations: list[Restoration | None] = field(default_factory=list)
    """Each plane's filter if it has one, or nothing."""

    @property
    def step(self) -> float:
        assert self.step_code is not None
        return 2.0 ** (self.step_code / STEPS_PER_OCTAVE)

    @property
    def precision(self) -> type:
        """The floats in which the tiles are multiplied out."""
        return np.float64 if self.double else np.float32

    @cached_property
    def work(self) -> type:
        """The floats in which the approximation is scaled and corrected."""
        return np.float64 if self.double else work_dtype(self.extrema)

    def clamped_in_steps(self, index: int, values: np.ndarray) -> np.ndarray:
        low, high = (self.extrema[index].astype(float) - float(self.centres[index])) / self.step
        return np.clip(values, float(low), float(high), out=values)

    def in_source_units(self, index: int, values: np.ndarray, box: Box) -> Approximation:
        """The values of a box of one plane are in steps if there is a step, and are spent."""
        values = values.astype(self.work, copy=False)
        if self.step_code is None:
            return Approximation(values)
        if self.scalings:
            values *= self.scalings[index].scales(box, self.work) * self.step
            values += self.scalings[index].offsets(box, self.work)
            return Approximation(values)
        if not self.tolerance:
            return Approximation(values, self.step, float(self.centres[index]))
        values *= self.step
        values += float(self.centres[index])
        return Approximation(values)

    def pack(self) -> bytes:
        flags = TRELLIS * self.trellis | DOUBLE * self.double | HOLES * any(self.holes)
        flags |= SCALED * bool(self.scalings) | EXCEPTIONS * any(self.exceptions)
        flags |= RESTORED * any(self.restorations)
        parts = [
            bytes([flags | CORRECTED * bool(self.tolerance)]),
            binary.samples(np.concatenate([self.extrema, self.centres[:, None]], 1)),
        ]
        if self.step_code is not None:
            parts.append(binary.signed(self.step_code))
        if any(self.holes):
            parts += map(binary.blob, self.holes)
        if self.tolerance:
            parts.append(binary.real(self.tolerance))
        parts += map(Scaling.pack, self.scalings)
        if any(self.exceptions):
            parts += map(binary.blob, self.exceptions)
        if any(self.restorations):
            parts += (b"\1" + each.pack() if each else b"\0" for each in self.restorations)
        return b"".join(parts)

    @classmethod
    def parse(cls, parser: Parser, request: BrickRequest, has_step: bool = False) -> Self:
        variable, version = request.variable, request.version
        require(variable.dtype.kind != "b", "an approximation of booleans")
        flags = parser.varint((1 << version.brick_flags) - 1)
        is_plain = has_step and not flags & (DOUBLE | SCALED)
        require(is_plain or not flags & RESTORED, "a filter on a brick that can have none")
        rows = parser.samples(variable.dtype, 3 * len(variable.plane_steps)).reshape(-1, 3)
        for row in rows.tolist():
            require(all(map(math.isfinite, row)) and row[0] <= row[1], "a brick's range")
        return cls(
            rows[:, :2],
            rows[:, 2],
            parser.signed(LARGEST_STEP_CODE) if has_step else None,
            bool(flags & TRELLIS),
            bool(flags & DOUBLE),
            [parser.blob() for _ in rows] if flags & HOLES else [],
            parser.finite() if flags & CORRECTED else 0.0,
            [Scaling.parse(parser, s, version) for s in request.shapes] if flags & SCALED else [],
            [parser.blob() for _ in rows] if flags & EXCEPTIONS else [],
            [Restoration.parse(parser) if parser.varint(1) else None for _ in rows]
            if flags & RESTORED
            else [],
        )


def step_code(step: float) -> int:
    code = round(math.log2(step) * STEPS_PER_OCTAVE)
    return max(-LARGEST_STEP_CODE, min(code, LARGEST_STEP_CODE))
