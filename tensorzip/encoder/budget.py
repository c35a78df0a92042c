"""The total error or size that some bricks may add up to, and the forecasts of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tensorzip.codec.brick.forecast import LOG_STEPS, Forecast, place_of
from tensorzip.codec.brick.samples import CodedBrick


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

    def aim(self, closeness: float) -> float:
        return self.high - (1 - closeness) * (self.high - max(self.low, 0))


def value_at(curve: np.ndarray, log_step: float) -> float:
    whole, share = place_of(log_step)
    below, above = curve[whole : whole + 2].tolist()
    return (below + 1e-300) ** (1 - share) * (above + 1e-300) ** share


def values_at(curves: np.ndarray, log_step: float) -> np.ndarray:
    whole, share = place_of(log_step)
    return np.exp(np.log(curves[:, whole : whole + 2] + 1e-300) @ [1 - share, share])
