"""Encoding a brick in two stages: plan its tiles once, then code them at any step nearby."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tensorzip.codec import brick
from tensorzip.codec.brick import Layout, exact_brick
from tensorzip.codec.colour import decorrelated
from tensorzip.codec.corrections import DRIFT, correct, find_corrections, tolerance
from tensorzip.codec.effort import Effort
from tensorzip.codec.forecast import Forecast, after_rounding, forecast, position_of, step_at
from tensorzip.codec.holes import encode_holes, fill_smoothly, find_holes, storable_fills
from tensorzip.codec.kernels.arrays import write_integers
from tensorzip.codec.kernels.entropy import Writer
from tensorzip.codec.kernels.fit import fit_tiles
from tensorzip.codec.kernels.search import choose_tiles
from tensorzip.codec.kernels.sizes import size_histogram
from tensorzip.codec.kernels.tile_coding import write_tiles
from tensorzip.codec.rounding import (
    Error,
    largest_approximable,
    magnitude_of,
    measure,
    to_samples,
    total_error,
)
from tensorzip.dataset import Planes, Variable

QUANTISER_STEP = {True: 1.3, False: 0.9}
"""The trellis's step, and plain rounding's, for a nominal step of 1."""
# Nominal steps as shares of a brick's amplitude.
FINEST_PLANNED = 2.0**-16
"""float32 resolves no finer step, so the search stops here and the cores need float64."""
FINEST_CODED = 2.0**-42
COARSEST = 2.0**12
PLAN_REACH = 2.5
"""A plan serves steps up to this factor from its own."""
LONGEST_TILE = 256


@dataclass(frozen=True)
class Recipe:
    """What the bricks of one variable share."""

    variable: Variable
    effort: Effort
    unit: float = 1.0
    """Of forecasts and squared errors."""
    bound: float | None = None
    """On each sample's error, in stored units."""
    sentinels: tuple[float, ...] = ()
    """Fill values that the source does not declare."""

    @cached_property
    def fills(self) -> np.ndarray:
        return storable_fills((*self.variable.fill_values, *self.sentinels), self.variable.dtype)


class Coded(NamedTuple):
    data: bytes
    error: Error


