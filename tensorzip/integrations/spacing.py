"""The distance between a variable's samples along each of its axes, for programs that show it."""

from tensorzip.core.dataset import Variable
from tensorzip.core.geometry import Geometry

_DIRECTIONS = {"x": 0, "width": 0, "y": 1, "height": 1, "z": 2}


def spacings(variable: Variable, geometry: Geometry | None) -> list[float | None]:
    """In stored order, with None for an axis that is not known to lie in space."""
    if geometry is None or not variable.axes:
        return [None] * len(variable.shape)
    sizes = dict(enumerate(geometry.spacing))
    return [sizes.get(_DIRECTIONS.get(name.lower(), -1)) for name in variable.axes]
