"""How the encoder weights a band, and fits its tiles."""

import math

import numpy as np

from tensorzip.codec.brick.tiles import LONGEST_TILE, Tiles, fitted
from tensorzip.codec.motion.effort import MotionEffort

LOW_GAIN, HIGH_GAIN = 1.65, 0.55
"""An error in a band reaches the frames that are predicted from it, and more with each level.

In theory these are 1.5 and 0.72. Files are smaller if the low band is favoured beyond that."""
LIFTED_ERROR = 1.3
"""About the squared error of the frames, over that of their weighted bands."""


def band_weight(level: int, is_low: bool) -> float:
    """What a band is multiplied by, so that one step suits all. A low band has `level` levels."""
    return math.sqrt(LOW_GAIN**level * (1 if is_low else HIGH_GAIN))


def fit_band(
    values: np.ndarray,
    level: int,
    is_low: bool,
    effort: MotionEffort,
    leeway: np.ndarray | None = None,
) -> Tiles:
    own = effort.high if not is_low else effort.low if level else effort.still
    largest = (LONGEST_TILE if is_low else 1, own.largest_side, own.largest_side)
    return fitted(values, largest, own, leeway)
