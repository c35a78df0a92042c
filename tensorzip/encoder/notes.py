"""What the user is told about a loss that an average would hide."""

from collections.abc import Sequence

import numpy as np

from tensorzip.codec.distortion import COUNT, SQUARES
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Box
from tensorzip.encoder.ledger import Ledger, Worst
from tensorzip.encoder.statistics import Statistics
from tensorzip.errors import listing

SEVERAL_TIMES = 3
LOST_SHARE = 0.5
"""A frame is lost if its squared error is this share of its own variance."""
STRAY_FACTOR = 10
"""It also is if its squared error is this many times the median frame's, and not tiny."""


def noise_note(found: Sequence[tuple[Variable, Worst]], by_default: bool) -> list[str]:
    """One note for all the variables whose error passes their noise several times over.

    `by_default` says whether an encode with no target follows the noise.
    """
    over = sorted(
        (pair for pair in found if pair[1].over_noise > SEVERAL_TIMES),
        key=lambda pair: -pair[1].over_noise,
    )
    if not over:
        return []
    (variable, worst), others = over[0], [each.name for each, _ in over[1:]]
    names = variable.listed(variable.axis_names)
    places = [
        "" if worst.axis is None else f"index {worst.index} of {names[worst.axis]}",
        variable.colour and f"plane {variable.colour[worst.plane]}",
        variable.name,
    ]
    where = "".join(
        f" {word} {place}" for word, place in zip(("at", "in", "in"), places, strict=True) if place
    )
    also = f", and passes it several times over in {listing(others)} too" if others else ""
    times = f"{worst.over_noise:,.0f}" if worst.over_noise < 1e6 else "over a million"
    how = "no target" if by_default else "--noise"
    return [f"the error is {times} times the noise{where}{also}; with {how}, it follows the noise"]


def lost_frames_note(
    variable: Variable, ledger: Ledger, statistics: Statistics, boxes: Sequence[Box]
) -> list[str]:
    """A note that names the frames whose content a model has lost."""
    table, variances = ledger.tables[0], _frame_variances(variable, statistics, boxes, ledger.unit)
    squares = table[SQUARES] / np.maximum(table[COUNT], 1)
    strays = (squares > STRAY_FACTOR * np.median(squares)) & (squares > LOST_SHARE / 10 * variances)
    lost = np.flatnonzero(((squares > LOST_SHARE * variances) | strays) & (variances > 1e-12))
    if not len(lost) or len(variable.shape) < 3:
        return []
    breaks = np.flatnonzero(np.diff(lost) > 1)
    runs = zip(lost[np.r_[0, breaks + 1]], lost[np.r_[breaks, -1]], strict=True)
    ranges = listing(str(first) if first == last else f"{first} to {last}" for first, last in runs)
    noun = "frame" if variable.video else "slice"
    of = f" of {variable.name}" if variable.name else ""
    which = f"{noun}{'s' * (len(lost) > 1)} {ranges}{of}"
    return [f"these ranks lose much of the content of {which}; raise them, or give no target"]


def _frame_variances(
    variable: Variable, statistics: Statistics, boxes: Sequence[Box], unit: float
) -> np.ndarray:
    counts, sums, squares = np.zeros((3, variable.shape[0]))
    lowest = statistics.extrema[0]
    for box, brick in zip(boxes, statistics.bricks, strict=True):
        if brick.frames is None:
            continue
        count, mean, deviation = brick.frames
        mean = np.where(count, mean - lowest, 0) / unit
        counts[box[0]] += count
        sums[box[0]] += count * mean
        squares[box[0]] += count * (mean**2 + (deviation / unit) ** 2)
    counts = np.maximum(counts, 1)
    return squares / counts - (sums / counts) ** 2
