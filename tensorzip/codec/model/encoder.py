"""Finding the coarsest quantiser that moves a model by no more than a budget."""

import bisect
import math
from typing import NamedTuple

import numpy as np

from tensorzip.codec.model.quantisers import (
    BITS,
    Auto,
    Fixed,
    Log,
    Quantiser,
    column_weights,
    dct,
    inverse_dct,
)
from tensorzip.codec.model.record import StoredModel, core_of, pack_model
from tensorzip.tensor.models import Model
from tensorzip.tensor.products import multiply

USUAL_ERROR = 0.067
"""This is the mean squared error, in squared steps, of a number too large to be lost whole."""
AIM = 0.94
CLOSE_ENOUGH = 0.88
"""The search aims at the share AIM of the budget, and stops once it has used this share."""
ROUNDS = 12
RESOLUTION = 1e-14
"""A squared distance found from inner products resolves this share of the model's energy."""
LARGEST_JOINT_CORE = 1 << 24
FINEST_STEP = 2.0**-54
"""A step below this share of the core's norm gives levels that the coder cannot hold."""


class QuantisedModel(NamedTuple):
    data: bytes
    stored: StoredModel
    squared_distance: float
    """It is measured from the model before quantisation, in the caller's unit."""


def quantise(
    stored: StoredModel,
    unit: float,
    name: str,
    core_bits: int | None,
    factor_bits: int | None,
    budget: float,
) -> QuantisedModel:
    """Pack a model as coarsely as `budget`, a squared distance in `unit`, allows.

    Bit widths that are given stand, whatever they cost.
    """
    stored = stored.with_factors(dct) if name == "auto" else stored
    energy = _inner(stored.model, stored.model, unit)
    joint_core = math.prod(min(len(each), 2 * each.shape[1]) for each in stored.model.factors)
    # Data far from zero makes a model large beside its error.
    precise = budget < 30 * RESOLUTION * energy and joint_core <= LARGEST_JOINT_CORE
    budget = max(budget, (RESOLUTION**2 if precise else RESOLUTION) * energy, 1e-60)

    def trial(quantiser: Quantiser) -> QuantisedModel:
        data, decoded = pack_model(stored, quantiser)
        if precise:
            return QuantisedModel(
                data, decoded, _squared_distance(stored.model, decoded.model, unit)
            )
        cross, other = (_inner(each, decoded.model, unit) for each in (stored.model, decoded.model))
        return QuantisedModel(data, decoded, max(energy - 2 * cross + other, 0))

    if name == "auto":
        step, best = unit * _likely_step(stored.model, budget, unit), None
        finest = FINEST_STEP * unit * float(np.linalg.norm(core_of(stored.model) / unit))
        for attempt in range(ROUNDS):
            quantised = trial(Auto(max(step, finest)))
            if quantised.squared_distance <= budget and (
                best is None or quantised.squared_distance > best.squared_distance
            ):
                best = quantised
            if step <= finest or (
                best and (best.squared_distance >= CLOSE_ENOUGH * budget or attempt >= 4)
            ):
                break
            step *= min(
                max((AIM * budget / max(quantised.squared_distance, 1e-300)) ** 0.53, 0.25), 4
            )
        best = best or quantised
        return best._replace(stored=best.stored.with_factors(inverse_dct))

    kind = Fixed if name == "fixed" else Log

    def narrowest(within: float, core: int | None, factors: int | None) -> int:
        def fits(bits: int) -> bool:
            return trial(kind(core or bits, factors or bits)).squared_distance <= within

        return BITS[bisect.bisect_left(BITS[:-1], True, key=fits)]

    given = trial(kind(core_bits or BITS[-1], factor_bits or BITS[-1])).squared_distance
    share = 1 if core_bits else 0.5
    factor_bits = factor_bits or narrowest(given + share * budget, core_bits or BITS[-1], None)
    return trial(kind(core_bits or narrowest(given + budget, None, factor_bits), factor_bits))


def fit_error(model: Model, unit: float) -> float:
    """Estimate the squared error in `unit`. A least-squares model is orthogonal to its error."""
    share = (1 - model.fits[-1]) ** 2
    return _inner(model, model, unit) * share / (1 - share) if share < 1 else 0.0


def _likely_step(model: Model, budget: float, unit: float) -> float:
    core = core_of(model) / unit
    if core.ndim == 1:
        numbers = [factor * core for factor in model.factors]
    else:
        # A column's coordinates in directions that earlier columns have taken are not sent.
        weighted = zip(model.factors, column_weights(core), strict=True)
        numbers = [core, *(np.tril(factor, -1) * weights for factor, weights in weighted)]
    squares = np.sort(np.square(np.concatenate([each.reshape(-1) for each in numbers])))
    errors = np.cumsum(squares) + squares * np.arange(len(squares))[::-1]
    level = float(np.interp(AIM * budget, errors, squares, left=0))
    level = max(level, AIM * budget / len(squares))
    return math.sqrt(level / USUAL_ERROR)


def _squared_distance(first: Model, second: Model, unit: float) -> float:
    """Subtract the two tensors in bases that span the factors of both."""
    pairs = zip(first.factors, second.factors, strict=True)
    halves = [np.hsplit(np.linalg.qr(np.hstack(pair), "r"), 2) for pair in pairs]
    left, right = zip(*halves, strict=True)
    difference = (first.expand(left, "float64") - second.expand(right, "float64")) / unit
    return float(np.vdot(difference, difference))


def _inner(first: Model, second: Model, unit: float) -> float:
    """Return the inner product of two models' tensors, without building them."""
    grams = [a.T @ b for a, b in zip(first.factors, second.factors, strict=True)]
    left, right = core_of(first) / unit, core_of(second) / unit
    if left.ndim == 1:
        return float(left @ math.prod(grams) @ right)
    # Orthonormal factors against themselves turn nothing.
    turns = {
        mode: gram
        for mode, gram in enumerate(grams)
        if np.abs(gram - np.eye(len(gram))).max() > RESOLUTION
    }
    return float(np.vdot(left, multiply(right, turns)))
