"""How a variable is cut into the slices that `stats --plot` ranks and shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tensorzip.core.dataset import Variable
from tensorzip.core.noise import Noise
from tensorzip.core.regions import Shape
from tensorzip.encoder.noise import FEW_CHANNELS, named_channel_axis

UNLIKE = 10
"""The indices of an axis are unlike things, such as levels, if their noises differ this much."""


@dataclass(frozen=True)
class Slicing:
    variable: Variable
    shown: Shape
    """The axes of the picture."""
    spanned: Shape
    """The axes that one slice spans. A lone grey picture is shown whole, and cut into lines."""

    @classmethod
    def of(cls, variable: Variable, noises: Sequence[Noise]) -> Self:
        """A slice lies within one channel, whichever axis holds the channels."""
        last = range(len(variable.shape))[-3:]
        if len(last) == 1 or (len(last) == 2 and variable.colour):
            return cls(variable, tuple(last), tuple(last))
        channels = _channel_axis(variable, last, noises)
        spanned = tuple(axis for axis in last if axis != channels)
        return cls(variable, spanned if len(last) > 2 else tuple(last), spanned)

    @property
    def is_viewed(self) -> bool:
        """Whether the planes make one picture, which is judged against the peak."""
        return self.variable.for_viewing or "U" in self.variable.colour

    @property
    def numbering(self) -> Shape:
        """The axes that number the slices."""
        return tuple(axis for axis in range(len(self.variable.shape)) if axis not in self.spanned)

    @property
    def grid(self) -> Shape:
        """The number of slices along each axis, and then along the planes."""
        shape = (1 if a in self.spanned else n for a, n in enumerate(self.variable.shape))
        return (*shape, 1 if self.is_viewed else len(self.variable.plane_steps))

    @property
    def noun(self) -> str:
        if not self.numbering:
            return "plane" if self.variable.colour else "series"
        if len(self.variable.shape) == 2:
            return (self.variable.axes or ("row", "column"))[self.numbering[0]]
        return "frame" if self.variable.video else "slice"

    def name(self, place: Shape) -> str:
        """The name of the slice at a place in the grid, with each index where several count."""
        variable, lengths = self.variable, self.grid[:-1]
        plane = [f"plane {variable.colour[place[-1]]}"] if self.grid[-1] > 1 else []
        if not self.numbering:
            return plane[0] if plane else f"the whole {'picture' if variable.colour else 'series'}"
        name = f"{self.noun} {np.ravel_multi_index(place[:-1], lengths)}"
        names = variable.listed(variable.axis_names)
        indices = [f"{names[axis]} {place[axis]}" for axis in self.numbering]
        is_plain = len(variable.shape) < 3 or self.numbering == (0,)
        details = plane if is_plain else indices + plane
        return f"{name} ({', '.join(details)})" if details else name


def _channel_axis(variable: Variable, last: range, noises: Sequence[Noise]) -> int:
    """The one of the `last` axes that a slice does not span."""
    if variable.video or variable.colour:
        return last[0]
    named = named_channel_axis(variable)
    if named is not None and named in last:
        return named
    shortest, second, *_ = sorted(last, key=variable.shape.__getitem__)
    if variable.shape[shortest] <= min(FEW_CHANNELS, variable.shape[second] / 2):
        return shortest
    for noise in noises:
        levels = noise.levels[noise.levels > 0]
        if noise.axis == last[-1] and levels.size and levels.max() / UNLIKE > levels.min():
            return noise.axis
    return last[0]
