"""Rate control: finding the steps at which some bricks add up to a total error or a total size.

Bricks go in waves that fit in memory. A wave's step comes from the statistics and from the waves
before it, and its result is measured, so the bytes do not depend on the number of threads.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np

from tensorzip.codec.brick import tiles
from tensorzip.codec.brick.forecast import LOG_STEPS, Forecast, brick_forecast
from tensorzip.codec.brick.motion import plan_brick
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, CodingParameters
from tensorzip.codec.brick.tiles import TilePlan
from tensorzip.codec.distortion import Distortion
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.statistics import BrickStatistics, Statistics
from tensorzip.parallel.workers import LazyBox, Workers

WAVE_BYTES = 128 << 20
WAVE_BRICKS = 16
LATER_SLACK = 0.06
"""The share of what the later waves will add by which a wave may miss."""
FORECAST_ERROR = 0.08
LEFT_BY_MOTION = 0.8
"""About the share of the sampled spectrum's error that is left where motion is followed."""
REACH = 1.0
"""How far, in log steps, some bricks may stray from the rest to make up a small miss."""
ROUNDS = 12
PLAN_SHIFTS = (0, 0, 1.5, -1.5, 3, -3)
"""With few coefficients, the cost can jump over its window. Tiles that are planned again, this far
from the log step that was found, jump elsewhere."""


@dataclass(frozen=True)
class Budget:
    """The sum of `cost` over the bricks never passes `high`, and should reach `low`."""

    low: float
    high: float
    cost: Callable[[int, CodedBrick], float]
    """The cost of a numbered brick. An exact brick has no error, and a flat one no size."""
    is_size: bool = False
    coarsest: float = math.inf
    """The log step beyond which corrections would cost more than the larger step saves."""

    def curve(self, forecast: Forecast) -> np.ndarray:
        return forecast.size if self.is_size else forecast.error

    def solve(self, curve: np.ndarray, value: float) -> float:
        """The log step at which a forecast takes `value`."""
        order = slice(None, None, -1 if self.is_size else 1)
        logs = np.maximum.accumulate(np.log(curve[order] + 1e-300))
        return min(
            float(np.interp(math.log(max(value, 1e-300)), logs, LOG_STEPS[order])), self.coarsest
        )


def control_rate(
    bricks: BrickSet,
    statistics: Statistics,
    parameters: CodingParameters,
    budget: Budget,
    workers: Workers,
) -> Iterator[CodedBrick]:
    brick_bytes = max(bricks.variable.nbytes // len(bricks.boxes), 1) * (
        1 + 4 / bricks.variable.dtype.itemsize
    )
    waves = _even_runs(len(bricks.boxes), min(WAVE_BRICKS, max(2, round(WAVE_BYTES / brick_bytes))))
    guesses = np.array(
        [
            sum(budget.curve(_first_forecast(statistics.bricks[n], parameters)) for n in numbers)
            for numbers in waves
        ]
    )
    ahead = np.cumsum(guesses[::-1], axis=0)[::-1]
    spent = guessed = 0.0
    for numbers, guess, remaining in zip(waves, guesses, ahead, strict=True):
        low, high = budget.low - spent, budget.high - spent
        bias = spent / guessed if spent > 0 and guessed > 0 else 1.0
        log_step = budget.solve(remaining * bias, (low + high) / 2)
        later = max(1 - _value_at(guess, log_step) / _value_at(remaining, log_step), 0) * high
        low, high = low - later * (1 + LATER_SLACK), high - later * (1 - LATER_SLACK)
        total, coded = -math.inf, []
        planned = partial(_planned, bricks, numbers, parameters, budget, workers)
        for attempt, shift in enumerate(PLAN_SHIFTS):
            wave = planned(log_step + shift)
            better = wave.forecast_step(log_step, low, high, parameters.effort.closeness)
            # A forecast of size is too rough to overrule the first.
            if (
                not attempt
                and not budget.is_size
                and abs(better - log_step) > parameters.effort.plan_reach
            ):
                del wave
                wave, log_step = planned(better), better
            log_step = wave.settle(log_step, low, high, parameters.effort.closeness)
            if wave.total > total:
                total, coded = wave.total, wave.coded
            jumped = wave.total < low <= high < wave.highest and not wave.is_exact
            del wave
            if not jumped:
                break
        spent, guessed = spent + total, guessed + _value_at(guess, log_step)
        yield from coded


