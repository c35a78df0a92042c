"""Which arrays of a file that holds several are data, and what CF attributes say about them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorzip.core.dataset import Variable, find_variable
from tensorzip.core.regions import Shape
from tensorzip.errors import ArgumentError, InputError, listing
from tensorzip.formats.common import checks

# Below this an array is a parameter, such as an affine, unless the file has nothing larger.
_TINY_SAMPLES = 256
# From here on an exact array is worth the codec's lossless mode and its header.
_LARGE_SAMPLES = 4096
# Float tables this much smaller than an integer volume only accompany it.
_DWARFED = 64

_BOUNDS_ATTRIBUTES = ("bounds", "climatology")
_NAMING_ATTRIBUTES = (*_BOUNDS_ATTRIBUTES, "coordinates", "cell_measures", "formula_terms", "edges")
_MARKING_ATTRIBUTES = ("flag_values", "flag_masks", "flag_meanings", "axis", "_CoordinateAxisType")
_SUPPORT_NAME = re.compile(
    r"(^|[^a-z])(mask|label|flag|bound|bnd|vertice|seg|segmentation|qc|coord|coordinate)s?($|[^a-z])"
    r"|mask$|^(nav_|x|t|u)?(lat|lon|long|latitude|longitude)(_(rho|psi|[uvmt]))?$"
)
_SUPPORT_VALUES = {
    "units": re.compile(r"degrees?_?(north|east|n|e)"),
    "standard_name": re.compile(r"(grid_)?(lat|long)itude|projection_._coordinate|.*_(mask|flag)"),
    "CLASS": re.compile("dimension_scale|palette"),
    "MATLAB_class": re.compile("char|logical"),
}


@dataclass(frozen=True)
class Array:
    name: str
    """The name includes its groups, as in ocean/temperature."""
    shape: Shape
    dtype: np.dtype
    attributes: Mapping[str, Any] = field(default_factory=dict)
    axes: tuple[str, ...] = ()
    is_code: bool = False
    """Its values stand for categories or coordinates, whatever its attributes say."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def leaf(self) -> str:
        return self.name.rpartition("/")[2]


@dataclass(frozen=True)
class Choice:
    variables: dict[str, bool]
    """The arrays that become variables, in the file's order, and whether each is exact."""
    dropped: list[str]
    notes: list[str]


def choose(arrays: Sequence[Array], wanted: Sequence[str]) -> Choice:
    """Arrays that are neither variables nor dropped belong in an attachment."""
    usable = [array for array in arrays if checks.fits_variable(array.shape, array.dtype)]
    named = referenced(arrays, _NAMING_ATTRIBUTES)
    plain = [array for array in usable if not _is_support(array, named)]
    data = _data(plain)
    dropped = []
    if wanted:
        picked = [_pick(arrays, usable, name) for name in wanted]
        dropped, data = [name for name in data if name not in picked], picked
    elif not usable:
        if len(arrays) == 1:
            checks.checked_dtype(arrays[0].shape, arrays[0].dtype)
        raise InputError("the file holds no integer or float array of 2 to 5 axes to compress")
    variables = {
        array.name: array.name not in data
        for array in usable
        if array.name not in dropped
        and (array.name in data or array.size >= _LARGE_SAMPLES or not data)
    }
    notes = [f"left out because of --variable: {listing(dropped)}"] if dropped else []
    if exact := [name for name, is_exact in variables.items() if is_exact]:
        notes.append(f"kept exactly, as not data: {listing(exact)} (--variable overrides)")
    return Choice(variables, dropped, notes)


def _data(plain: list[Array]) -> list[str]:
    plain = [array for array in plain if array.size >= _TINY_SAMPLES] or plain
    floats = [a for a in plain if a.dtype.kind == "f" or scaling(a.attributes) != (1, 0)]
    integers = [a for a in plain if a.dtype.kind in "iu" and scaling(a.attributes) == (1, 0)]
    volumes = [array for array in integers if len(array.shape) > 2] or integers
    largest = max((array.size for array in volumes), default=0)
    if all(len(array.shape) == 2 and array.size * _DWARFED < largest for array in floats):
        return [array.name for array in volumes]
    return [array.name for array in floats]


def _pick(arrays: Sequence[Array], usable: list[Array], wanted: str) -> str:
    try:
        found = arrays[find_variable([a.name for a in arrays], wanted, [a.name for a in usable])]
    except ArgumentError as error:
        # Other files of a batch may hold it, so only this one fails.
        raise InputError(str(error)) from error
    checks.checked_dtype(found.shape, found.dtype)
    return found.name


def referenced(arrays: Sequence[Array], keys: Sequence[str] = _BOUNDS_ATTRIBUTES) -> set[str]:
    """The names, without groups, that these attributes of any array list."""
    texts = (_text(array.attributes.get(key)) for array in arrays for key in keys)
    return {word.rpartition("/")[2] for text in texts for word in text.split()}


def _is_support(array: Array, named: set[str]) -> bool:
    attributes = array.attributes
    return bool(
        array.is_code
        or array.dtype.kind == "b"
        or array.leaf in named
        or array.leaf in array.axes
        or _SUPPORT_NAME.search(array.leaf.lower())
        or any(key in attributes for key in _MARKING_ATTRIBUTES)
        or any(
            pattern.fullmatch(_text(attributes.get(key)).lower())
            for key, pattern in _SUPPORT_VALUES.items()
        )
    )


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _numbers(value: Any) -> np.ndarray:
    numbers = np.asarray(value if isinstance(value, int | float | np.generic | np.ndarray) else [])
    return numbers.reshape(-1) if checks.is_numeric(numbers.dtype) else np.empty(0)


def scaling(attributes: Mapping[str, Any]) -> tuple[float, float]:
    scale = float(next(iter(_numbers(attributes.get("scale_factor"))), 1))
    offset = float(next(iter(_numbers(attributes.get("add_offset"))), 0))
    return (scale, offset) if scale and math.isfinite(scale + offset) else (1.0, 0.0)


def describe(array: Array, exact: bool, default_fill: Any = None) -> Variable:
    """`default_fill` marks missing samples where the array has no _FillValue."""
    stored = dtype = checks.checked_dtype(array.shape, array.dtype)
    attributes = array.attributes
    if stored.kind == "i" and _text(attributes.get("_Unsigned")).lower() == "true":
        dtype = np.dtype(f"u{stored.itemsize}")
    fills = []
    for marks in (attributes.get("_FillValue", default_fill), attributes.get("missing_value")):
        with np.errstate(all="ignore"):
            for mark in _numbers(marks):
                cast = mark.astype(stored).view(dtype)
                held = dtype.kind == "f" or mark in (cast, cast.view(stored))
                if held and np.isfinite(cast) and dtype.kind != "b":
                    fills.append(cast.item())
    scale, offset = scaling(attributes)
    return Variable(
        tuple(array.shape),
        dtype,
        array.axes,
        array.name,
        fill_values=() if exact else tuple(dict.fromkeys(fills)),
        scale=scale,
        offset=offset,
        exact=exact,
    )


def attributes_for(variable: Variable) -> dict[str, Any]:
    """The CF attributes that `describe` would read this variable's scale and fill values from."""
    attributes: dict[str, Any] = {}
    if variable.is_scaled:
        attributes.update(scale_factor=variable.scale, add_offset=variable.offset)
    fills = np.array(variable.fill_values, variable.dtype)
    if fills.size:
        attributes["_FillValue"] = fills[0]
    if fills.size > 1:
        attributes["missing_value"] = fills[1:]
    return attributes
