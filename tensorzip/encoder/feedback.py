"""Rate control for many bricks, which are each planned and coded by one task, with no barrier.

A few trial bricks from all over the variable show how far off the forecasts are. After that, a
brick's step follows the measured costs of the bricks that lie at least a lag before it. The lag
depends on the forecasts alone, so the bytes do not depend on the number of threads. The last bricks
are held back until the total is known, and some are coded again if it misses its window.
"""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from tensorzip.codec.brick.samples import CodedBrick, CodingParameters
from tensorzip.encoder import holding
from tensorzip.encoder.balance import REACH
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.budget import Budget, values_at
from tensorzip.encoder.holding import Coder, Held, Store, Tail
from tensorzip.parallel.workers import Workers

BRICKS_A_TRIAL, FEWEST_TRIALS, MOST_TRIALS = 32, 6, 64
TRIAL_ROUNDS = 3
LAG_SHARE, LEAST_LAG = 1 / 4, 16
"""The bricks whose costs are not known yet have at most this share of the forecast."""
HELD_SHARE = 1 / 4
"""The last bricks that have this share of the forecast, or of the budget, are held back, and more
while memory has room for them."""
UPDATES = 64
"""How often the step is chosen."""
LARGEST_BIAS = 8
"""A larger one, or one below its inverse, says nothing of other bricks."""
STEADY_SHARE = 1 / 16
"""The last bricks with this share of the forecast keep their step, as they can make up little."""


def with_feedback(
    bricks: BrickSet,
    curves: np.ndarray,
    parameters: CodingParameters,
    budget: Budget,
    workers: Workers,
) -> Iterator[CodedBrick]:
    """`curves` has each brick's forecast of its cost."""
    coder = Coder(bricks, parameters, workers)
    aim, count = budget.aim(parameters.effort.closeness), len(curves)
    steering = _Steering(curves, budget, aim, coder)
    share = max(HELD_SHARE, holding.HELD_BYTES / steering.expected_bytes)
    first_held = min(steering.first_of_last(share), count - LEAST_LAG)
    if steering.last_exact >= first_held:
        # Exact bricks cost the same at every step, so those at the end may make up no miss.
        first_held = 0
    spent, held = 0.0, list[Held]()
    with Store() as store:
        for number, coded in enumerate(coder.code(range(count), steering.steps(), steering.lag)):
            steering.costs.append(cost := budget.cost(number, coded))
            bricks.on_coded(number + 1)
            if held or number >= first_held or spent + cost > (1 - HELD_SHARE) * budget.high:
                held.append(store.hold(coded, cost))
            else:
                spent += cost
                yield coded
        tail = Tail(coder, budget, curves, held, store)
        yield from tail.settled(steering.log_steps[-len(held) :], spent)


class _Steering:
    """Chooses each brick's step. A bias is a measured cost over its forecast."""

    def __init__(self, curves: np.ndarray, budget: Budget, aim: float, coder: Coder) -> None:
        self.curves, self.budget, self.coder, self._aim = curves, budget, coder, aim
        self.log_steps: list[float] = []
        self.costs: list[float] = []
        self.last_exact = -1
        """The last of the trial bricks that came out exact."""
        total = curves.sum(axis=0)
        self._log_step = budget.solve(total, aim)
        for _ in range(TRIAL_ROUNDS):
            tried = self._log_step
            self._try(tried)
            self._log_step = budget.solve(total * self._trial_biases.mean(), aim)
            if abs(self._log_step - tried) < 2 * REACH:
                break
        ends = np.searchsorted(self._shares, self._shares + LAG_SHARE)
        spans = (ends - np.arange(len(ends)))[ends < len(ends)]
        self.lag = max(int(spans.min(initial=int(LAG_SHARE * len(curves)))), LEAST_LAG)

    def first_of_last(self, share: float) -> int:
        """Where the last bricks start that have this share of the forecast."""
        return int(np.searchsorted(self._shares, 1 - share))

    def steps(self) -> Iterator[float]:
        """Before it is asked for a brick's step, `costs` must have that of the brick `lag` back."""
        count, steady = len(self.curves), self.first_of_last(STEADY_SHARE)
        size = -(-count // UPDATES)
        starts, forecasts = range(0, count, size), np.zeros(count)
        ahead = np.cumsum(np.add.reduceat(self.curves, starts)[::-1], axis=0)[::-1]
        for start, remaining in zip(starts, ahead, strict=True):
            if (known := start + 1 - self.lag) > 0 and start <= steady:
                assert len(self.costs) >= known, "the workers ran further ahead than the lag"
                bias = self._bias(known, forecasts)
                spent = sum(self.costs[:known]) + bias * forecasts[known:start].sum()
                wanted = self.budget.solve(remaining * bias, self._aim - spent)
                # Coding the held bricks again costs fewer bits than steps that lie far apart.
                usual = sum(self.log_steps) / start
                self._log_step = min(max(wanted, usual - REACH), usual + REACH)
            group = values_at(self.curves[start : start + size], self._log_step)
            forecasts[start : start + size] = group
            self.log_steps += [self._log_step] * len(group)
            yield from repeat(self._log_step, len(group))

    def _try(self, log_step: float) -> None:
        """Code bricks that are drawn in proportion to their forecasts, and keep their biases."""
        forecasts = values_at(self.curves, log_step)
        self._expected_cost = forecasts.sum()
        self._shares = np.cumsum(forecasts) / self._expected_cost
        count = min(max(len(forecasts) // BRICKS_A_TRIAL, FEWEST_TRIALS), MOST_TRIALS)
        # At equal distances, they could all lie at the same place in their layers.
        places = (np.arange(count) + np.arange(1, count + 1) * np.sqrt(2) % 1) / count
        self._trials = np.searchsorted(self._shares, places)
        numbers = sorted(set(self._trials.tolist()))
        found = {}
        for number, each in zip(numbers, self.coder.code(numbers, repeat(log_step)), strict=True):
            found[number] = self.budget.cost(number, each), len(each.data)
            if not each.distortion.largest:
                self.last_exact = max(self.last_exact, number)
        costs, sizes = np.array([found[number] for number in self._trials]).T
        self._trial_biases = _bias_of(costs, forecasts[self._trials])
        self.expected_bytes = float(
            np.mean(sizes * (self._expected_cost / forecasts[self._trials]))
        )

    def _bias(self, known: int, forecasts: np.ndarray) -> float:
        """The bias of the bricks from `known` on, by their trials and by those just before them."""
        recent, biases = slice(max(known - self.lag, 0), known), self._trial_biases
        latest = _bias_of(np.sum(self.costs[recent]), forecasts[recent].sum())
        # They count like the trials that a stretch with their share of the forecast would have.
        weight = len(biases) * forecasts[recent].sum() / self._expected_cost
        biases = biases[self._trials >= known]
        return float((biases.sum() + weight * latest) / (len(biases) + weight or 1)) or 1.0


def _bias_of(costs: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
    return np.clip(costs, forecasts / LARGEST_BIAS, forecasts * LARGEST_BIAS) / forecasts
