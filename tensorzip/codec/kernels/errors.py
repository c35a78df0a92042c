# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Passes over the errors of a decoded plane."""

import cython
import numpy as np
from cython import pointer

PATCH = cython.declare(cython.const[cython.int], 8)


def error_sums(
    errors: cython.floating[:, :, ::1], factor: cython.double, lanes: cython.int
) -> np.ndarray:
    """The sums of squares, the sums and the largest magnitudes of `errors` × `factor`.

    The result is 3 × the middle axis × `lanes`. Each row is dealt out over the lanes, which lets
    the compiler vectorise the sums without reordering them.
    """
    table: cython.double[:, :, ::1] = np.zeros((3, errors.shape[1], lanes))
    length: cython.Py_ssize_t = errors.shape[2]
    with cython.nogil:
        for outer in range(errors.shape[0]):
            for index in range(errors.shape[1]):
                squares = cython.address(table[0, index, 0])
                sums = cython.address(table[1, index, 0])
                largest = cython.address(table[2, index, 0])
                start: cython.Py_ssize_t = 0
                while start < length:
                    run: pointer[cython.floating] = cython.address(errors[outer, index, start])
                    count: cython.Py_ssize_t = min(lanes, length - start)
                    for lane in range(count):
                        error: cython.double = run[lane] * factor
                        squares[lane] += error * error
                        sums[lane] += error
                        largest[lane] = max(largest[lane], abs(error))
                    start += lanes
    return np.asarray(table)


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