def _planned(
    bricks: BrickSet,
    numbers: range,
    parameters: CodingParameters,
    budget: Budget,
    workers: Workers,
    log_step: float,
) -> "_Wave":
    lazy_boxes = bricks.lazy_boxes(workers, numbers)
    plans = workers.keep(_plan, lazy_boxes, repeat(parameters), repeat(log_step))
    return _Wave(plans, numbers, budget, workers)


def _even_runs(total: int, longest: int) -> list[range]:
    count = -(-total // longest)
    return [range(total * i // count, total * (i + 1) // count) for i in range(count)]


def _first_forecast(brick: BrickStatistics, parameters: CodingParameters) -> Forecast:
    if brick.spectrum is None:
        return Forecast.nothing()
    counts, step, samples = brick.spectrum
    error, size = brick_forecast(parameters, counts, step, brick.valid, samples)
    return Forecast(error * (LEFT_BY_MOTION if parameters.motion else 1), size)


def _value_at(curve: np.ndarray, log_step: float) -> float:
    return math.exp(np.interp(log_step, LOG_STEPS, np.log(curve + 1e-300)))


class _Wave:
    def __init__(
        self, plans: list[TilePlan], numbers: range, budget: Budget, workers: Workers
    ) -> None:
        self._plans, self._numbers, self._budget, self._workers = plans, numbers, budget, workers
        self._curves = np.array([budget.curve(each) for each in workers.nearby(_forecast, plans)])
        self._all = list(range(len(plans)))
        self._costs = np.zeros(len(plans))
        self.coded = [CodedBrick(b"", Distortion())] * len(plans)
        self.highest = 0.0
        """The highest of the totals that were tried."""

    @property
    def is_exact(self) -> bool:
        return not any(coded.distortion.largest for coded in self.coded)

    @property
    def total(self) -> float:
        return math.fsum(self._costs)

    def forecast_step(self, log_step: float, low: float, high: float, closeness: float) -> float:
        """The log step at which the plans forecast a total in the window."""
        aim = self._aim(log_step, low, high, closeness)
        return self._budget.solve(self._curves.sum(axis=0), aim) if self._curves.any() else log_step

    def _aim(self, log_step: float, low: float, high: float, closeness: float) -> float:
        aim = high - (1 - closeness) * (high - max(low, 0))
        # In a wide window, staying near the step of the other waves matters more than its middle.
        leeway = max(high - aim - FORECAST_ERROR * aim, 0)
        return min(max(_value_at(self._curves.sum(axis=0), log_step), aim - leeway), aim + leeway)

    def settle(self, log_step: float, low: float, high: float, closeness: float) -> float:
        """Code the bricks so that their total is in the window, and return their usual step."""
        aim = self._aim(log_step, low, high, closeness)
        chosen, log_step = self._code_half(self._budget.solve(self._curves.sum(axis=0), aim), aim)
        usual, search = log_step, _StepSearch(self._budget)
        best: tuple[list[CodedBrick], np.ndarray] | None = None
        for _ in range(ROUNDS):
            self._code(chosen, log_step)
            if self.total <= high and (best is None or self.total > best[1].sum()):
                best = list(self.coded), self._costs.copy()
            self.highest = max(self.highest, self.total)
            if self.total <= high and (self.total >= low or self.is_exact):
                return usual
            fewer = self._fewest_for(chosen, log_step, self.total - aim)
            if len(fewer) < len(chosen) and search.is_new:
                chosen = fewer
            own = float(self._costs[chosen].sum())
            curve = self._curves[chosen].sum(axis=0)
            following = search.next(curve, log_step, own, own + aim - self.total)
            if abs(following - usual) > 3 * REACH and chosen != self._all:
                chosen, following, search = self._all, usual, _StepSearch(self._budget)
                search.is_new = False
            elif abs(following - log_step) < 0.01:
                break
            log_step = following
            usual = log_step if chosen == self._all else usual
        if best:
            self.coded, self._costs = best
        else:
            self._fall_back(usual, high)
        return usual

    def _code_half(self, log_step: float, aim: float) -> tuple[list[int], float]:
        """Code half of the bricks to learn the forecast's bias. Return what to code next."""
        # By the parity of their bits, so that both halves are spread along every axis.
        first = [index for index in self._all if index.bit_count() % 2 == 0]
        rest = [index for index in self._all if index not in first]
        if len(rest) < 2:
            return self._all, log_step
        self._code(first, log_step)
        if self.is_exact:
            return rest, log_step
        done, ahead = (self._curves[each].sum(axis=0) for each in (first, rest))
        bias = self.total / _value_at(done, log_step) if self.total else 1.0
        following = self._budget.solve(ahead * bias, aim - self.total)
        if abs(following - log_step) <= 1.5 * REACH:
            return rest, following
        return self._all, self._budget.solve((done + ahead) * bias, aim)

    def _fall_back(self, log_step: float, high: float) -> None:
        """Move toward exact bricks, or flat ones, which cost nothing."""
        for distance in (0.25, 1, 4, 16, math.inf):
            self._code(self._all, log_step + (distance if self._budget.is_size else -distance))
            if self.total <= high:
                return

    def _fewest_for(self, among: list[int], log_step: float, miss: float) -> list[int]:
        """The fewest bricks, in pairs, that can make up a miss without straying far."""
        slopes = [
            abs(_value_at(curve, log_step + REACH) / _value_at(curve, log_step) - 1)
            for curve in self._curves[among]
        ]
        room = self._costs[among] * np.minimum(slopes, 0.4)
        order = np.argsort(-room, kind="stable")
        count = int(np.searchsorted(np.cumsum(room[order]), abs(miss))) + 1
        return sorted(among[index] for index in order[: count + count % 2])

    def _code(self, chosen: Sequence[int], log_step: float) -> None:
        plans = [self._plans[index] for index in chosen]
        results = self._workers.map(tiles.write, plans, repeat(log_step))
        for index, coded in zip(chosen, results, strict=True):
            self.coded[index] = coded
            self._costs[index] = self._budget.cost(self._numbers[index], coded)


class _StepSearch:
    """A secant search for the log step at which some bricks cost a given amount."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._last: tuple[float, float] | None = None
        self._finer, self._coarser = -math.inf, math.inf
        self.is_new = True

    def next(self, curve: np.ndarray, log_step: float, cost: float, wanted: float) -> float:
        budget, last = self._budget, self._last
        go_coarser = (cost < wanted) != budget.is_size
        if go_coarser:
            self._finer = log_step
        else:
            self._coarser = log_step
        self._last, self.is_new = (log_step, cost), False
        guess = math.nan
        if last and min(cost, last[1], wanted) > 0 and cost != last[1]:
            guess = log_step + (log_step - last[0]) * math.log(wanted / cost) / math.log(
                cost / last[1]
            )
        elif not last and cost > 0:
            guess = budget.solve(curve * (cost / _value_at(curve, log_step)), wanted)
        if not self._finer < guess < self._coarser:
            stride = 2 * abs(log_step - last[0]) + 1 if last else 2
            guess = log_step + (stride if go_coarser else -stride)
            if math.isfinite(self._coarser - self._finer):
                guess = (self._finer + self._coarser) / 2
        farthest = 8 if not last else 16
        return min(
            max(guess, log_step - farthest, 0), log_step + farthest, LOG_STEPS[-1], budget.coarsest
        )


def _plan(lazy_box: LazyBox, parameters: CodingParameters, log_step: float) -> TilePlan:
    plan = plan_brick(BrickSamples(lazy_box.load(), parameters), log_step)
    _forecast(plan)  # It is made here, on a worker's thread, and kept.
    return plan


def _forecast(plan: TilePlan) -> Forecast:
    return plan.forecast
