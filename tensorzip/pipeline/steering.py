"""Finding the steps at which the bricks of a part add up to a total error or a total size.

Bricks go in waves that fit in memory. A wave's step comes from the survey and from the waves before
it, and its result is measured, so the bytes do not depend on the number of threads.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from tensorzip.codec.brick_encoder import Coded, Plan, Recipe, Samples, brick_forecast
from tensorzip.codec.forecast import POSITIONS, Forecast
from tensorzip.codec.rounding import Error
from tensorzip.pipeline.survey import Finding, Part, Survey
from tensorzip.pipeline.workers import Piece, Workers

WAVE_BYTES = 128 << 20
WAVE_BRICKS = 16
LATER_SLACK = 0.06
"""The share of what the later waves will add by which a wave may miss."""
FORECAST_ERROR = 0.08
REACH = 1.0
"""How far, in positions, some bricks may stray from the rest to make up a small miss."""
ROUNDS = 12
PLAN_SHIFTS = (0, 0, 1.5, -1.5, 3, -3)
"""With few coefficients, the cost can jump over its window. Tiles that are planned again, this far
from the position that was found, jump elsewhere."""


@dataclass(frozen=True)
class Goal:
    """The sum of `cost` over the bricks never passes `high`, and should reach `low`."""

    low: float
    high: float
    cost: Callable[[int, Coded], float]
    """Of a brick, given its number. It is 0 for an exact brick, or for a size a flat one."""
    is_size: bool = False
    coarsest: float = math.inf
    """The position beyond which corrections would cost more than the larger step saves."""

    def curve(self, forecast: Forecast) -> np.ndarray:
        return forecast.size if self.is_size else forecast.error

    def solve(self, curve: np.ndarray, value: float) -> float:
        """The position at which a forecast takes `value`."""
        order = slice(None, None, -1 if self.is_size else 1)
        logs = np.maximum.accumulate(np.log(curve[order] + 1e-300))
        return min(
            float(np.interp(math.log(max(value, 1e-300)), logs, POSITIONS[order])), self.coarsest
        )


def steer(
    part: Part, survey: Survey, recipe: Recipe, goal: Goal, workers: Workers
) -> Iterator[Coded]:
    brick_bytes = max(part.variable.nbytes // len(part.boxes), 1) * (
        1 + 4 / part.variable.dtype.itemsize
    )
    batches = part.batches(min(WAVE_BRICKS, max(2, round(WAVE_BYTES / brick_bytes))))
    guesses = np.array(
        [
            sum(goal.curve(first_forecast(survey.findings[n], recipe)) for n in batch)
            for batch in batches
        ]
    )
    ahead = np.cumsum(guesses[::-1], axis=0)[::-1]
    spent = guessed = 0.0
    for batch, guess, remaining in zip(batches, guesses, ahead, strict=True):
        low, high = goal.low - spent, goal.high - spent
        trust = spent / guessed if spent > 0 and guessed > 0 else 1.0
        position = goal.solve(remaining * trust, (low + high) / 2)
        later = max(1 - value_at(guess, position) / value_at(remaining, position), 0) * high
        low, high = low - later * (1 + LATER_SLACK), high - later * (1 - LATER_SLACK)
        total, coded = -math.inf, []
        for shift in PLAN_SHIFTS:
            shared = repeat(recipe), repeat(position + shift)
            plans = workers.keep(_plan, part.pieces(workers, batch), *shared)
            wave = _Wave(plans, batch, goal, workers)
            position = wave.settle(position, low, high, recipe.effort.closeness)
            if wave.total > total:
                total, coded = wave.total, wave.coded
            jumped = wave.total < low <= high < wave.highest and not wave.is_exact
            del plans, wave
            if not jumped:
                break
        spent, guessed = spent + total, guessed + value_at(guess, position)
        yield from coded


def first_forecast(finding: Finding, recipe: Recipe) -> Forecast:
    if finding.spectrum is None:
        return Forecast.nothing()
    counts, step, samples = finding.spectrum
    return brick_forecast(recipe, counts, step, finding.valid, samples)


def value_at(curve: np.ndarray, position: float) -> float:
    return math.exp(np.interp(position, POSITIONS, np.log(curve + 1e-300)))


class _Wave:
    def __init__(self, plans: list[Plan], numbers: range, goal: Goal, workers: Workers) -> None:
        self._plans, self._numbers, self._goal, self._workers = plans, numbers, goal, workers
        self._curves = np.array([goal.curve(each) for each in workers.nearby(_forecast, plans)])
        self._all = list(range(len(plans)))
        self._costs = np.zeros(len(plans))
        self.coded = [Coded(b"", Error())] * len(plans)
        self.highest = 0.0
        """Of the totals that were tried."""

    @property
    def is_exact(self) -> bool:
        return not any(coded.error.largest for coded in self.coded)

    @property
    def total(self) -> float:
        return math.fsum(self._costs)

    def settle(self, position: float, low: float, high: float, closeness: float) -> float:
        """Code the bricks so that their total is in the window, and return their usual step."""
        aim, curve = high - (1 - closeness) * (high - max(low, 0)), self._curves.sum(axis=0)
        # In a wide window, staying near the step of the other waves matters more than its middle.
        leeway = max(high - aim - FORECAST_ERROR * aim, 0)
        aim = min(max(value_at(curve, position), aim - leeway), aim + leeway)
        chosen, position = self._begin(self._goal.solve(curve, aim), aim)
        usual, search = position, _Search(self._goal)
        best: tuple[list[Coded], np.ndarray] | None = None
        for _ in range(ROUNDS):
            self._code(chosen, position)
            if self.total <= high and (best is None or self.total > best[1].sum()):
                best = list(self.coded), self._costs.copy()
            self.highest = max(self.highest, self.total)
            if self.total <= high and (self.total >= low or self.is_exact):
                return usual
            fewer = self._enough(chosen, position, self.total - aim)
            if len(fewer) < len(chosen) and search.is_new:
                chosen = fewer
            own = float(self._costs[chosen].sum())
            curve = self._curves[chosen].sum(axis=0)
            following = search.next(curve, position, own, own + aim - self.total)
            if abs(following - usual) > 3 * REACH and chosen != self._all:
                chosen, following, search = self._all, usual, _Search(self._goal)
                search.is_new = False
            elif abs(following - position) < 0.01:
                break
            position = following
            usual = position if chosen == self._all else usual
        if best:
            self.coded, self._costs = best
        else:
            self._retreat(usual, high)
        return usual

    def _begin(self, position: float, aim: float) -> tuple[list[int], float]:
        """Code half of the bricks to learn the forecast's bias. Return what to code next."""
        # By the parity of their bits, so that both halves are spread along every axis.
        first = [index for index in self._all if index.bit_count() % 2 == 0]
        rest = [index for index in self._all if index not in first]
        if len(rest) < 2:
            return self._all, position
        self._code(first, position)
        if self.is_exact:
            return rest, position
        done, ahead = (self._curves[each].sum(axis=0) for each in (first, rest))
        trust = self.total / value_at(done, position) if self.total else 1.0
        following = self._goal.solve(ahead * trust, aim - self.total)
        if abs(following - position) <= 1.5 * REACH:
            return rest, following
        return self._all, self._goal.solve((done + ahead) * trust, aim)

    def _retreat(self, position: float, high: float) -> None:
        """Toward exact bricks, or flat ones, which cost nothing."""
        for distance in (0.25, 1, 4, 16, math.inf):
            self._code(self._all, position + (distance if self._goal.is_size else -distance))
            if self.total <= high:
                return

    def _enough(self, among: list[int], position: float, miss: float) -> list[int]:
        """The fewest bricks, in pairs, that can make up a miss without straying far."""
        slopes = [
            abs(value_at(curve, position + REACH) / value_at(curve, position) - 1)
            for curve in self._curves[among]
        ]
        room = self._costs[among] * np.minimum(slopes, 0.4)
        order = np.argsort(-room, kind="stable")
        count = int(np.searchsorted(np.cumsum(room[order]), abs(miss))) + 1
        return sorted(among[index] for index in order[: count + count % 2])

    def _code(self, chosen: Sequence[int], position: float) -> None:
        plans = [self._plans[index] for index in chosen]
        results = self._workers.map(Plan.code, plans, repeat(position))
        for index, coded in zip(chosen, results, strict=True):
            self.coded[index] = coded
            self._costs[index] = self._goal.cost(self._numbers[index], coded)


