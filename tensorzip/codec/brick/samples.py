"""A brick as the encoder gets it: its samples, and the parameters that it is coded with."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick import exact, exact_cells
from tensorzip.codec.brick.scaling import Scaling
from tensorzip.codec.distortion import Distortion, error_table, no_errors
from tensorzip.codec.effort import Effort
from tensorzip.codec.exact import least_exact_size
from tensorzip.codec.holes import encode_holes, fill_smoothly, find_holes, storable_fills
from tensorzip.codec.kernels.passes import centred
from tensorzip.codec.motion.effort import MotionEffort
from tensorzip.codec.rounding import largest_approximable, magnitude_of, work_dtype
from tensorzip.core.caching import cached_property
from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.regions import Shape

OUTLYING_SHARE = 0.002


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
    channel_axes: tuple[int | None, ...] = (None,) * 4
    """For each plane, the axis along which errors are also measured index by index."""
    least_saving: float = 0.0
    """A lossy brick must be smaller than the exact one by this share, or it is stored exactly."""
    motion: MotionEffort | None = None
    """It is given for the large bricks in which motion is looked for."""
    exact_cell: Shape = ()
    """The shape of the cells into which such a brick is cut if it is stored exactly."""

    @cached_property
    def fills(self) -> np.ndarray:
        return storable_fills((*self.variable.fill_values, *self.sentinels), self.variable.dtype)


class CodedBrick(NamedTuple):
    data: bytes
    distortion: Distortion


class BrickSamples:
    """A brick's planes, and for each its holes, its minimum and maximum, and its centre.

    A subclass stands for a target that needs more than a step: it says how the planes are scaled,
    and which samples must be exceptions.
    """

    scalings: Sequence[Scaling] = ()

    def __init__(self, planes: Planes, parameters: CodingParameters) -> None:
        self.planes, self.parameters = planes, parameters
        found = [find_holes(plane, parameters.fills, parameters.variable) for plane in planes]
        self.missing = [holes for holes, _ in found]
        """For each plane, the samples that are not data, if it has any."""
        self.holes = list(self.missing)
        """Those, and any others that are kept exactly by a mask."""
        self.extrema = np.array([extrema for _, extrema in found])
        self.count = sum(
            plane.size - (0 if holes is None else int(np.count_nonzero(holes)))
            for plane, holes in zip(planes, self.missing, strict=True)
        )
        """How many samples are valid."""

    def keep(self, values: Sequence[float]) -> None:
        """Make holes of the samples that have these values. They still count as valid."""
        fills = np.append(self.parameters.fills, storable_fills(values, self.extrema.dtype))
        for index, (plane, (low, high)) in enumerate(zip(self.planes, self.extrema, strict=True)):
            if any(low <= value <= high for value in values):
                self.holes[index], self.extrema[index] = find_holes(
                    plane, fills, self.parameters.variable
                )

    @cached_property
    def centres(self) -> np.ndarray:
        return np.array(list(map(_centre, self.planes, self.holes, self.extrema)))

    @cached_property
    def amplitude(self) -> float:
        """The widest range among the centred planes."""
        return max(float(high) - float(low) for low, high in self.extrema)

    @cached_property
    def approximable(self) -> bool:
        """Whether there is anything to approximate, within what float64 holds."""
        fits = magnitude_of(self.extrema) < largest_approximable(self.extrema.dtype)
        has_data = any(holes is None or not holes.all() for holes in self.holes)
        return fits and has_data and self.amplitude > 1e-290

    @property
    def has_guarantee(self) -> bool:
        """Whether single samples are promised something, which must hold on any machine."""
        return self.parameters.bound is not None

    def in_steps(self, index: int, step: float, double: bool) -> np.ndarray:
        """A plane as a transform sees it: centred, in units of `step`, and without holes."""
        work = np.float64 if double else work_dtype(self.extrema)
        plane, centre = self.planes[index], float(self.centres[index])
        values = np.empty(plane.shape, np.float64 if double else np.float32)
        centred(plane, centre, 1 / step, work, values)
        if (holes := self.holes[index]) is not None:
            fill_smoothly(values, holes)
        return values

    def exceptions(
        self, index: int, values: np.ndarray, errors: np.ndarray, drift: float
    ) -> np.ndarray:
        """The flat indices of the samples of a plane that must be stored exactly.

        `values` is the approximation, which may move by `drift` on another machine.
        """
        return np.empty(0, np.intp)

    def distortion(self, errors: Sequence[np.ndarray] | None = None) -> Distortion:
        """The distortion that each plane's errors add up to, or that of exact samples."""
        unit, axes = self.parameters.unit, self.parameters.channel_axes
        if errors is None:
            return Distortion.of(map(no_errors, (p.shape for p in self.planes), self.missing, axes))
        return Distortion.of(map(error_table, errors, self.missing, repeat(unit), axes))

    @cached_property
    def exact(self) -> CodedBrick:
        """The brick by the exact method, which every other method may fall back on."""
        variable, cell = self.parameters.variable, self.parameters.exact_cell
        if cell and any(map(operator.lt, cell, self.planes[0].shape)):
            return CodedBrick(exact_cells.write(self.planes, variable, cell), self.distortion())
        return CodedBrick(exact.write(self.planes), self.distortion())

    def or_exact(self, coded: CodedBrick) -> CodedBrick:
        """Exact samples can be the smaller ones: near lossless, or with few distinct values."""
        size = len(coded.data) / (1 - self.parameters.least_saving)
        return (
            self.exact if size > self._least_exact_size and size >= len(self.exact.data) else coded
        )

    @cached_property
    def _least_exact_size(self) -> float:
        return sum(map(least_exact_size, self.planes))

    @cached_property
    def coded_holes(self) -> list[bytes]:
        return [
            b"" if holes is None else encode_holes(plane, holes)
            for plane, holes in zip(self.planes, self.holes, strict=True)
        ]


def subsample(values: np.ndarray, holes: np.ndarray | None = None) -> np.ndarray:
    """Up to a few thousand valid samples from all over an array."""
    lattice = _lattice(values.shape)
    return values[lattice].reshape(-1) if holes is None else values[lattice][~holes[lattice]]


def bulk_of(some: np.ndarray) -> tuple[float, float]:
    """The range of a few thousand samples, without any outliers."""
    ordered, skipped = np.sort(some), round(OUTLYING_SHARE * (some.size - 1))
    return float(ordered[skipped]), float(ordered[-1 - skipped])


@lru_cache(64)
def _lattice(shape: Shape) -> tuple[slice, ...]:
    stride = max(1, round((math.prod(shape) / 2000) ** (1 / len(shape)))) | 1
    return tuple(slice(min(stride, side) // 2, None, stride) for side in shape)


def _centre(values: np.ndarray, holes: np.ndarray | None, extrema: np.ndarray) -> np.generic:
    """The centre is about the median, so that tiles of background are empty."""
    some = subsample(values, holes)
    return np.partition(some, len(some) // 2)[len(some) // 2] if len(some) else extrema[0]
