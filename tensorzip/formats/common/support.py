"""Tells grids, times, masks and labels from data, by attributes, by name and by content.

Such an array only supports the data, and is kept exactly. In doubt, an array is support.
"""

import re
from collections.abc import Sequence

import numpy as np

from tensorzip.formats.common.cf import Array

_BOUNDS = re.compile("bounds|climatology")
# The values of these CF and UGRID attributes are names of other arrays.
_NAMING = re.compile(
    r"bounds|climatology|edges|cell_measures|formula_terms|(.*_)?coordinates|.*_connectivity"
)
# Of the terms of CF's vertical coordinates, only surface pressure and sea level change with time.
_FIELD_TERMS = re.compile(r"\b(ps|eta):\s*\S+")
_MARKING = {
    "flag_values", "flag_masks", "flag_meanings", "axis", "_CoordinateAxisType", "calendar",
    "cf_role", "start_index", "compress", "sample_dimension", "instance_dimension", "formula_terms",
}  # fmt: skip
_TELLING_VALUES = {
    "units": re.compile(
        r"degrees?([_ ]?(north|east|south|west|[new])|_s)|\w+ +(since|after|from) .*|day as %y.*"
        r"|(k?m|met(er|re)s?|rad(ian)?s?|degrees?)(\^|\*\*)?[2²]|sr|steradians?|square \w+"
    ),
    "standard_name": re.compile(
        r"(grid_)?(lat|long)itude|.*_(coordinate|mask|flag)|(forecast_reference_)?time"
        r"|forecast_period|cell_(area|thickness)|ocean_volume|area_type|region"
    ),
    "CLASS": re.compile("dimension_scale|palette"),
    "MATLAB_class": re.compile("char|logical"),
}
_CODE_NAME = re.compile(
    r"(^|[^a-z])(mask|label|flag|bound|bnd|vertice|seg|segmentation|qc|coord|coordinate)s?($|[^a-z])"
    r"|mask$"
)
_PLACE_NAME = re.compile(
    r"(^|[^a-z])([xtuvc]?(lat|lon|long|latitude|longitude)|[tu]?area|timestamp)s?($|[^a-z])"
    r"|^times?\d*d?$"
)
# Arrays in any other units, such as Pa or K, are measurements however regular they look.
_PLACE_UNITS = re.compile(
    r"|1|-|none|unknown|deg(rees?)?|°|rad(ians?)?|[kcmuµn]?m|(kilo)?met(er|re)s?"
    r"|[mun]?s|sec(ond)?s?|min(ute)?s?|h(ours?)?|d(ays?)?|months?|years?"
)
_PROBED_SAMPLES = 1 << 18
_MOSTLY = 0.9
"""A curvilinear grid is regular at this share of its points, if not at its poles and seams."""
_BEND = 0.1
"""From one point of a grid to the next, the slope changes by less than this share of it."""


def bounds_among(arrays: Sequence[Array]) -> set[str]:
    """The names, without groups, of the arrays that hold the bounds of cells."""
    return _named(arrays, _BOUNDS)


def _named(arrays: Sequence[Array], keys: re.Pattern[str]) -> set[str]:
    texts = (array.text(key) for array in arrays for key in array.attributes if keys.fullmatch(key))
    words = (word for text in texts for word in _FIELD_TERMS.sub("", text).split())
    return {word.rpartition("/")[2] for word in words}


def by_metadata(arrays: Sequence[Array]) -> set[str]:
    """The arrays that their own attributes or names, or others' attributes, show to be support."""
    named = _named(arrays, _NAMING)
    return {array.name for array in arrays if array.leaf in named or _is_marked(array)}


def _is_marked(array: Array) -> bool:
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", array.leaf).lower()
    is_place = _PLACE_NAME.search(name) or re.search(
        "(lat|long)itude", array.text("long_name").lower()
    )
    is_position = len(array.shape) == 1 and re.search("(^|_)[xyz]$", name)
    return bool(
        array.is_code
        or array.dtype.kind == "b"
        or array.leaf in array.axes
        or not _MARKING.isdisjoint(array.attributes)
        or any(told.fullmatch(array.text(key).lower()) for key, told in _TELLING_VALUES.items())
        or _CODE_NAME.search(name)
        or ((is_place or is_position) and _may_be_place(array))
    )


