"""What the CF attributes of an array say about its samples: scale, units and missing values."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorzip.core.dataset import BoxReader, Source, Variable
from tensorzip.core.regions import Shape
from tensorzip.formats.common import checks

ACTUAL_RANGE = "actual_range"
HISTORY = "history"
_UNITS_LENGTH = 80
_NETCDF_FILLS = {
    "i2": 1 - 2**15, "i4": 1 - 2**31, "i8": 2 - 2**63, "u2": 2**16 - 1, "u4": 2**32 - 1,
    "u8": 2**64 - 2, "f4": 15 * 2.0**119, "f8": 15 * 2.0**119,
}  # fmt: skip


@dataclass(frozen=True)
class Array:
    """One of the arrays of a file that may hold several."""

    name: str
    """The name includes its groups, as in ocean/temperature."""
    shape: Shape
    dtype: np.dtype
    attributes: Mapping[str, Any] = field(default_factory=dict)
    axes: tuple[str, ...] = ()
    is_code: bool = False
    """Its values stand for categories or coordinates, whatever its attributes say."""
    samples: BoxReader | None = None
    """With these, a grid or a time is also known by its content."""
    is_image: bool = False
    """Its format lists it as an image. The images of a file that has any are all its data."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def leaf(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def long_sides(self) -> Shape:
        """The shape without its axes of length 1."""
        return tuple(side for side in self.shape if side > 1)

    def text(self, key: str) -> str:
        """An attribute that is one string, or else nothing."""
        value = self.attributes.get(key)
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        return value.strip(" \0") if isinstance(value, str) else ""

    @property
    def scaling(self) -> tuple[float, float]:
        scale = float(next(iter(_numbers(self.attributes.get("scale_factor"))), 1))
        offset = float(next(iter(_numbers(self.attributes.get("add_offset"))), 0))
        return (scale, offset) if scale and math.isfinite(scale + offset) else (1.0, 0.0)


def _numbers(value: Any) -> np.ndarray:
    plain = (int, float, np.generic)
    is_list = isinstance(value, list) and all(isinstance(item, plain) for item in value)
    numbers = np.asarray(value if is_list or isinstance(value, (*plain, np.ndarray)) else [])
    return numbers.reshape(-1) if checks.is_numeric(numbers.dtype) else np.empty(0)


def describe(array: Array, exact: bool, own_fill: Any = None) -> Variable:
    """`own_fill` is a missing value that the format records apart from the attributes."""
    stored = dtype = checks.checked_dtype(array.shape, array.dtype)
    if stored.kind == "i" and array.text("_Unsigned").lower() == "true":
        dtype = np.dtype(f"u{stored.itemsize}")
    fills = []
    for marks in (*map(array.attributes.get, ("_FillValue", "missing_value")), own_fill):
        with np.errstate(all="ignore"):
            for mark in _numbers(marks):
                cast = mark.astype(stored).view(dtype)
                held = dtype.kind == "f" or mark in (cast, cast.view(stored))
                if held and np.isfinite(cast) and dtype.kind != "b":
                    fills.append(cast.item())
    scale, offset = array.scaling
    return Variable(
        tuple(array.shape),
        dtype,
        array.axes,
        array.name,
        fill_values=() if exact else tuple(dict.fromkeys(fills)),
        valid_range=() if exact else _valid_range(array, dtype),
        units=array.text("units")[:_UNITS_LENGTH].encode(errors="replace").decode(),
        scale=scale,
        offset=offset,
        exact=exact,
    )


