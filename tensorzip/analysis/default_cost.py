"""The size and the error of an encode with no target, from a sample of its bricks."""

import math
from dataclasses import replace

import numpy as np

from tensorzip.analysis.size_curve import CurveMeter, spread_sample
from tensorzip.container.report import overall
from tensorzip.core.settings import DEFAULT_NOISE
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.targets import TargetEncoder

LEAST_BRICKS, MOST_BRICKS, CODED_SHARE = 16, 64, 0.25
MOVING_BRICKS = 6
"""Bricks that may follow motion are far larger, so fewer are coded."""
USUAL_RMSE = 0.005
"""Where no noise sets the error, sizes are forecast at this share of the peak."""
EVEN_SHARE = 0.25
"""Each brick counts for this much of the mean size more, as a small one can have a large error."""


def default_cost(
    encoder: TargetEncoder, bricks: BrickSet, meter: CurveMeter, peak: float
) -> tuple[float, float]:
    """Estimate the bytes of all the bricks, and their RMSE in stored units.

    `encoder` has analysed the bricks. Its ledger then holds the errors of those that were coded.
    """
    ledger, valid = encoder.ledger, encoder.statistics.valid
    noise = overall(ledger.summary()).noise
    rmse = DEFAULT_NOISE * noise / peak if noise > 0 else USUAL_RMSE
    forecasts = meter.brick_sizes(valid * rmse**2)
    count = int(np.clip(CODED_SHARE * len(forecasts), LEAST_BRICKS, MOST_BRICKS))
    count = MOVING_BRICKS if bricks.may_move else count
    chosen, weights = spread_sample(forecasts + EVEN_SHARE * forecasts.mean(), count)
    sample = replace(bricks, boxes=[bricks.boxes[number] for number in chosen])
    sizes, running = zip(
        *((len(data), ledger.distortion.squares) for data in encoder.encode(sample)), strict=True
    )
    # The forecasts supply the differences between bricks, and the sample supplies the level.
    size = forecasts.sum() * (weights @ sizes) / (weights @ forecasts[chosen])
    counts = [encoder.statistics.bricks[number].valid for number in chosen]
    mean_square = weights @ np.diff(running, prepend=0) / (weights @ counts or 1)
    return float(size), math.sqrt(mean_square) * ledger.unit
