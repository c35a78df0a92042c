"""Which arrays of a file that holds several are data, which are exact, and which are left out."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorzip.core.dataset import find_variable
from tensorzip.errors import ArgumentError, InputError, listing
from tensorzip.formats.common import checks, support
from tensorzip.formats.common.cf import Array
from tensorzip.formats.common.options import ReadOptions

# Below this an array is a parameter, such as an affine, unless the file has nothing larger.
_TINY_SAMPLES = 256
# From here on an exact array is worth the codec's lossless mode and its header.
_LARGE_SAMPLES = 4096
# Float tables this much smaller than an integer volume only accompany it.
_DWARFED = 64


@dataclass(frozen=True)
class Choice:
    variables: dict[str, bool]
    """The arrays that become variables, in the file's order, and whether each is exact."""
    dropped: set[str]
    notes: list[str]


def choose(arrays: Sequence[Array], options: ReadOptions) -> Choice:
    """Arrays that are neither variables nor dropped belong in an attachment."""
    usable = [array for array in arrays if checks.fits_variable(array.shape, array.dtype)]
    data = set(data_among(arrays))
    dropped = []
    if options.variables:
        known = {array.name for array in usable}
        picked = {n if n in known else _pick(arrays, usable, n) for n in options.variables}
        dropped, data = [a.name for a in usable if a.name in data - picked], picked
    left_out = set(dropped)
    usable = [array for array in usable if array.name not in left_out]
    data |= {array.name for array in usable if is_named_as_data(array, options)}
    variables = {
        array.name: array.name not in data
        for array in usable
        if array.name in data or array.size >= _LARGE_SAMPLES or (not data and array.shape[1:])
    }
    notes = [f"left out because of --variable: {listing(dropped)}"] if dropped else []
    if exact := [name for name, is_exact in variables.items() if is_exact]:
        notes.append(f"kept exactly, as not data: {listing(exact)} (--variable overrides)")
    return Choice(variables, left_out, notes)


def is_named_as_data(array: Array, options: ReadOptions) -> bool:
    """Labels need their full name, since the levels of an image and of its labels share theirs."""
    own = (array.name,) if array.is_code else (array.name, array.leaf)
    return any(name.lstrip("/") in own for name in options.as_data)


def data_among(arrays: Sequence[Array]) -> list[str]:
    """The arrays that are data where the user names none."""
    usable = [array for array in arrays if checks.fits_variable(array.shape, array.dtype)]
    if images := [array.name for array in usable if array.is_image]:
        return images
    marked = support.by_metadata(arrays)
    plain = [array for array in usable if array.name not in marked]
    if len(arrays) > 1:
        plain = _measurements(plain, usable)
    large = [array for array in plain if array.size >= _TINY_SAMPLES] or plain
    floats = [array for array in large if _is_real(array)]
    integers = [array for array in large if not _is_real(array)]
    volumes = [array for array in integers if len(array.shape) > 2] or integers
    largest = max((array.size for array in volumes), default=0)
    if all(len(array.shape) <= 2 and array.size * _DWARFED < largest for array in floats):
        return [array.name for array in volumes]
    return [array.name for array in floats]


def _is_real(array: Array) -> bool:
    return array.dtype.kind == "f" or array.scaling != (1, 0)


def _measurements(plain: list[Array], usable: list[Array]) -> list[Array]:
    """Leave out the arrays that their shapes or values show to be support."""
    field = max((array.size for array in plain if len(array.long_sides) > 1), default=0)
    fields = sum(len(array.long_sides) > 1 for array in usable)
    coordinates = {array.leaf for array in usable if array.axes == (array.leaf,)}
    planes = {array.long_sides[-2:] for array in plain if len(array.long_sides) > 2}
    kept = []
    for array in plain:
        if len(array.long_sides) > 1:
            # A single field with its coordinates is what the file is for, however regular it is.
            is_data = fields == 1 or not support.by_content(array, array.long_sides in planes)
        else:
            # Beside a larger field, a series is a coefficient, a weight or a position.
            is_long = array.size >= max(field, _TINY_SAMPLES)
            is_data = is_long and _is_real(array) and not support.by_content(array, False)
        kept += [array] * is_data
    columns = [array for array in kept if len(array.long_sides) == 1]
    # The columns of a table, such as a catalogue's, have no order that would tell their noise.
    listed = {a.name for a in columns if columns[1:] and not support.is_series(a, coordinates)}
    return [array for array in kept if array.name not in listed]


def _pick(arrays: Sequence[Array], usable: list[Array], wanted: str) -> str:
    try:
        found = arrays[find_variable([a.name for a in arrays], wanted, [a.name for a in usable])]
    except ArgumentError as error:
        # Other files of a batch may hold it, so only this one fails.
        raise InputError(str(error)) from error
    checks.checked_dtype(found.shape, found.dtype)
    return found.name
