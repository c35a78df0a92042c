"""What a step will cost in error and in bytes, estimated from the sizes of coefficients.

A log step is 4·log2(step / unit) plus a constant, so it counts quarter octaves. A forecast has a
value at each whole log step. Its errors are sums of squares in that unit.
"""

import math
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick.samples import CodingParameters
from tensorzip.codec.kernels.sizes import BIN_OF_ONE, BINS, BINS_PER_OCTAVE

LOG_STEP_OF_UNIT = 56 * BINS_PER_OCTAVE
LOG_STEPS = np.arange(LOG_STEP_OF_UNIT + 16 * BINS_PER_OCTAVE, dtype=np.float64)
_SQUARED_STEPS = np.exp2(2 * (LOG_STEPS - LOG_STEP_OF_UNIT) / BINS_PER_OCTAVE)

# Coefficient sizes in steps, as far to either side as any bin can be from any log step.
_REACH = BINS + len(LOG_STEPS)
_SIZES = np.exp2(np.minimum((np.arange(-_REACH, _REACH) + 0.66) / BINS_PER_OCTAVE, 100))
_BYTES = np.log2(1 + 4 * _SIZES**4 / (0.5 + _SIZES**2)) / 16


def _error_table(dead_zone: float, loss: float, usual: float) -> np.ndarray:
    """A small coefficient is lost whole; a large one is off by the quantiser's usual error."""
    lost = np.clip(0.5 - BINS_PER_OCTAVE * np.log2(_SIZES / dead_zone), 0, 1)
    return lost * loss * np.minimum(_SIZES, 1) ** 2 + (1 - lost) * usual


# Fitted to measured errors, for each quantiser. They are off by 1 to 3%, and the grid's by 4%.
_ERRORS = {
    "trellis": _error_table(0.5262, 1.1681, 0.1064),
    "rounding": _error_table(0.5255, 1.0207, 0.0683),
    "grid": _error_table(0.5723, 1.1167, 0.064),
}

# The mean square of a Gaussian error once it is rounded to whole numbers.
_VARIANCES = np.geomspace(1e-3, 0.5, 24)
_ROUNDED = np.array(
    [
        sum((2 * k - 1) * math.erfc((k - 0.5) / math.sqrt(2 * v)) for k in (1, 2, 3, 4))
        for v in _VARIANCES
    ]
)


class Forecast(NamedTuple):
    error: np.ndarray
    size: np.ndarray

    @classmethod
    def nothing(cls) -> "Forecast":
        return cls(np.zeros_like(LOG_STEPS), np.zeros_like(LOG_STEPS))


def step_at(log_step: float, unit: float) -> float:
    return unit * 2.0 ** ((log_step - LOG_STEP_OF_UNIT) / BINS_PER_OCTAVE)


def log_step_of(step: float, unit: float) -> float:
    return LOG_STEP_OF_UNIT + BINS_PER_OCTAVE * (math.log2(step) - math.log2(unit))


def place_of(log_step: float) -> tuple[int, float]:
    """The whole log step below this one, and how far it lies toward the next."""
    whole = int(min(max(log_step, 0), len(LOG_STEPS) - 2))
    return whole, min(max(log_step - whole, 0.0), 1.0)


def _forecast(counts: np.ndarray, log_step: float, quantiser: str) -> Forecast:
    """`counts` is a histogram of coefficient sizes, in units of the step at `log_step`."""
    whole, share = place_of(log_step)
    # A bin's count is shared between the two places of the grid that it falls between.
    spread = np.correlate(counts[1:], [share, 1 - share], "full")
    (used,) = spread.nonzero()
    if not len(used):
        return Forecast.nothing()
    weights, last = spread[used[0] : used[-1] + 1], _REACH - BIN_OF_ONE + whole + used[-1] + 1
    span = slice(last - len(weights) - len(LOG_STEPS) + 2, last + 1)
    error, size = (
        np.correlate(table[span], weights)[::-1] for table in (_ERRORS[quantiser], _BYTES)
    )
    return Forecast(error * _SQUARED_STEPS, size)


def _after_rounding(error: np.ndarray, count: float, unit: float) -> np.ndarray:
    """The error of `count` integer samples once they are rounded."""
    variance = error * (unit * unit / count)
    small = np.exp(np.interp(variance, _VARIANCES, np.log(_ROUNDED)))
    rounded = np.where(variance < _VARIANCES[-1], small, variance + 1 / 12)
    return rounded * (count / unit / unit)


def brick_forecast(
    parameters: CodingParameters, counts: np.ndarray, step: float, valid: int, samples: int
) -> Forecast:
    """The forecast for a brick whose coefficients, in units of `step`, are binned in `counts`."""
    error, size = _forecast(counts, log_step_of(step, parameters.unit), parameters.effort.quantiser)
    total = counts.sum()
    error *= valid / total
    if parameters.variable.dtype.kind != "f":
        error = _after_rounding(error, valid, parameters.unit)
    return Forecast(error, size * (samples / total))


def before_rounding(rmse: np.ndarray) -> np.ndarray:
    """The RMSE that becomes `rmse` once samples are rounded to whole numbers."""
    squares = np.square(rmse)
    small = np.interp(squares, _ROUNDED, _VARIANCES)
    return np.sqrt(np.where(squares < _ROUNDED[-1], small, squares - 1 / 12))


def mean_squared_errors(counts: np.ndarray, steps: np.ndarray, quantiser: str) -> np.ndarray:
    """The error at each of `steps`, in the unit of the coefficients that `counts` has binned."""
    errors = _forecast(counts, LOG_STEP_OF_UNIT, quantiser).error / counts.sum()
    log_steps = LOG_STEP_OF_UNIT + BINS_PER_OCTAVE * np.log2(steps)
    return np.exp(np.interp(log_steps, LOG_STEPS, np.log(errors + 1e-300)))
