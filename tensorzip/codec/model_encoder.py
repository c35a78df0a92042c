"""Finding the coarsest quantiser that moves a model by no more than a budget."""

import bisect
import math
from typing import NamedTuple

import numpy as np

from tensorzip.codec.model_record import StoredModel, core_of, pack_model
from tensorzip.codec.quantisers import BITS, Auto, Fixed, Log, Quantiser
from tensorzip.tensor.models import Model
from tensorzip.tensor.products import multiply

ERROR_PER_NUMBER = 0.025
"""In squared steps, roughly, for each number that a model stores."""
CLOSE_ENOUGH = 0.88
ROUNDS = 12


class Packed(NamedTuple):
    data: bytes
    stored: StoredModel
    moved: float
    """The squared distance from the model before quantisation, in the caller's unit."""


def quantise(
    stored: StoredModel,
    budget: float,
    unit: float,
    name: str = "auto",
    core_bits: int | None = None,
    factor_bits: int | None = None,
) -> Packed:
    """`budget` is a squared distance in `unit`. Widths that are given stand, whatever they cost."""
    own = _inner(stored.model, stored.model, unit)

    def trial(quantiser: Quantiser) -> Packed:
        data, decoded = pack_model(stored, quantiser)
        cross, other = (_inner(each, decoded.model, unit) for each in (stored.model, decoded.model))
        return Packed(data, decoded, max(own - 2 * cross + other, 0))

    # The distance is a difference of sums of squares, so it resolves nothing finer than this.
    budget = max(budget, 1e-14 * own, 1e-60)
    if name == "auto":
        numbers = core_of(stored.model).size + sum(factor.size for factor in stored.model.factors)
        step, best = unit * math.sqrt(budget / numbers / ERROR_PER_NUMBER), None
        for attempt in range(ROUNDS):
            packed = trial(Auto(step))
            if packed.moved <= budget and (best is None or packed.moved > best.moved):
                best = packed
            if best and (best.moved >= CLOSE_ENOUGH * budget or attempt >= 4):
                break
            step *= min(max((0.95 * budget / max(packed.moved, 1e-300)) ** 0.58, 0.25), 4)
        return best or packed

    kind = Fixed if name == "fixed" else Log

    def narrowest(within: float, core: int | None, factors: int | None) -> int:
        def fits(bits: int) -> bool:
            return trial(kind(core or bits, factors or bits)).moved <= within

        return BITS[bisect.bisect_left(BITS[:-1], True, key=fits)]

    given = trial(kind(core_bits or BITS[-1], factor_bits or BITS[-1])).moved
    share = 1 if core_bits else 0.5
    factor_bits = factor_bits or narrowest(given + share * budget, core_bits or BITS[-1], None)
    return trial(kind(core_bits or narrowest(given + budget, None, factor_bits), factor_bits))


def _inner(first: Model, second: Model, unit: float) -> float:
    """The inner product of two models' tensors, without building them."""
    grams = [a.T @ b for a, b in zip(first.factors, second.factors, strict=True)]
    left, right = core_of(first) / unit, core_of(second) / unit
    if left.ndim == 1:
        return float(left @ math.prod(grams) @ right)
    return float(np.vdot(left, multiply(right, dict(enumerate(grams)))))