def _may_be_place(array: Array) -> bool:
    return bool(_PLACE_UNITS.fullmatch(array.text("units").lower()))


def by_content(array: Array, is_beside_more_axes: bool) -> bool:
    """Whether an array's values are those of a coordinate, a grid or a time."""
    sides = array.long_sides
    if array.samples is None or not sides:
        return False
    if len(sides) == 1:
        steps = _steps(_middle(array, 1), 0)
        return bool((steps >= 0).all() or (steps <= 0).all())
    is_quantity = array.text("units") == "1" or not _may_be_place(array)
    if is_quantity or (len(sides) > 2 and not _is_repeated(array)):
        return False
    plane = _middle(array, 2)
    with np.errstate(all="ignore"):
        steps = np.stack([_steps(plane, 0)[:, 1:], _steps(plane, 1)[1:]])
        return any(map(_has_one_sign, steps)) or (is_beside_more_axes and _is_smooth(steps))


def is_series(array: Array, coordinates: set[str]) -> bool:
    """Whether a 1-D array runs along one of the `coordinates`, or its neighbours are alike."""
    if array.samples is None or not coordinates.isdisjoint(array.axes):
        return True
    values = _middle(array, 1)
    values = values[np.isfinite(values)]
    if len(values) < 4:
        return False
    with np.errstate(all="ignore"):
        far = np.median(abs(values - np.roll(values, len(values) // 3)))
        return bool(np.median(abs(np.diff(values))) < far / 2)


def _middle(array: Array, axes: int) -> np.ndarray:
    """The middle of the first line or plane that the last long axes span, as floats."""
    assert array.samples is not None
    spanned = [axis for axis, side in enumerate(array.shape) if side > 1][-axes:]
    box = []
    for axis, side in enumerate(array.shape):
        length = min(side, round(_PROBED_SAMPLES ** (1 / axes)))
        start = (side - length) // 2
        box.append(slice(start, start + length) if axis in spanned else slice(0, 1))
    with np.errstate(invalid="ignore"):
        return np.asarray(array.samples[tuple(box)], np.float64).squeeze()


def _is_repeated(array: Array) -> bool:
    """Whether the first two frames begin alike, as when a grid is written at every time step."""
    assert array.samples is not None
    corner = array.samples[tuple(slice(0, min(side, 3)) for side in array.shape)].squeeze()
    return np.array_equal(corner[0], corner[1]) and corner.min() < corner.max()


def _steps(values: np.ndarray, axis: int) -> np.ndarray:
    """The differences between neighbours. Longitudes go the short way round."""
    with np.errstate(all="ignore"):
        steps, span = np.diff(values, axis=axis), np.ptp(values)
        for turn in (2 * np.pi, 360):
            if turn / 2 < span <= turn * 1.001:
                return np.where(abs(steps) > turn / 2, steps - np.sign(steps) * turn, steps)
    return steps


def _has_one_sign(steps: np.ndarray) -> bool:
    """A coarse type may round many of a grid's steps to zero."""
    known = np.count_nonzero(np.isfinite(steps))
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(rises + falls > known / 4 and max(rises, falls) >= _MOSTLY * (rises + falls))


def _is_smooth(steps: np.ndarray) -> bool:
    """Latitudes around a pole and the sizes of cells rise and fall, but by a formula."""
    slope = np.hypot(*steps)[1:, 1:]
    bend = np.maximum(abs(np.diff(steps[0], axis=0))[:, 1:], abs(np.diff(steps[1], axis=1))[1:])
    moving = slope > 0
    return bool(moving.any() and np.mean(bend[moving] <= _BEND * slope[moving]) >= 2 / 3)
