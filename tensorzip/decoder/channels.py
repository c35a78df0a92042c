"""The axes along which neighbours are different things, whose mean would have no meaning."""

import re

from tensorzip.core.dataset import Variable

_NAMES = re.compile(
    r"c|ch|(channel|band|sample|component|colou?r|image|volume|member|position)s?|rgba?|series"
    # These are the kinds of NRRD.
    r"|list|point|normal|complex|quaternion|(.*-)?(vector|color|gradient|normal|matrix)",
    re.IGNORECASE,
)
_NIFTI_AXES = ("w", "v", "u", "t", "z", "y", "x")
_MOST_COLOURS, _SMALLEST_PICTURE = 4, 16


def channel_axes(variable: Variable) -> set[int]:
    """The axes that count channels, components or separate images. Colour planes have no axis."""
    names, count = variable.axes, len(variable.shape)
    if count == 1:
        return set()
    if not names:
        return _unnamed_colours(variable) if count > 2 else set()
    if names == _NIFTI_AXES[-count:]:
        return set(range(count - 4))  # Those after time hold a vector or a matrix for each voxel.
    return {axis for axis, name in enumerate(names) if _NAMES.fullmatch(name)}


def _unnamed_colours(variable: Variable) -> set[int]:
    """A bare array holds colours or vectors on a short last axis, after the two of a picture."""
    order = range(len(variable.shape))
    *_, rows, columns, last = order[::-1] if variable.transposed else order
    is_picture = min(variable.shape[rows], variable.shape[columns]) >= _SMALLEST_PICTURE
    is_short = variable.shape[last] <= _MOST_COLOURS
    return {last} if is_picture and is_short and not variable.colour else set()