class Samples:
    """A brick's planes, with their holes and marks."""

    def __init__(self, planes: Planes, recipe: Recipe) -> None:
        self.planes, self.recipe = planes, recipe
        self.holes, ends = zip(*(find_holes(plane, recipe.fills) for plane in planes), strict=True)
        self.marks = np.array(
            [
                [*each, _typical(plane, holes, each)]
                for plane, holes, each in zip(planes, self.holes, ends, strict=True)
            ]
        )
        self.amplitude = max(float(high) - float(low) for low, high, _ in self.marks)
        self.count = sum(
            plane.size - (0 if holes is None else int(np.count_nonzero(holes)))
            for plane, holes in zip(planes, self.holes, strict=True)
        )

    @property
    def approximable(self) -> bool:
        """Whether there is anything to approximate, within what float64 holds."""
        limit = largest_approximable(self.marks.dtype)
        has_data = all(holes is None or not holes.all() for holes in self.holes)
        return self.amplitude > 1e-290 and max(map(magnitude_of, self.marks)) < limit and has_data

    @cached_property
    def exact(self) -> Coded:
        return Coded(exact_brick(self.planes), Error(count=self.count))

    @cached_property
    def coded_holes(self) -> list[bytes]:
        return [
            b"" if holes is None else encode_holes(plane, holes)
            for plane, holes in zip(self.planes, self.holes, strict=True)
        ]

    def in_steps(self, step: float, precision: type) -> list[np.ndarray]:
        """The planes as tiles see them: centred, scaled, without holes and decorrelated."""
        work = Layout(brick.TILES, self.marks, double=precision is np.float64).work
        result = []
        for plane, holes, marks in zip(self.planes, self.holes, self.marks, strict=True):
            with np.errstate(invalid="ignore", over="ignore"):
                values = np.subtract(plane, float(marks[2]), dtype=work, order="C")
                values *= 1 / step
                values = values.astype(precision, copy=False)
            if holes is not None:
                fill_smoothly(values, holes)
            result.append(values)
        return decorrelated(result, self.recipe.variable.colour)

    def mended(
        self, layout: Layout, planes: list[np.ndarray], writer: Writer, drift: float
    ) -> Coded:
        """The brick whose approximation is `planes`, with the holes and any corrections."""
        recipe, layout = self.recipe, replace(layout, holes=self.coded_holes)
        if recipe.bound is not None:
            # A bound far beyond the samples corrects nothing, and its step could overflow.
            bound = min(recipe.bound, 1e6 * max(map(magnitude_of, self.marks)))
            layout.allowed = min(
                tolerance(bound, marks, recipe.fills, drift, layout.work) for marks in self.marks
            )
            if layout.allowed < bound / 4:
                return self.exact
        errors = []
        for plane, values, holes, marks in zip(
            self.planes, planes, self.holes, self.marks, strict=True
        ):
            if layout.allowed:
                levels = find_corrections(plane, values, marks, holes, layout.allowed)
                if levels is None:
                    return self.exact
                write_integers(writer, levels, "correction")
                correct(values, levels, marks, layout.allowed)
            decoded = to_samples(values, marks[:2], recipe.fills)
            errors.append(measure(plane, decoded, holes, recipe.unit, layout.work))
        stream = writer.finish() if layout.method == brick.TILES or layout.allowed else b""
        return self._or_exact(Coded(layout.pack() + stream, total_error(errors)))

    def _or_exact(self, coded: Coded) -> Coded:
        """Near lossless, or with few distinct values, exact samples can be the smaller ones."""
        recipe, (squares, largest, count) = self.recipe, coded.error
        if recipe.bound is not None and not largest <= recipe.bound:
            return self.exact
        whole = self.marks.dtype.kind != "f"
        nearly_exact = whole and math.sqrt(squares / count) * recipe.unit < 0.45
        bulky = 2 * len(coded.data) > sum(plane.nbytes for plane in self.planes)
        if bulky or (8 * len(coded.data) > count / 8 and (nearly_exact or self._has_few_values)):
            return min(self.exact, coded, key=lambda each: len(each.data))
        return coded

    @cached_property
    def _has_few_values(self) -> bool:
        """Whether values recur and lie far apart, as after a coarse quantisation."""
        some = some_of(self.planes[0], self.holes[0])
        distinct = np.unique(some).astype(np.float64)
        spread = self.marks.dtype.kind == "f" or (np.diff(distinct) > 1).all()
        return len(distinct) < len(some) / 16 and bool(spread)

    def flat(self) -> Coded:
        """The smallest brick there is: each plane at its centre."""
        if not self.approximable:
            return self.exact
        layout = Layout(brick.FLAT, self.marks)
        planes: list[np.ndarray] = [
            np.full(p.shape, m[2], layout.work)
            for p, m in zip(self.planes, self.marks, strict=True)
        ]
        return self.mended(layout, planes, Writer(), 0.0)

    def on_model(self, planes: list[np.ndarray], drift: float) -> Coded:
        if not self.approximable:
            return self.exact
        layout = Layout(brick.MODEL, self.marks, double=self.recipe.bound is not None)
        return self.mended(layout, [plane.astype(layout.work) for plane in planes], Writer(), drift)


