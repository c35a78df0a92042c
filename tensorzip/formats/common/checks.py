"""Checks that every format makes, and library failures turned into one-line errors."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tensorzip.core import limits
from tensorzip.core.regions import Shape
from tensorzip.errors import DamagedError, InputError, TensorzipError

CUT_SHORT = "the file is cut short; copy or export it again"
SAMPLES_HINT = "decode with -o NAME.npy to get the samples alone"


def is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def obstacle(shape: Shape, dtype: np.dtype) -> str:
    """Why an array cannot be a variable, or nothing if it can."""
    if not is_numeric(dtype):
        kinds = {"c": "complex", "V": "records", "O": "Python objects", "S": "text", "U": "text"}
        return f"its samples are {kinds.get(dtype.kind, f'of type {dtype}')}"
    if len(shape) not in limits.AXES:
        return f"it has {len(shape)} axes" if shape else "it is a single number"
    return "" if min(shape) > 0 else f"it has shape {shape} and so no samples"


def fits_variable(shape: Shape, dtype: np.dtype) -> bool:
    return not obstacle(shape, dtype)


def checked_dtype(shape: Shape, dtype: np.dtype) -> np.dtype:
    """The dtype of a variable for this array, or an error if it cannot be one."""
    if why := obstacle(shape, dtype):
        raise InputError(f"the array cannot be compressed, as {why}")
    return native(dtype)


def native(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype.str).newbyteorder("=")


def widened(dtype: np.dtype) -> np.dtype:
    """The type that stands in for booleans or half floats in a format that has neither."""
    return np.dtype({"?": "u1", "e": "f4"}.get(dtype.char, dtype))


def nearest_type(dtype: np.dtype, held: Sequence[str], holder: str) -> tuple[np.dtype, list[str]]:
    """The one of the `held` types, or the first that is wider, or else float32 and a note."""
    fitting = [np.dtype(each) for each in held if np.can_cast(dtype, each)]
    if fitting:
        return dtype if dtype in fitting else fitting[0], []
    return np.dtype("f4"), [f"{holder} has no {dtype}, so the samples are rounded to float32"]


def is_big_endian(dtype: np.dtype) -> bool:
    return dtype.str.startswith(">")


def with_byte_order(dtype: np.dtype, big_endian: object) -> np.dtype:
    return dtype.newbyteorder(">" if big_endian else "<")


def check_length(path: Path, offset: int, shape: Shape, dtype: np.dtype) -> None:
    if os.path.getsize(path) < offset + math.prod(shape) * dtype.itemsize:
        raise InputError(CUT_SHORT)


def check_stored(condition: object, what: str) -> None:
    """Refuse metadata from a .tzp that makes no sense."""
    if not condition:
        raise DamagedError(f"the stored {what} is not valid; {SAMPLES_HINT}")


def without_defaults(**values: object) -> dict[str, object]:
    return {key: value for key, value in values.items() if value}


def reason(error: BaseException) -> str:
    """A library's message as part of one printable line."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return "".join(filter(str.isprintable, " ".join(text.split())))[:160]


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Libraries raise anything from EOFError to struct.error for a bad file."""
    try:
        yield
    except (TensorzipError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise InputError(
            f"{what} is cut short or not valid ({reason(error)}); copy or export it again"
        ) from error
