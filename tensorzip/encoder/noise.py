"""Estimating a plane's noise: the typical difference between neighbours, where that is smallest.

On smooth data this is the gentlest gradient, so the same figure protects gradients.
"""

from collections.abc import Sequence

import numpy as np

from tensorzip.core.dataset import Variable
from tensorzip.core.neighbours import Neighbours
from tensorzip.core.noise import Noise
from tensorzip.core.regions import Shape
from tensorzip.encoder.differences import FEW_CHANNELS, FEWEST, SURELY, Differences, Estimates

LEAST_DIP, LEAST_LONG_DIP, LEAST_DEEP_DIP = 1.03, 1.3, 3
"""An axis is followed if one of its slices is this many times quieter than the whole. The second
figure is for a long axis beside that of the levels, and the third for an axis of space."""
SMOOTHING = 11
"""The width of the window that smooths a profile."""
COMMON = 0.01
"""An extreme value that this share of the samples have is a background."""
CHANNEL_NAMES = frozenset({"c", "channel", "channels", "band", "bands", "component"})


def named_channel_axis(variable: Variable) -> int | None:
    found = (n for n, name in enumerate(variable.axes) if name.lower() in CHANNEL_NAMES)
    return next((axis for axis in found if variable.shape[axis] > 1), None)


def estimate_noise(
    neighbours: Neighbours,
    variable: Variable,
    shape: Shape,
    extrema: Sequence[float],
    dips: bool = True,
) -> Noise:
    """The noise of a plane of `shape`. Without `dips`, only one axis is followed."""
    if not neighbours.runs:
        return Noise()
    backgrounds = _backgrounds(neighbours, variable, extrema)
    differences = Differences(neighbours, backgrounds, shape)
    typical = differences.smallest(None).values[0]
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    if len(axes) == 1:
        # A slice of a series is one sample, so its quietest stretch sets one level for all.
        values, errors = differences.across(axes[0])
        level = _lower(differences.smallest(None))
        level = np.fmin(level, np.fmin.reduce(values * np.exp(SURELY * errors)))
        level *= differences.white_share(None, variable.dtype.kind != "f")
        return Noise(float(level[0]), None, level, {}, backgrounds)
    spatial = differences.spatial_axes()
    depths = {axis: differences.dip(axis) for axis, length in enumerate(shape) if length > 1}
    varying = [n for n in depths if depths[n] > (LEAST_DEEP_DIP if n in spatial else LEAST_DIP)]
    main = named_channel_axis(variable)
    if main is None and varying:
        main = max(varying, key=lambda axis: _spread(differences.across(axis)))
    levels = _lower(differences.smallest(main))
    factors = differences.white_share(main, variable.dtype.kind != "f")
    profiles: dict[int, np.ndarray] = {}
    if main is not None and levels.any():
        limits = differences.half_gaps(main)
        differences.divide(main, levels)
        others = [axis for axis in varying if dips and axis != main and axis not in spatial]
        if profiles := _dips(differences, [n for n in others if shape[n] <= FEW_CHANNELS], True):
            # The levels were those of a mixture of channels, which are now taken apart.
            correction = _lower(differences.smallest(main))
            differences.divide(main, correction)
            levels = levels * correction
        profiles |= _dips(differences, [n for n in others if shape[n] > FEW_CHANNELS], False)
        levels = np.minimum(levels * factors, limits)
    else:
        levels = levels * factors
    typical = float(levels[0] if main is None else np.nan_to_num(typical))
    return Noise(typical, main, differences.unbinned(main, levels), profiles, backgrounds)


def _dips(differences: Differences, axes: Sequence[int], are_short: bool) -> dict[int, np.ndarray]:
    """A short axis holds channels, and is followed both ways. A long one is only followed down."""
    found = {}
    for axis in axes:
        if differences.dip(axis) > (LEAST_DIP if are_short else LEAST_LONG_DIP):
            estimates = differences.across(axis)
            profile = _lower(estimates) / differences.pooled(axis)
            if are_short:
                profile /= profile.max() or 1
            else:
                profile[profile * np.exp(2 * estimates.errors) > 1] = 1
            differences.divide(axis, profile)
            found[axis] = differences.unbinned(axis, profile)
    return found


def useful_share(neighbours: Neighbours, extrema: Sequence[float]) -> float:
    """The share of the points that are neither holes nor could be a background."""
    values = next(iter(neighbours.runs.values()), np.zeros((1, 1)))[0]
    return float(np.mean(~np.isnan(values) & ~np.isin(values, (0, *extrema))))


def _backgrounds(
    neighbours: Neighbours, variable: Variable, extrema: Sequence[float]
) -> tuple[float, ...]:
    """A float's zero is one too if it is an extremum, or clamping would make more zeros."""
    values = next(iter(neighbours.runs.values()))[0]
    least = max(COMMON * np.count_nonzero(~np.isnan(values)), FEWEST)
    common = {float(value) for value in (0, *extrema) if np.count_nonzero(values == value) >= least}
    return tuple(sorted(common | {0.0} if variable.dtype.kind == "f" and 0 in extrema else common))


def _spread(estimates: Estimates) -> float:
    """The variance of the logarithms, less what chance explains. Exact slices count as very low."""
    known = ~np.isnan(estimates.values)
    if not known.any() or not estimates.values[known].any():
        return 0.0
    values = estimates.values[known]
    logs = np.log(np.maximum(values, values[values > 0].min() / 10))
    return max(float(np.var(logs) - np.mean(estimates.errors[known] ** 2)), 0.0)


def _lower(estimates: Estimates) -> np.ndarray:
    """Estimates less their standard error. On a long axis, scatter by chance is smoothed out."""
    values, errors = np.nan_to_num(estimates.values), estimates.errors
    safe = values * np.exp(-errors)
    if len(values) <= FEW_CHANNELS:
        return safe
    window = np.hanning(SMOOTHING)
    weights = (values > 0) / errors**2
    logs = np.log(np.where(values > 0, values, 1))
    total = np.maximum(np.convolve(weights, window, "same"), 1e-9)
    smooth = np.convolve(logs * weights, window, "same") / total
    is_near = (values > 0) & (np.abs(logs - smooth) < 2.5 * errors)
    return np.where(is_near, np.exp(smooth - 1 / np.sqrt(total)), safe)