class _Search:
    """For the position at which some bricks cost a given amount, from the tries so far."""

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._last: tuple[float, float] | None = None
        self._finer, self._coarser = -math.inf, math.inf
        self.is_new = True

    def next(self, curve: np.ndarray, position: float, cost: float, wanted: float) -> float:
        goal, last = self._goal, self._last
        go_coarser = (cost < wanted) != goal.is_size
        if go_coarser:
            self._finer = position
        else:
            self._coarser = position
        self._last, self.is_new = (position, cost), False
        guess = math.nan
        if last and min(cost, last[1], wanted) > 0 and cost != last[1]:
            guess = position + (position - last[0]) * math.log(wanted / cost) / math.log(
                cost / last[1]
            )
        elif not last and cost > 0:
            guess = goal.solve(curve * (cost / value_at(curve, position)), wanted)
        if not self._finer < guess < self._coarser:
            stride = 2 * abs(position - last[0]) + 1 if last else 2
            guess = position + (stride if go_coarser else -stride)
            if math.isfinite(self._coarser - self._finer):
                guess = (self._finer + self._coarser) / 2
        farthest = 8 if not last else 16
        return min(
            max(guess, position - farthest, 0), position + farthest, POSITIONS[-1], goal.coarsest
        )


def _plan(piece: Piece, recipe: Recipe, position: float) -> Plan:
    return Plan(Samples(piece.load(), recipe), position)


def _forecast(plan: Plan) -> Forecast:
    return plan.forecast
