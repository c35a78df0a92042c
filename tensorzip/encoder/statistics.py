"""A first pass over the bricks: the data's range, its holes, and a sample of its coefficients."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick import flat
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters, subsample
from tensorzip.codec.brick.sampling import Spectrum
from tensorzip.codec.distortion import COUNT, SQUARES, TOTAL, error_table, errors_of
from tensorzip.codec.rounding import magnitude_of, work_dtype
from tensorzip.core.caching import cached_property
from tensorzip.core.neighbours import Neighbours, joined, take_runs
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.parallel.workers import LazyBox, Workers

KNOWN_SENTINELS = (
    -999,
    -999.9,
    -999.99,
    -9999,
    -9999.9,
    -99999,
    9999,
    99999,
    -32767,
    -32768,
    32767,
    65535,
)
KNOWN_SENTINEL_GAP = 4
ANY_SENTINEL_GAP = 1000
"""How far from all other samples, in their range, a value must lie to be taken for a fill value."""
MOST_SENTINELS = 8
FEW_SAMPLES = 1 << 21
"""Below this the pass is mostly Python, and threads would only wait for each other's GIL."""


class Wanted(NamedTuple):
    """Which statistics to gather beyond the range, since each costs time."""

    spectrum: Callable[[BrickSamples], Spectrum | None] | None = None
    norm: bool = False
    neighbours: float = 0.0
    """The share of the samples at which to take runs of neighbours."""
    frames: bool = False
    flat_size: bool = False


class BrickStatistics(NamedTuple):
    extrema: np.ndarray
    """Each plane's minimum and maximum, which are NaN if it has no valid sample."""
    valid: int
    subsample: np.ndarray
    spectrum: Spectrum | None
    norm: float
    """The norm of the valid samples, in the units that users see."""
    neighbours: list[Neighbours]
    frames: np.ndarray | None
    """The count, the mean and the standard deviation of each frame of the first plane."""
    flat_size: int
    """The bytes of the brick's smallest form."""


@dataclass(frozen=True)
class Statistics:
    bricks: list[BrickStatistics]
    sentinels: tuple[float, ...]

    @cached_property
    def valid(self) -> int:
        return sum(brick.valid for brick in self.bricks)

    @cached_property
    def extrema(self) -> tuple[float, float]:
        if not self.valid:
            return 0.0, 0.0
        return _widest(np.concatenate([brick.extrema for brick in self.bricks]))

    @property
    def range(self) -> float:
        low, high = self.extrema
        return min(high - low, float(np.finfo(np.float64).max))

    def plane_extrema(self, index: int) -> tuple[float, float]:
        return _widest(np.array([brick.extrema[index] for brick in self.bricks]))

    def neighbours(self, index: int) -> Neighbours:
        return joined([brick.neighbours[index] for brick in self.bricks])


def _widest(extrema: np.ndarray) -> tuple[float, float]:
    return float(np.fmin.reduce(extrema[:, 0])), float(np.fmax.reduce(extrema[:, 1]))


def gather_statistics(
    bricks: BrickSet, parameters: CodingParameters, wanted: Wanted, workers: Workers
) -> Statistics:
    """Read every brick, and again if an extreme value turns out to be an undeclared fill value."""
    if workers.shares_memory and bricks.variable.samples < FEW_SAMPLES:
        workers = Workers(1)

    def once(sentinels: tuple[float, ...]) -> Statistics:
        found = bricks.map(workers, _of_brick, replace(parameters, sentinels=sentinels), wanted)
        return Statistics(list(found), sentinels)

    statistics, variable = once(()), bricks.variable
    while (
        variable.dtype.itemsize > 1
        and not variable.video
        and len(statistics.sentinels) < MOST_SENTINELS
    ):
        some = np.concatenate([brick.subsample for brick in statistics.bricks])
        low, high = statistics.extrema
        inner = some[(low < some) & (some < high)]
        inner = inner if inner.size else np.array([min(low, high, key=abs)])
        suspects = _sentinels(statistics.extrema, (inner.min(), inner.max()), variable.dtype)
        if not suspects:
            break
        # The sample may have missed values between the suspects and the rest.
        trial = once((*statistics.sentinels, *suspects))
        confirmed = _sentinels(suspects, trial.extrema, variable.dtype) if trial.valid else ()
        if not confirmed:
            break
        statistics = trial if confirmed == suspects else once((*statistics.sentinels, *confirmed))
    return statistics


def _sentinels(
    values: tuple[float, ...], others: tuple[float, float], dtype: np.dtype
) -> tuple[float, ...]:
    low, high = map(float, others)
    # Beside a constant, only a value that is no measurement of anything stands out.
    spread = high - low or 1e6 * max(abs(high), 1)

    def stands_apart(value: float) -> bool:
        known = any(math.isclose(value, each, rel_tol=1e-6) for each in KNOWN_SENTINELS)
        general = ANY_SENTINEL_GAP if dtype.kind == "f" or abs(value) > 1e9 else math.inf
        return max(low - value, value - high) > spread * (KNOWN_SENTINEL_GAP if known else general)

    return tuple(filter(stands_apart, values))


def _of_brick(lazy_box: LazyBox, parameters: CodingParameters, wanted: Wanted) -> BrickStatistics:
    samples = BrickSamples(lazy_box.load(), parameters)
    first, holes = samples.planes[0], samples.holes[0]
    extrema = samples.extrema.astype(np.float64)
    for row, each in zip(extrema, samples.holes, strict=True):
        if each is not None and each.all():
            row[:] = np.nan
    some = subsample(first, holes)
    return BrickStatistics(
        extrema,
        samples.count,
        some[:: max(1, len(some) // 200)].astype(np.float64),
        wanted.spectrum(samples) if wanted.spectrum else None,
        _norm(samples) if wanted.norm else 0.0,
        _neighbours(samples, lazy_box, wanted.neighbours) if wanted.neighbours else [],
        _frame_moments(samples) if wanted.frames and samples.approximable else None,
        flat.size(samples) if wanted.flat_size else 0,
    )


def _neighbours(samples: BrickSamples, lazy_box: LazyBox, share: float) -> list[Neighbours]:
    variable = lazy_box.variable
    boxes, shapes = variable.plane_boxes(lazy_box.box), variable.plane_shapes
    return list(map(take_runs, samples.planes, samples.holes, boxes, shapes, repeat(share)))


def _frame_moments(samples: BrickSamples) -> np.ndarray:
    unit, centre = samples.amplitude, samples.centres[0]
    plane, work = samples.planes[0], work_dtype(samples.extrema)
    deviations = errors_of(np.broadcast_to(centre, plane.shape), plane, samples.holes[0], work)
    table = error_table(deviations, samples.holes[0], unit, 0)
    means = table[TOTAL] / np.maximum(table[COUNT], 1)
    variances = np.maximum(table[SQUARES] / np.maximum(table[COUNT], 1) - means**2, 0)
    return np.array([table[COUNT], means * unit + float(centre), np.sqrt(variances) * unit])


def _norm(samples: BrickSamples) -> float:
    variable, norms = samples.parameters.variable, []
    for plane, holes, extrema in zip(samples.planes, samples.holes, samples.extrema, strict=True):
        largest = magnitude_of(extrema.astype(np.float64) * variable.scale + variable.offset) or 1.0
        values = np.array(plane if holes is None else plane[~holes], np.float64).reshape(-1)
        values *= variable.scale
        values += variable.offset
        values /= largest
        norms.append(largest * math.sqrt(values @ values))
    return math.hypot(*norms)
