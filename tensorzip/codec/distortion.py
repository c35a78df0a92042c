"""How far decoded samples are off: in all, and for each index of one axis."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tensorzip.codec.kernels.errors import error_sums, table_totals
from tensorzip.codec.kernels.passes import difference

SQUARES, TOTAL, LARGEST, COUNT = range(4)
"""The rows of a table of errors, which has a column for each index of an axis."""
SHORT_RUN = 64


class Distortion(NamedTuple):
    squares: float = 0.0
    """The sum of the squared errors, in a unit that keeps it finite."""
    largest: float = 0.0
    """The largest error, in stored units."""
    count: int = 0  # type: ignore[assignment]
    """How many samples are valid."""
    tables: tuple[np.ndarray, ...] = ()
    """A table of errors for each plane of a brick. LARGEST is in stored units."""

    @classmethod
    def of(cls, tables: Iterable[np.ndarray]) -> "Distortion":
        tables = tuple(tables)
        squares, _, largest, counts = zip(*map(table_totals, tables), strict=True)
        return cls(sum(squares), max(largest), int(sum(counts)), tables)


def errors_of(
    original: np.ndarray,
    decoded: np.ndarray,
    holes: np.ndarray | None,
    work: type,
    out: np.ndarray | None = None,
) -> np.ndarray:
    errors = difference(decoded, original, np.empty(original.shape, work) if out is None else out)
    if holes is not None:
        np.copyto(errors, 0, where=holes)
    return errors


def error_table(
    errors: np.ndarray, missing: np.ndarray | None, unit: float, axis: int | None = None
) -> np.ndarray:
    """The table of a plane's errors, which has one column if there is no `axis`."""
    table = no_errors(errors.shape, missing, axis)
    length, inner = table.shape[1], math.prod(errors.shape[0 if axis is None else axis + 1 :])
    error_sums(errors.reshape(-1, length, inner), unit, table)
    return table


def no_errors(shape: tuple[int, ...], missing: np.ndarray | None, axis: int | None) -> np.ndarray:
    """The table of a plane that is exact."""
    table = np.zeros((4, 1 if axis is None else shape[axis]))
    table[COUNT] = math.prod(shape) // table.shape[1]
    if missing is not None:
        lines = missing.reshape(math.prod(shape[: axis or 0]), table.shape[1], -1).view(np.uint8)
        if lines.shape[2] < SHORT_RUN:
            table[COUNT] -= lines.sum(axis=0, dtype=np.int32).sum(axis=1)
        else:
            table[COUNT] -= lines.sum(axis=2, dtype=np.int32).sum(axis=0)
    return table


def merged(table: np.ndarray) -> np.ndarray:
    """All the columns of a table as one."""
    return np.array(table_totals(np.ascontiguousarray(table)))


def add_to(table: np.ndarray, other: np.ndarray) -> None:
    largest = np.maximum(table[LARGEST], other[LARGEST])
    table += other
    table[LARGEST] = largest
