"""Encoding a variable to a quality target, brick by brick."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from tensorzip.codec.brick import exact, tiles
from tensorzip.codec.brick.forecast import LOG_STEPS, log_step_of
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, CodingParameters
from tensorzip.codec.brick.tiles import TilePlan
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.rounding import Distortion, total_distortion
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Variable
from tensorzip.core.metrics import peak_of
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.rate_control import Budget, control_rate
from tensorzip.encoder.statistics import Statistics, Wanted, gather_statistics
from tensorzip.parallel.workers import LazyBox, Workers

# An error lands between these shares of its target's square: 0.095 dB and 0.002 dB below it. The
# upper margin allows for a decoder whose BLAS rounds differently.
ERROR_WINDOW = (0.9784, 0.9995)
LEAST_SIZE = 0.982
MOST_CARRIED = 0.25
"""How much of its own allowance a layer of a stream may add from what earlier layers left."""
BOUND_STEP = 2.25
"""The step that makes most bricks smallest, as a multiple of the pointwise bound."""
FEW_BITS = 0.25
"""A brick with fewer bits a sample than this also tries larger steps."""


def stored_bound(variable: Variable, settings: Settings) -> float | None:
    if settings.max_error is None:
        return None
    # Rounding in the user's own stored × scale + offset must not take a sample over the bound.
    return settings.max_error / abs(variable.scale) * (1 if variable.scale == 1 else 1 - 1e-6)


def must_be_exact(variable: Variable, settings: Settings) -> bool:
    bound = stored_bound(variable, settings)
    no_room = bound is not None and (bound == 0 or (bound < 1 and variable.dtype.kind != "f"))
    return (
        variable.exact
        or variable.dtype.kind == "b"
        or no_room
        or 0 in (settings.rmse, settings.rel_error)
    )


def summarise(
    length: int,
    distortion: Distortion,
    unit: float,
    peak: float,
    samples: int,
    sentinels: tuple[float, ...],
) -> Summary:
    rmse = unit * math.sqrt(distortion.squares / distortion.count) if distortion.count else 0.0
    return Summary(
        length, rmse, distortion.largest, peak, samples - distortion.count, sentinels=sentinels
    )


class TargetEncoder:
    """Encodes a variable, whole or layer by layer, and keeps account of its error."""

    def __init__(self, variable: Variable, settings: Settings, workers: Workers) -> None:
        self._variable, self._settings, self._workers = variable, settings, workers
        self._parameters = CodingParameters(
            variable, EFFORTS[settings.effort], bound=stored_bound(variable, settings)
        )
        self._exact = must_be_exact(variable, settings)
        self._distortion, self._length, self._samples = Distortion(), 0, 0
        self._minimum, self._maximum, self._norm = math.inf, -math.inf, 0.0
        self.choice = ""
        """What was chosen, where the settings name no target."""

    def statistics(self, bricks: BrickSet) -> Statistics | None:
        settings, variable = self._settings, self._variable
        if self._exact:
            return None
        default = settings.target is None and settings.max_error is None
        wanted = Wanted(
            spectrum=default or settings.target is not None,
            norm=settings.target == "rel_error",
            runs=default
            and variable.dtype.kind != "f"
            and not variable.colour
            and not self._length,
            flat_size=settings.targets_size,
        )
        statistics = gather_statistics(bricks, self._parameters, wanted, self._workers)
        if statistics.valid:
            self._minimum, self._maximum = (
                min(self._minimum, statistics.extrema[0]),
                max(self._maximum, statistics.extrema[1]),
            )
        self._norm = math.hypot(self._norm, *(brick.norm for brick in statistics.bricks))
        # The layers of a video share one unit, whatever their ranges.
        unit = 2.0**variable.bits if variable.bits else min(max(statistics.range, 1e-280), 1e290)
        self._parameters = replace(self._parameters, unit=unit, sentinels=statistics.sentinels)
        if wanted.runs and statistics.has_labels and (statistics.range or not variable.video):
            self._exact, self.choice = True, "lossless, as it holds labels or a mask"
        return statistics

    def encode(
        self,
        bricks: BrickSet,
        statistics: Statistics | None,
        room: int = 0,
        stored_size: Callable[[int, int], int] = lambda number, size: size,
    ) -> Iterator[bytes]:
        """For a size target, `room` is what the bricks may add to the size of their flat forms."""
        self._length += bricks.variable.shape[0]
        self._samples += bricks.variable.samples
        for coded in self._coded(bricks, statistics, room, stored_size):
            self._distortion = total_distortion((self._distortion, coded.distortion))
            yield coded.data

    def summary(self) -> Summary:
        parameters = self._parameters
        peak = peak_of(self._variable, self._range)
        return summarise(
            self._length,
            self._distortion,
            parameters.unit,
            peak,
            self._samples,
            parameters.sentinels,
        )

    @property
    def _range(self) -> float:
        return min(max(self._maximum - self._minimum, 0.0), 1.7e308)

    def _coded(
        self,
        bricks: BrickSet,
        statistics: Statistics | None,
        room: int,
        stored_size: Callable[[int, int], int],
    ) -> Iterator[CodedBrick]:
        parameters, workers = self._parameters, self._workers
        if self._exact or statistics is None:
            return bricks.map(workers, _exact, parameters)
        if self._settings.targets_size:
            flat_sizes = [
                stored_size(number, each.flat_size) for number, each in enumerate(statistics.bricks)
            ]

            def cost(number: int, coded: CodedBrick) -> float:
                return max(stored_size(number, len(coded.data)) - flat_sizes[number], 0)

            budget = Budget(
                LEAST_SIZE * (room + sum(flat_sizes)) - sum(flat_sizes), room, cost, is_size=True
            )
            return control_rate(bricks, statistics, parameters, budget, workers)
        if self._settings.target is None and parameters.bound is not None:
            return bricks.map(workers, _bounded, parameters)
        count = self._distortion.count + statistics.valid
        each = min(self._rmse(count) / parameters.unit, 1e6) ** 2
        if each < 1e-32:
            return bricks.map(workers, _exact, parameters)
        low, high = (share * each * count - self._distortion.squares for share in ERROR_WINDOW)
        excess = max(high - (1 + MOST_CARRIED) * each * statistics.valid, 0)
        coarsest = math.inf if parameters.bound is None else _bound_log_step(parameters)
        budget = Budget(
            low - excess,
            high - excess,
            lambda _, coded: coded.distortion.squares,
            coarsest=coarsest,
        )
        return control_rate(bricks, statistics, parameters, budget, workers)

    def _rmse(self, count: int) -> float:
        """The target in stored units."""
        settings, variable = self._settings, self._variable
        if settings.psnr is not None:
            return peak_of(variable, self._range) * 10 ** (-settings.psnr / 20)
        if settings.rmse is not None:
            return settings.rmse / abs(variable.scale)
        if settings.rel_error is not None:
            return settings.rel_error * self._norm / math.sqrt(max(count, 1)) / abs(variable.scale)
        coarse = variable.dtype.itemsize == 1 or variable.colour.startswith("YUV")
        self.choice = f"RMSE {'1' if coarse else '0.1'}% of the range"
        return self._range * (0.01 if coarse else 0.001)


def _exact(lazy_box: LazyBox, parameters: CodingParameters) -> CodedBrick:
    planes = lazy_box.load()
    return CodedBrick(exact.write(planes), Distortion(count=sum(plane.size for plane in planes)))


def _bound_log_step(parameters: CodingParameters) -> float:
    assert parameters.bound is not None
    tolerance = (
        parameters.bound
        if parameters.variable.dtype.kind == "f"
        else math.floor(parameters.bound) + 0.5
    )
    return min(
        log_step_of(BOUND_STEP * min(tolerance, 1e300), parameters.unit), float(LOG_STEPS[-1])
    )


def _bounded(lazy_box: LazyBox, parameters: CodingParameters) -> CodedBrick:
    """The smallest of a few steps: a larger one needs fewer coefficients but more corrections."""
    log_step = _bound_log_step(parameters)
    plan = TilePlan(BrickSamples(lazy_box.load(), parameters), log_step)
    best = tiles.write(plan, log_step)
    # Where bits are many, the size hardly depends on the step. Where they are few, tries are cheap.
    while 8 * len(best.data) < FEW_BITS * plan.samples.count:
        log_step += 1
        coded = tiles.write(plan, log_step)
        if len(coded.data) > 0.99 * len(best.data):
            return min(best, coded, key=lambda each: len(each.data))
        best = coded
    return best
