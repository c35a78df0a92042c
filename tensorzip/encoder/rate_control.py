"""Rate control: finding the steps at which some bricks add up to a total error or a total size.

Few bricks go in waves whose plans fit in memory. A wave's step comes from the statistics and from
the waves before it, and its result is measured, so the bytes do not depend on the number of
threads. Many bricks go to `feedback.py`, which has no barriers between them.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat

import numpy as np

from tensorzip.codec.brick import tiles
from tensorzip.codec.brick.forecast import Forecast, brick_forecast
from tensorzip.codec.brick.plans import plan_brick
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, CodingParameters
from tensorzip.codec.brick.tiles import TilePlan
from tensorzip.codec.distortion import Distortion
from tensorzip.encoder.balance import REACH, Balance
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.budget import Budget, value_at
from tensorzip.encoder.feedback import with_feedback
from tensorzip.encoder.holding import Coder, Held, Store, Tail
from tensorzip.encoder.statistics import BrickStatistics, Statistics
from tensorzip.parallel.workers import LazyBox, Workers

MANY_BRICKS = 64
WAVE_BYTES = 128 << 20
WAVE_BRICKS = 16
LATER_SLACK = 0.06
"""The share of what the later waves will add by which a wave may miss."""
FORECAST_ERROR = 0.08
LEFT_BY_MOTION = 0.8
"""About the share of the sampled spectrum's error that is left where motion is followed."""
PLAN_SHIFTS = (0, 0, 1.5, -1.5, 3, -3)
"""With few coefficients, the cost can jump over its window. Tiles that are planned again, this far
from the log step that was found, jump elsewhere."""


def control_rate(
    bricks: BrickSet,
    statistics: Statistics,
    parameters: CodingParameters,
    budget: Budget,
    workers: Workers,
) -> Iterator[CodedBrick]:
    curves = np.array([budget.curve(_first_forecast(b, parameters)) for b in statistics.bricks])
    control = _in_waves if len(curves) < MANY_BRICKS else with_feedback
    return control(bricks, curves, parameters, budget, workers)


def _in_waves(
    bricks: BrickSet,
    curves: np.ndarray,
    parameters: CodingParameters,
    budget: Budget,
    workers: Workers,
) -> Iterator[CodedBrick]:
    waves = _coded_waves(bricks, curves, parameters, budget, workers)
    if len(waves_of(bricks)) == 1:
        yield from next(waves)[0]
        return
    # The last wave cannot always use what is left for it, as when its bricks turn out exact.
    held, log_steps = list[Held](), []
    with Store() as store:
        for wave, log_step in waves:
            for coded in wave:
                held.append(store.hold(coded, budget.cost(len(held), coded)))
            bricks.on_coded(len(held))
            log_steps.append(log_step)
        tail = Tail(Coder(bricks, parameters, workers), budget, curves, held, store)
        # Later waves have strayed from the first one's step in their search.
        yield from tail.settled(log_steps[:1] * len(held), 0.0)


def _coded_waves(
    bricks: BrickSet,
    curves: np.ndarray,
    parameters: CodingParameters,
    budget: Budget,
    workers: Workers,
) -> Iterator[tuple[list[CodedBrick], float]]:
    """Each wave's bricks, and their usual log step."""
    waves = waves_of(bricks)
    guesses = np.array([curves[numbers].sum(axis=0) for numbers in waves])
    ahead = np.cumsum(guesses[::-1], axis=0)[::-1]
    spent = guessed = 0.0
    for numbers, guess, remaining in zip(waves, guesses, ahead, strict=True):
        low, high = budget.low - spent, budget.high - spent
        bias = spent / guessed if spent > 0 and guessed > 0 else 1.0
        log_step = budget.solve(remaining * bias, (low + high) / 2)
        later = max(1 - value_at(guess, log_step) / value_at(remaining, log_step), 0) * high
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
        spent, guessed = spent + total, guessed + value_at(guess, log_step)
        yield coded, log_step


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


def waves_of(bricks: BrickSet) -> list[range]:
    """The bricks' numbers, in even runs whose samples and plans fit in memory."""
    variable, total = bricks.variable, len(bricks.boxes)
    brick_bytes = max(variable.nbytes // total, 1) * (1 + 4 / variable.dtype.itemsize)
    count = -(-total // min(WAVE_BRICKS, max(2, round(WAVE_BYTES / brick_bytes))))
    return [range(total * i // count, total * (i + 1) // count) for i in range(count)]


def _first_forecast(brick: BrickStatistics, parameters: CodingParameters) -> Forecast:
    if brick.spectrum is None:
        return Forecast.nothing()
    counts, step, samples = brick.spectrum
    error, size = brick_forecast(parameters, counts, step, brick.valid, samples)
    return Forecast(error * (LEFT_BY_MOTION if parameters.motion else 1), size)


class _Wave(Balance[CodedBrick]):
    def __init__(
        self, plans: list[TilePlan], numbers: range, budget: Budget, workers: Workers
    ) -> None:
        forecasts = workers.nearby(_forecast, plans)
        curves = np.array(list(map(budget.curve, forecasts)))
        self._sizes = [forecast.size for forecast in forecasts]
        super().__init__(budget, curves, [CodedBrick(b"", Distortion())] * len(plans))
        self._plans, self._numbers, self._workers = plans, numbers, workers

    def forecast_step(self, log_step: float, low: float, high: float, closeness: float) -> float:
        """The log step at which the plans forecast a total in the window."""
        aim = self._aim(log_step, low, high, closeness)
        return self._budget.solve(self._curves.sum(axis=0), aim) if self._curves.any() else log_step

    def _aim(self, log_step: float, low: float, high: float, closeness: float) -> float:
        aim = high - (1 - closeness) * (high - max(low, 0))
        # In a wide window, staying near the step of the other waves matters more than its middle.
        leeway = max(high - aim - FORECAST_ERROR * aim, 0)
        return min(max(value_at(self._curves.sum(axis=0), log_step), aim - leeway), aim + leeway)

    def settle(self, log_step: float, low: float, high: float, closeness: float) -> float:
        """Code the bricks so that their total is in the window, and return their usual step."""
        aim = self._aim(log_step, low, high, closeness)
        chosen, log_step = self._code_half(self._budget.solve(self._curves.sum(axis=0), aim), aim)
        self._code(chosen, log_step)
        return self.adjust(chosen, log_step, low, high, aim)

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
        bias = self.total / value_at(done, log_step) if self.total else 1.0
        following = self._budget.solve(ahead * bias, aim - self.total)
        if abs(following - log_step) <= 1.5 * REACH:
            return rest, following
        return self._all, self._budget.solve((done + ahead) * bias, aim)

    def _code(self, chosen: Sequence[int], log_step: float) -> None:
        # The threads end together if the slowest bricks go first.
        chosen = sorted(chosen, key=lambda index: -value_at(self._sizes[index], log_step))
        plans = [self._plans[index] for index in chosen]
        results = self._workers.map(tiles.write, plans, repeat(log_step))
        for index, coded in zip(chosen, results, strict=True):
            self.coded[index] = coded
            self._costs[index] = self._budget.cost(self._numbers[index], coded)


def _plan(lazy_box: LazyBox, parameters: CodingParameters, log_step: float) -> TilePlan:
    plan = plan_brick(BrickSamples(lazy_box.load(), parameters), log_step)
    _forecast(plan)  # It is made here, on a worker's thread, and kept.
    return plan


def _forecast(plan: TilePlan) -> Forecast:
    return plan.forecast
