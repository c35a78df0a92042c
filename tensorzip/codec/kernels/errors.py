# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Passes over the errors of a decoded plane."""

import cython
import numpy as np
from cython import cast, p_double, pointer
from cython.cimports.libc.math import frexp, ldexp
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.memory import start_of_packed
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch

PATCH = cython.declare(cython.const[cython.int], 8)
LEAST_RUN = cython.declare(cython.const[cython.int], 64)
PIECE = cython.declare(cython.const[cython.int], 256)


def error_sums(errors: np.ndarray, unit: cython.double, table: np.ndarray) -> None:
    """Add to the first three rows of a table, which has a column for each index of the middle axis.

    They get the squares and the sums of `errors` in `unit`, and the largest magnitudes as they are.
    """
    shape = cython.declare(cython.Py_ssize_t[3], errors.shape)
    # Short runs each get a lane of their own, so that the loop over the middle axis vectorises.
    lanes: cython.Py_ssize_t = shape[2] if shape[2] < LEAST_RUN else 1
    scratch, source, out = Scratch(), start_of_packed(errors), start_of_packed(table)
    rows = cast(p_double, scratch.take(3 * shape[1] * lanes, 8))
    # A power of two scales without rounding, so the largest error stays exact.
    exponent: cython.int = 0
    frexp(unit, cython.address(exponent))
    factor: cython.double = ldexp(1, -min(max(exponent, -1000), 1000))
    is_single: cython.bint = errors.itemsize == 4
    with cython.nogil:
        memset(rows, 0, 3 * shape[1] * lanes * 8)
        if is_single:
            _sum_lanes(cast(cython.p_float, source), shape, shape[1] * lanes, factor, rows)
        else:
            _sum_lanes(cast(p_double, source), shape, shape[1] * lanes, factor, rows)
        _gather_lanes(rows, shape[1], lanes, factor * unit, factor, cast(p_double, out))


def table_totals(table: np.ndarray) -> tuple[float, float, float, float]:
    """All the columns of such a table as one. Its fourth row is summed too."""
    rows, length = cast(p_double, start_of_packed(table)), cast(cython.Py_ssize_t, table.shape[1])
    totals = cython.declare(cython.double[4], [0, 0, 0, 0])
    for row in range(4):
        for i in range(row * length, (row + 1) * length):
            totals[row] = max(totals[row], rows[i]) if row == 2 else totals[row] + rows[i]
    return totals[0], totals[1], totals[2], totals[3]


@cython.cfunc
@cython.nogil
def _sum_lanes(
    errors: pointer[cython.floating],
    shape: pointer[cython.Py_ssize_t],
    width: cython.Py_ssize_t,
    factor: cython.double,
    squares: p_double,
) -> cython.void:
    sums, largest, inner = squares + width, squares + 2 * width, shape[2]
    for _ in range(shape[0]):
        for i in range(width if inner < LEAST_RUN else 0):
            error: cython.double = errors[i] * factor
            squares[i] += error * error
            sums[i] += error
            largest[i] = max(largest[i], abs(error))
        for i in range(0 if inner < LEAST_RUN else width):
            _add_run(errors + i * inner, inner, factor, squares + i, sums + i, largest + i)
        errors += shape[1] * inner


@cython.cfunc
@cython.nogil
def _gather_lanes(
    rows: p_double,
    length: cython.Py_ssize_t,
    lanes: cython.Py_ssize_t,
    unit: cython.double,
    factor: cython.double,
    out: p_double,
) -> cython.void:
    for i in range(length):
        for lane in range(i * lanes, (i + 1) * lanes):
            out[i] += rows[lane] / (unit * unit)
            out[length + i] += rows[length * lanes + lane] / unit
            out[2 * length + i] = max(out[2 * length + i], rows[2 * length * lanes + lane] / factor)


@cython.cfunc
@cython.inline
@cython.nogil
def _add_run(
    errors: pointer[cython.floating],
    count: cython.Py_ssize_t,
    factor: cython.double,
    squares: cython.p_double,
    sums: cython.p_double,
    largest: cython.p_double,
) -> cython.void:
    """float32 holds its errors' squares, and sums of a few, but not every factor."""
    before: cython.floating = factor if cython.floating is cython.double else 1
    after: cython.double = 1 if cython.floating is cython.double else factor
    for piece in range((count + PIECE - 1) // PIECE):
        run: pointer[cython.floating] = errors + piece * PIECE
        square: cython.floating = 0
        total: cython.floating = 0
        most: cython.floating = 0
        for i in range(min(count - piece * PIECE, PIECE)):
            error: cython.floating = run[i] * before
            square += error * error
            total += error
            most = max(most, abs(error))
        squares[0] += square * after * after
        sums[0] += total * after
        largest[0] = max(largest[0], most * after)


def worst_in_patches(errors: cython.floating[:, :, ::1], limit: cython.double) -> np.ndarray:
    """Flat indices of samples that, once exact, leave no patch of any frame an RMSE over `limit`.

    A patch is 8×8 at any place. Those that the edges cut short are held to the limit too, so that
    it holds across the borders of bricks. `errors` are whole numbers; those returned are zeroed.
    """
    height: cython.int = errors.shape[1]
    width: cython.int = errors.shape[2]
    columns: cython.double[::1] = np.empty(width)
    marks: cython.uchar[:, :, ::1] = np.zeros((errors.shape[0], height, width), np.uint8)
    most = limit * limit
    with cython.nogil:
        for frame in range(errors.shape[0]):
            columns[:] = 0
            for last in range(height + PATCH - 1):
                # `columns` sums the squares of the rows from `top` to `last`.
                top, bottom = max(last - PATCH + 1, 0), min(last + 1, height)
                if last < height:
                    for x in range(width):
                        columns[x] += errors[frame, last, x] * errors[frame, last, x]
                if top > 0:
                    for x in range(width):
                        columns[x] -= errors[frame, top - 1, x] * errors[frame, top - 1, x]
                column_limit = most * (bottom - top)
                for x in range(width):
                    # A patch can be over the limit only if one of its columns is.
                    if columns[x] > column_limit:
                        for end in range(x + 1, x + 1 + PATCH):
                            left, right = max(end - PATCH, 0), min(end, width)
                            _clear_worst(
                                errors,
                                marks,
                                columns,
                                frame,
                                top,
                                bottom,
                                left,
                                right,
                                column_limit,
                            )
    return np.flatnonzero(np.asarray(marks).view(bool))


@cython.cfunc
@cython.nogil
def _clear_worst(
    errors: cython.floating[:, :, ::1],
    marks: cython.uchar[:, :, ::1],
    columns: cython.double[::1],
    frame: cython.Py_ssize_t,
    top: cython.int,
    bottom: cython.int,
    left: cython.int,
    right: cython.int,
    column_limit: cython.double,
) -> cython.void:
    excess = -column_limit * (right - left)
    for x in range(left, right):
        excess += columns[x]
    while excess > 0:
        row, column = top, left
        for y in range(top, bottom):
            for x in range(left, right):
                if abs(errors[frame, y, x]) > abs(errors[frame, row, column]):
                    row, column = y, x
        square: cython.double = errors[frame, row, column] * errors[frame, row, column]
        errors[frame, row, column], marks[frame, row, column] = 0, 1
        columns[column] -= square
        excess = excess - square if square else 0
