"""Checks that every format makes, and library failures turned into one-line errors."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tensorzip.core.regions import Shape
from tensorzip.errors import DamagedError, InputError, TensorzipError

CUT_SHORT = "the file is cut short; copy or export it again"
SAMPLES_HINT = "decode with -o NAME.npy to get the samples alone"
DICOM_HINT = "DICOM is not read; convert the series to NIfTI with dcm2niix and encode that"


def is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8


def fits_variable(shape: Shape, dtype: np.dtype) -> bool:
    return is_numeric(dtype) and 2 <= len(shape) <= 5 and min(shape) > 0


def checked_dtype(shape: Shape, dtype: np.dtype) -> np.dtype:
    """The dtype of a variable for this array, or an error if it cannot be one."""
    if dtype.kind == "c":
        raise InputError("complex samples are not supported; save real and imaginary parts apart")
    if not is_numeric(dtype):
        raise InputError(f"samples of type {dtype} are not supported; save integers or floats")
    if not 2 <= len(shape) <= 5:
        raise InputError(f"the array has shape {shape}; reshape it to between 2 and 5 axes")
    if min(shape) <= 0:
        raise InputError(f"the array has shape {shape} and so no samples; check its export")
    return native(dtype)


def native(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype.str).newbyteorder("=")


def widened(dtype: np.dtype) -> np.dtype:
    """The type that stands in for booleans or half floats in a format that has neither."""
    return np.dtype({"?": "u1", "e": "f4"}.get(dtype.char, dtype))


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