class Plan:
    """A brick's tiles and factors, chosen for the step at a position of the forecast's grid."""

    def __init__(self, samples: Samples, position: float) -> None:
        recipe = samples.recipe
        self.samples, self.wanted = samples, position
        self.tiles: list[tuple[bytes, np.ndarray, np.ndarray]] = []
        self.forecast = Forecast.nothing()
        if not samples.approximable:
            return
        finest = position_of(FINEST_PLANNED * samples.amplitude, recipe.unit)
        self.double = position < finest + (0 if recipe.bound is None else 16)
        self.step = step_at(min(max(position, finest), finest + 100), recipe.unit)
        counts = np.zeros(1)
        for index, values in enumerate(samples.in_steps(self.step, self.precision)):
            tree, spectra = choose_tiles(
                values.astype(np.float32, copy=False), self._largest_tile(), recipe.effort
            )
            cores, factors = fit_tiles(
                values.reshape(-1),
                values.shape,
                tree,
                recipe.effort.fibres_per_column,
                recipe.effort.relaxations,
                self._leeway(index, values),
                None if self.double else spectra,
            )
            self.tiles.append((tree, factors, cores))
            counts = counts + size_histogram(cores)
        self.forecast = brick_forecast(
            recipe, counts, self.step, samples.count, round(counts.sum())
        )

    @property
    def precision(self) -> type:
        return np.float64 if self.double else np.float32

    def code(self, position: float) -> Coded:
        """The brick at any position, with −inf for exact and +inf for flat."""
        samples, recipe = self.samples, self.samples.recipe
        nominal = step_at(position, recipe.unit)
        if not samples.approximable or nominal < FINEST_CODED * samples.amplitude:
            return samples.exact
        if nominal > COARSEST * samples.amplitude:
            return samples.flat()
        if abs(position - self.wanted) > 4 * math.log2(PLAN_REACH):
            return Plan(samples, position).code(position)
        passes = recipe.effort.trellis_passes
        code = brick.step_code(nominal * QUANTISER_STEP[passes > 0])
        layout = Layout(brick.TILES, samples.marks, code, passes > 0, self.double)
        writer = Writer()
        planes = [
            write_tiles(writer, plane.shape, *tiles, layout.step / self.step, passes)
            for plane, tiles in zip(samples.planes, self.tiles, strict=True)
        ]
        drift = 0.0
        if recipe.bound is not None:
            largest = float(max(max(plane.max(), -plane.min()) for plane in planes))
            drift = DRIFT[self.precision] * layout.step * largest
        planes = layout.in_source_units(planes, recipe.variable.colour)
        return samples.mended(layout, planes, writer, drift)

    def _largest_tile(self) -> tuple[int, ...]:
        variable, side = self.samples.recipe.variable, self.samples.recipe.effort.largest_side
        # What stands still in a video gains from every further frame that its tile spans.
        first = LONGEST_TILE if variable.bits else side
        return (first,) + (side,) * (len(variable.shape) - 1)

    def _leeway(self, index: int, values: np.ndarray) -> np.ndarray | None:
        """Holes may take any value, and samples at either end of the range any beyond it."""
        samples = self.samples
        plane, holes, ends = samples.planes[index], samples.holes[index], samples.marks[index, :2]
        if not samples.recipe.effort.relaxations or samples.recipe.variable.colour.startswith(
            "RGB"
        ):
            return None
        some = some_of(plane)
        if (
            holes is None
            and np.count_nonzero((some == ends[0]) | (some == ends[1])) < 0.02 * some.size
        ):
            return None
        leeway = np.stack([values, values])
        for bounds, end, beyond in zip(leeway, ends, (-1e30, 1e30), strict=True):
            np.copyto(
                bounds, beyond, where=plane == end if holes is None else holes | (plane == end)
            )
        return leeway


def brick_forecast(
    recipe: Recipe, counts: np.ndarray, step: float, valid: int, samples: int
) -> Forecast:
    """For a brick whose coefficients, in units of `step`, are distributed like `counts`."""
    error, size = forecast(counts, position_of(step, recipe.unit), recipe.effort.trellis_passes > 0)
    error *= valid / counts.sum()
    if recipe.variable.dtype.kind != "f":
        error = after_rounding(error, valid, recipe.unit)
    return Forecast(error, size * (samples / counts.sum()))


def some_of(values: np.ndarray, holes: np.ndarray | None = None) -> np.ndarray:
    """Up to a few thousand valid samples from all over an array."""
    stride = max(1, round((values.size / 2000) ** (1 / values.ndim))) | 1
    lattice = tuple(slice(min(stride, side) // 2, None, stride) for side in values.shape)
    return values[lattice].reshape(-1) if holes is None else values[lattice][~holes[lattice]]


def _typical(values: np.ndarray, holes: np.ndarray | None, ends: np.ndarray) -> np.generic:
    """About the median, so that tiles of background are empty."""
    some = some_of(values, holes)
    return np.partition(some, len(some) // 2)[len(some) // 2] if len(some) else ends[0]