def _valid_range(array: Array, dtype: np.dtype) -> tuple[float, ...]:
    both, low, high = (
        _numbers(array.attributes.get(f"valid_{key}")) for key in ("range", "min", "max")
    )
    given = (both[:1], both[1:]) if both.size == 2 else (low[:1], high[:1])
    ends, in_user_units = np.array([-np.inf, np.inf]), False
    for side, end in enumerate(given):
        if end.size and not np.isnan(end[0]):
            is_wrapped = dtype.kind != array.dtype.kind and end.dtype.kind == "i" and end[0] < 0
            ends[side] = float(end[0]) + is_wrapped * 256.0**dtype.itemsize
            in_user_units |= end.dtype.kind == "f" and dtype.kind in "iu"
    if in_user_units:
        # CF wants stored values, but reanalyses give those that users see, as floats.
        scale, offset = array.scaling
        stored = np.sort((ends - offset) / scale)
        if (abs(stored[np.isfinite(stored)]) <= 1.1 * np.iinfo(dtype).max).all():
            ends = stored
    return tuple(ends.tolist()) if np.isfinite(ends).any() and ends[0] < ends[1] else ()


def attributes_for(variable: Variable) -> dict[str, Any]:
    """The CF attributes that `describe` would read this variable from."""
    attributes: dict[str, Any] = {}
    if variable.is_scaled:
        attributes.update(scale_factor=variable.scale, add_offset=variable.offset)
    attributes |= checks.without_defaults(units=variable.units)
    for key, end, inward in zip(
        ("valid_min", "valid_max"), variable.valid_range, (math.ceil, math.floor), strict=False
    ):
        if math.isfinite(end) and variable.dtype.kind == "f":
            attributes[key] = end
        elif math.isfinite(end) and variable.dtype.kind in "iu":
            limits = np.iinfo(variable.dtype)
            attributes[key] = variable.dtype.type(min(max(inward(end), limits.min), limits.max))
    fills = np.array(variable.fill_values, variable.dtype)
    if fills.size:
        attributes["_FillValue"] = fills[0]
    if fills.size > 1:
        attributes["missing_value"] = fills[1:]
    return attributes


def holds(dtype: np.dtype, fill: Any) -> bool:
    """Whether a fill value, if there is one, means the same once it has the variable's type."""
    if fill is None or dtype.kind not in "iuf":
        return True
    if isinstance(fill, str | bytes) or np.size(fill) != 1:
        return False
    with np.errstate(all="ignore"):
        return np.array_equal(np.asarray(fill).astype(dtype), fill, equal_nan=True)


def netcdf_fill(array: Array) -> Any:
    """Without a _FillValue, readers take the netCDF library's own as missing, except in bytes."""
    fill = _NETCDF_FILLS.get(array.dtype.str[1:])
    return None if fill is None or "_FillValue" in array.attributes else np.array(fill, array.dtype)


def history(source: Source, old: Any = "") -> Any:
    """A file's `history` with a last line on the loss, if there was any. Its type stays."""
    if not source.loss:
        return old
    if isinstance(old, list):
        return [*old, source.loss]
    if isinstance(old, bytes):
        return b"\n".join(filter(None, [old.rstrip(b"\0\n"), source.loss.encode()]))
    if isinstance(old, str):
        return "\n".join(filter(None, [old.rstrip("\0\n"), source.loss]))
    return old


def is_range_stale(source: Source, variable: Variable, attributes: Container[str]) -> bool:
    is_changed = variable.region or (source.altered and not variable.exact)
    return bool(is_changed) and ACTUAL_RANGE in attributes


def actual_range(old: np.ndarray, variable: Variable, extremes: Sequence[float]) -> np.ndarray:
    """The attribute for these least and greatest stored values, in the type and order of `old`."""
    if old.shape != (2,) or old.dtype.kind not in "iuf" or not np.isfinite(extremes).all():
        return old
    values = np.array(extremes, np.float64)
    if old.dtype.kind == "f":  # CF gives it in the units that users see.
        values = np.sort(values * variable.scale + variable.offset)
    elif variable.dtype.kind == "f":
        values = np.array([np.floor(values[0]), np.ceil(values[1])])
    with np.errstate(all="ignore"):
        return (values[::-1] if old[0] > old[1] else values).astype(old.dtype)
