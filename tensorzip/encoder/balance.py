"""Coding some bricks again until their total lies in a window."""

import math
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from tensorzip.codec.brick.forecast import LOG_STEPS
from tensorzip.codec.distortion import Distortion
from tensorzip.encoder.budget import Budget, value_at

REACH = 1.0
"""How far, in log steps, some bricks may stray from the rest to make up a small miss."""
ROUNDS = 12


class Measured(Protocol):
    @property
    def distortion(self) -> Distortion: ...


T = TypeVar("T", bound=Measured)


class Balance(Generic[T]):
    """Bricks with a forecast and a measured cost each. A subclass says how they are coded."""

    def __init__(self, budget: Budget, curves: np.ndarray, coded: list[T]) -> None:
        self._budget, self._curves, self.coded = budget, curves, coded
        self._all = list(range(len(coded)))
        self._costs = np.zeros(len(coded))
        self.highest = 0.0
        """The highest of the totals that were tried."""

    @property
    def is_exact(self) -> bool:
        return not any(coded.distortion.largest for coded in self.coded)

    @property
    def total(self) -> float:
        return math.fsum(self._costs)

    def adjust(
        self, chosen: list[int], log_step: float, low: float, high: float, aim: float
    ) -> float:
        """Bring the total into the window, and return the bricks' usual step.

        All are coded already, and the `chosen` ones last, at `log_step`.
        """
        usual, search = log_step, _StepSearch(self._budget)
        best: tuple[list[T], np.ndarray] | None = None
        for tries in range(1, ROUNDS + 1):
            if self.total <= high and (best is None or self.total > best[1].sum()):
                best = list(self.coded), self._costs.copy()
            self.highest = max(self.highest, self.total)
            if self.total <= high and (self.total >= low or self.is_exact):
                return usual
            if tries == ROUNDS:
                break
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
            self._code(chosen, log_step)
        if best:
            self.coded, self._costs = best
        else:
            self._fall_back(usual, high)
        return usual

    def _fall_back(self, log_step: float, high: float) -> None:
        """Move toward exact bricks, or flat ones, which cost nothing."""
        for distance in (0.25, 1, 4, 16, math.inf):
            self._code(self._all, log_step + (distance if self._budget.is_size else -distance))
            if self.total <= high:
                return

    def _fewest_for(self, among: list[int], log_step: float, miss: float) -> list[int]:
        """The fewest bricks, in pairs, that can make up a miss without straying far."""
        slopes = [
            abs(value_at(curve, log_step + REACH) / value_at(curve, log_step) - 1)
            for curve in self._curves[among]
        ]
        room = self._costs[among] * np.minimum(slopes, 0.4)
        order = np.argsort(-room, kind="stable")
        count = int(np.searchsorted(np.cumsum(room[order]), abs(miss))) + 1
        return sorted(among[index] for index in order[: count + count % 2])

    def _code(self, chosen: Sequence[int], log_step: float) -> None:
        """Set the entries of `coded` and `_costs`."""
        raise NotImplementedError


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
            guess = budget.solve(curve * (cost / value_at(curve, log_step)), wanted)
        if not self._finer < guess < self._coarser:
            stride = 2 * abs(log_step - last[0]) + 1 if last else 2
            guess = log_step + (stride if go_coarser else -stride)
            if math.isfinite(self._coarser - self._finer):
                guess = (self._finer + self._coarser) / 2
        farthest = 8 if not last else 16
        return min(
            max(guess, log_step - farthest, 0), log_step + farthest, LOG_STEPS[-1], budget.coarsest
        )
