"""What a brick's decoder is asked for."""

from dataclasses import dataclass

import numpy as np

from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.regions import Box, Shape
from tensorzip.core.versions import Version


@dataclass(frozen=True)
class BrickRequest:
    """The tuples have an entry for each plane."""

    variable: Variable
    version: Version
    shapes: tuple[Shape, ...]
    """The shapes of the whole brick."""
    boxes: tuple[Box, ...]
    """The parts of it that are wanted."""
    outs: Planes
    """The arrays that receive those parts."""
    model: list[np.ndarray] | None = None
    """The values of the variable's model in those parts, if it has one."""
