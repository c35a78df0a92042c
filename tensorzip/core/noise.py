"""The noise of one plane, and how it varies along the axes."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tensorzip.core.regions import Box


@dataclass(frozen=True)
class Noise:
    """A sample's noise is its level times its dips. It is 0 where it cannot be judged."""

    typical: float = 0.0
    """One figure for the whole plane."""
    axis: int | None = None
    """The axis of its channels, levels or bands, along which the noise varies most."""
    levels: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """The noise of each index of `axis`, or one figure if there is no such axis."""
    dips: dict[int, np.ndarray] = field(default_factory=dict)
    """For other axes that have quiet parts, a factor of at most 1 for each index."""
    backgrounds: tuple[float, ...] = ()
    """Values, such as zero or a saturated one, that are common and carry no noise."""

    def inside(self, box: Box) -> Self:
        levels = self.levels if self.axis is None else self.levels[box[self.axis]]
        dips = {axis: each[box[axis]] for axis, each in self.dips.items()}
        return replace(self, levels=levels, dips={a: d for a, d in dips.items() if d.min() < 1})
