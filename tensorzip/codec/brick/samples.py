"""A brick as the encoder gets it: its samples, and the parameters that it is coded with."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick import exact
from tensorzip.codec.effort import Effort
from tensorzip.codec.holes import encode_holes, find_holes, storable_fills
from tensorzip.codec.rounding import Distortion, largest_approximable, magnitude_of
from tensorzip.core.dataset import Planes, Variable


@dataclass(frozen=True)
class CodingParameters:
    """What the bricks of one variable share."""

    variable: Variable
    effort: Effort
    unit: float = 1.0
    """Steps and squared errors are measured in this unit, which keeps them finite."""
    bound: float | None = None
    """The largest error that a sample may have, in stored units."""
    sentinels: tuple[float, ...] = ()
    """Fill values that the source does not declare."""

    @cached_property
    def fills(self) -> np.ndarray:
        return storable_fills((*self.variable.fill_values, *self.sentinels), self.variable.dtype)


class CodedBrick(NamedTuple):
    data: bytes
    distortion: Distortion


class BrickSamples:
    """A brick's planes, and for each its holes, its minimum and maximum, and its centre."""

    def __init__(self, planes: Planes, parameters: CodingParameters) -> None:
        self.planes, self.parameters = planes, parameters
        found = [find_holes(plane, parameters.fills) for plane in planes]
        self.holes = [holes for holes, _ in found]
        self.extrema = np.array([extrema for _, extrema in found])
        self.centres = np.array(list(map(_centre, planes, self.holes, self.extrema)))
        self.amplitude = max(float(high) - float(low) for low, high in self.extrema)
        self.count = sum(
            plane.size - (0 if holes is None else int(np.count_nonzero(holes)))
            for plane, holes in zip(planes, self.holes, strict=True)
        )
        """How many samples are valid."""

    @property
    def approximable(self) -> bool:
        """Whether there is anything to approximate, within what float64 holds."""
        fits = magnitude_of(self.extrema) < largest_approximable(self.extrema.dtype)
        has_data = all(holes is None or not holes.all() for holes in self.holes)
        return self.amplitude > 1e-290 and fits and has_data

    @cached_property
    def exact(self) -> CodedBrick:
        """The brick by the exact method, which every other method may fall back on."""
        return CodedBrick(exact.write(self.planes), Distortion(count=self.count))

    @cached_property
    def coded_holes(self) -> list[bytes]:
        return [
            b"" if holes is None else encode_holes(plane, holes)
            for plane, holes in zip(self.planes, self.holes, strict=True)
        ]

    @cached_property
    def has_few_values(self) -> bool:
        """Whether values recur and lie far apart, as after a coarse quantisation."""
        some = subsample(self.planes[0], self.holes[0])
        distinct = np.unique(some).astype(np.float64)
        spread = self.extrema.dtype.kind == "f" or (np.diff(distinct) > 1).all()
        return len(distinct) < len(some) / 16 and bool(spread)


def subsample(values: np.ndarray, holes: np.ndarray | None = None) -> np.ndarray:
    """Up to a few thousand valid samples from all over an array."""
    stride = max(1, round((values.size / 2000) ** (1 / values.ndim))) | 1
    lattice = tuple(slice(min(stride, side) // 2, None, stride) for side in values.shape)
    return values[lattice].reshape(-1) if holes is None else values[lattice][~holes[lattice]]


def _centre(values: np.ndarray, holes: np.ndarray | None, extrema: np.ndarray) -> np.generic:
    """The centre is about the median, so that tiles of background are empty."""
    some = subsample(values, holes)
    return np.partition(some, len(some) // 2)[len(some) // 2] if len(some) else extrema[0]
