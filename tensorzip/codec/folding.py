"""The kernels work on two to five axes. Any other plane is folded to that, brick by brick."""

import math

from tensorzip.core import limits
from tensorzip.core.regions import Shape


def folded_shape(shape: Shape, most: int = limits.TUCKER_AXES[-1]) -> Shape:
    """The shortest neighbouring axes merge first, so that long ones stay smooth."""
    while len(shape) > most:
        first = min(range(len(shape) - 1), key=lambda axis: shape[axis] * shape[axis + 1])
        shape = (*shape[:first], math.prod(shape[first : first + 2]), *shape[first + 2 :])
    return shape if len(shape) > 1 else (1, *shape)
