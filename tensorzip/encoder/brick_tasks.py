"""Coding a brick by itself, for the targets that need no rate control."""

import math
from collections.abc import Sequence

import numpy as np

from tensorzip.codec.brick import logarithmic, tiles
from tensorzip.codec.brick.forecast import LOG_STEPS, log_step_of
from tensorzip.codec.brick.methods import read_brick
from tensorzip.codec.brick.noisy import NoisySamples
from tensorzip.codec.brick.plans import plan_brick
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, CodingParameters
from tensorzip.codec.brick.tiles import TilePlan
from tensorzip.codec.brick.viewed import ViewedSamples
from tensorzip.core.noise import Noise
from tensorzip.parallel.workers import LazyBox

BOUND_STEP = {"trellis": 2.25, "rounding": 2.25, "grid": 1.7}
"""The step that makes most bricks smallest, as a multiple of the pointwise bound. The grid takes a
finer one, since corrections are slower to code than its levels."""
FEW_BITS = 0.25
"""A brick with fewer bits a sample than this also tries larger steps."""
STEP_FOR_RMSE = {"trellis": 3.05, "rounding": 3.65, "grid": 3.65}
"""The nominal step that gives noisy data an RMSE of 1, for each quantiser."""
MOST_COARSENING = 1.8
"""Smooth data may take a step this many times as large, since it then still has less error."""
_FACTORS = np.geomspace(0.8, MOST_COARSENING, 12)
AIM = {True: 0.91, False: 0.98}
"""The share of the allowed squared error to aim at, where each slice must keep to it and where
only the whole plane must. The errors of a brick's slices scatter by about a tenth."""
WORTH_RECODING = 1.03
"""A squared error that is this many times too large is cheaper to mend by a finer step."""


def exactly(lazy_box: LazyBox, parameters: CodingParameters) -> CodedBrick:
    return BrickSamples(lazy_box.load(), parameters).exact


def within_bound(lazy_box: LazyBox, parameters: CodingParameters) -> CodedBrick:
    return _bounded(BrickSamples(lazy_box.load(), parameters))


def within_relative_bound(
    lazy_box: LazyBox, parameters: CodingParameters, bound: float
) -> CodedBrick:
    samples = BrickSamples(lazy_box.load(), parameters)
    samples.keep([logarithmic.zero_of(parameters.variable)])
    return logarithmic.write(samples, bound, _bounded, read_brick)


def within_noise(
    lazy_box: LazyBox, parameters: CodingParameters, noises: Sequence[Noise], share: float
) -> CodedBrick:
    """A brick at the step whose RMSE is `share` of the noise."""
    inside = list(map(Noise.inside, noises, lazy_box.variable.plane_boxes(lazy_box.box)))
    samples = NoisySamples(lazy_box.load(), parameters, inside, share)
    step = STEP_FOR_RMSE[parameters.effort.quantiser]
    plan = plan_brick(samples, log_step_of(step, parameters.unit))
    step = _step_for(plan, step, AIM[any(noise.axis is not None for noise in noises)])
    coded = tiles.write(plan, log_step_of(step, parameters.unit))
    if coded.distortion.largest and samples.excess > WORTH_RECODING:
        finer = log_step_of(0.995 * step / math.sqrt(samples.excess), parameters.unit)
        coded = min(coded, tiles.write(plan, finer), key=lambda each: len(each.data))
    return coded


def for_viewing(
    lazy_box: LazyBox, parameters: CodingParameters, step: float, patch_limit: float
) -> CodedBrick:
    log_step = log_step_of(step, parameters.unit)
    samples = ViewedSamples(lazy_box.load(), parameters, patch_limit)
    return tiles.write(plan_brick(samples, log_step), log_step)


def bound_log_step(parameters: CodingParameters) -> float:
    assert parameters.bound is not None
    is_float = parameters.variable.dtype.kind == "f"
    tolerance = parameters.bound if is_float else math.floor(parameters.bound) + 0.5
    step = BOUND_STEP[parameters.effort.quantiser] * min(tolerance, 1e300)
    log_step = log_step_of(step, parameters.unit)
    return min(log_step, float(LOG_STEPS[-1]))


def _bounded(samples: BrickSamples) -> CodedBrick:
    """The smallest of a few steps: a larger one needs fewer coefficients but more corrections."""
    log_step = bound_log_step(samples.parameters)
    plan = plan_brick(samples, log_step)
    best = tiles.write(plan, log_step)
    # Where bits are many, the size hardly depends on the step. Where they are few, tries are cheap.
    while 8 * len(best.data) < FEW_BITS * samples.count and not samples.parameters.effort.on_grid:
        log_step += 1
        coded = tiles.write(plan, log_step)
        if len(coded.data) > 0.99 * len(best.data):
            return min(best, coded, key=lambda each: len(each.data))
        best = coded
    return best


def _step_for(plan: TilePlan, usual: float, squared_error: float) -> float:
    """The step at which the plan forecasts this error, which noise has at 1 at the `usual` step."""
    if not plan.tiles:
        return usual
    samples, factors = plan.samples, _FACTORS
    size = sum(plane.size for plane in samples.planes)
    holes = sum(np.count_nonzero(each) for each in samples.holes if each is not None)
    # Holes are filled smoothly, so most of the error falls on the other samples.
    errors = plan.mean_squared_errors(usual * factors) * size / (size - 0.7 * holes)
    errors = np.maximum.accumulate(np.minimum(errors, factors**2))
    return usual * float(np.interp(squared_error, errors, factors))
