"""What the decompositions share: the measure of fit, the choice of arithmetic, when to stop."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import TypeVar

from tensorzip.tensor.measurement import Measurement, measure
from tensorzip.tensor.models import CPModel, TuckerModel
from tensorzip.tensor.operand import Operand

RESOLUTION = {"float32": 2e-5, "float64": 1e-15}
"""Errors come from differences of energies, and mean little below this share of the whole."""
FLOAT32_AXIS = 1 << 14
"""Sums along a longer axis than this lose too much in float32."""
FLOAT32_SAMPLES = 1 << 12
"""On fewer samples than this, float32 saves no time."""

M = TypeVar("M", TuckerModel, CPModel)


def fit_precisely(
    operand: Operand, samples: Mapping[int, int], fit: Callable[[Measurement], M]
) -> M:
    """Run `fit` in float32, and again in float64 if its error is finer than that resolves."""
    fast = max(operand.shape) <= FLOAT32_AXIS and math.prod(operand.shape) >= FLOAT32_SAMPLES
    if fast and operand.precision == "float32":
        model = fit(measure(operand, samples))
        if model.precision == "float64" or (1 - model.fits[-1]) ** 2 > RESOLUTION["float32"]:
            return model
    return fit(measure(dataclasses.replace(operand, precision="float64"), samples))


class Fits:
    """This records the fit after each sweep, and says when to stop."""

    def __init__(self, measured: Measurement, tol: float = 0.0) -> None:
        self.values: tuple[float, ...] = ()
        self._energy, self._tol = measured.energy, tol
        self._resolution = math.sqrt(RESOLUTION[measured.operand.precision])

    def error(self, captured: float) -> float:
        """Return ‖error‖/‖tensor‖ of a model that accounts for `captured` of the energy."""
        return math.sqrt(min(max(1 - captured / self._energy, 0), 1)) if self._energy else 0.0

    def record(self, captured: float) -> None:
        # A sweep cannot lower the fit, so a lower figure is rounding in the measure.
        self.values += (max((1 - self.error(captured), *self.values[-1:])),)

    def settled(self, before: float, after: float, weight: float = 1.0) -> bool:
        """Say whether going from one captured energy to the other gained too little to go on."""
        old, new = self.error(before), self.error(after)
        return new <= self._resolution or weight * (old - new) <= self._tol * old
