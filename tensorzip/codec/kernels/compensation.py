# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""The two lifting steps along a frame's motion, with overlapped blocks."""

import cython
import numpy as np
from cython import cast, p_float, pointer
from cython.cimports.libc.math import M_PI, sin
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.compensation import (
    ALL_TAPS,
    PATCH,
    PATCH_SAMPLES,
    PHASES,
    TAPS,
    Plane,
    Window,
)
from cython.cimports.tensorzip.codec.kernels.motion_field import BOTH, CELL, Cell

_FILTERS = cython.declare(cython.float[ALL_TAPS])
_RAMPS = cython.declare(cython.float[40])


def interpolation_filters() -> np.ndarray:
    """For each sixteenth of a sample, a Lanczos filter on the samples from 3 before to 4 after."""
    distances = np.arange(TAPS) - 3 - np.arange(PHASES)[:, None] / PHASES
    filters = np.sinc(distances) * np.sinc(distances / (TAPS // 2))
    return filters / filters.sum(axis=1, keepdims=True)


def _build_lookups() -> None:
    for index, tap in enumerate(interpolation_filters().flat):
        _FILTERS[index] = tap
    for subsampling in (1, 2, 4):
        for i in range(CELL // subsampling):
            _RAMPS[subsampling * CELL + i] = sin(M_PI * (i + 0.5) * subsampling / (2 * CELL)) ** 2


_build_lookups()


@cython.cfunc
@cython.nogil
def _window_side(
    start: cython.int,
    side: cython.int,
    cells: cython.int,
    subsampling: cython.int,
    length: cython.int,
    weights: p_float,
    first: cython.p_int,
) -> cython.int:
    """Weights that rise over half a cell to either side of a block's start, and fall over its end.

    They stay at 1 toward the plane's edges. Return how many there are, and where they begin.
    """
    ramp: cython.int = CELL // subsampling
    rises: cython.bint = start > 0
    falls: cython.bint = start + side < cells * CELL
    first[0] = start // subsampling - (ramp // 2 if rises else 0)
    stop: cython.int = (start + side) // subsampling + ramp // 2 if falls else length
    count = stop - first[0]
    for i in range(count):
        weights[i] = 1
    for i in range(ramp if rises else 0):
        weights[i] = _RAMPS[subsampling * CELL + i]
    for i in range(ramp if falls else 0):
        weights[count - 1 - i] = _RAMPS[subsampling * CELL + i]
    return min(stop, length) - first[0]


@cython.cfunc
@cython.inline
@cython.nogil
def _filter(
    source: p_float, stride: cython.Py_ssize_t, taps: p_float, out: p_float, count: cython.int
) -> cython.void:
    a, b, c, d, e, f, g, h = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6], taps[7]
    for i in range(count):
        out[i] = (
            a * source[i - 3 * stride]
            + b * source[i - 2 * stride]
            + (c * source[i - stride] + d * source[i])
        ) + (
            e * source[i + stride]
            + f * source[i + 2 * stride]
            + (g * source[i + 3 * stride] + h * source[i + 4 * stride])
        )


@cython.cfunc
@cython.nogil
def _is_blank(
    rows: p_float, stride: cython.Py_ssize_t, height: cython.int, width: cython.int
) -> cython.bint:
    for j in range(height):
        words, found = cast(cython.p_uint, rows + j * stride), cast(cython.uint, 0)
        for i in range(width):
            found |= words[i]
        if found << 1:  # The sign of a zero does not count.
            return False
    return True


@cython.cfunc
@cython.nogil
def _add_moved(
    source: pointer[Plane],
    target: pointer[Plane],
    window: pointer[Window],
    x: cython.int,
    y: cython.int,
    weight: cython.float,
) -> cython.void:
    """Add to the window of `target` the samples of `source` that lie x and y sixteenths further on.

    Beyond its edges, the source repeats its outermost samples.
    """
    copied = cython.declare(cython.float[PATCH_SAMPLES])
    filtered = cython.declare(cython.float[PATCH_SAMPLES])
    line = cython.declare(cython.float[PATCH])
    top, left, height, width = (
        window.top + (y >> 4),
        window.left + (x >> 4),
        window.height,
        window.width,
    )
    across, down = x & 15, y & 15
    # Filters run on whole vectors of four, which is quicker than a loop's remainder.
    padded: cython.int = (width + 3) & -4
    above: cython.int = 3 if down else 0
    below: cython.int = 4 if down else 0
    before: cython.int = 3 if across else 0
    after: cython.int = 4 if across else 0
    rows: p_float = copied + 4 * PATCH + 4
    stride: cython.Py_ssize_t = PATCH
    if (
        top >= above
        and top + height + below <= source.height
        and left >= before
        and left + padded + after <= source.width
    ):
        rows, stride = (
            source.samples + cast(cython.Py_ssize_t, top) * source.width + left,
            source.width,
        )
    else:
        first: cython.int = min(max(-left, -before), padded + after)
        stop: cython.int = max(min(source.width - left, padded + after), first)
        for j in range(-above, height + below):
            row = (
                source.samples
                + cast(cython.Py_ssize_t, min(max(top + j, 0), source.height - 1)) * source.width
            )
            for i in range(-before, first):
                rows[j * PATCH + i] = row[0]
            for i in range(first, stop):
                rows[j * PATCH + i] = row[left + i]
            for i in range(stop, padded + after):
                rows[j * PATCH + i] = row[source.width - 1]
    # Most of a decoded residual is zero.
    if _is_blank(
        rows - above * stride - before, stride, above + height + below, before + width + after
    ):
        return
    if across:
        for j in range(-above, height + below):
            _filter(
                rows + j * stride, 1, _FILTERS + across * TAPS, filtered + (j + 4) * PATCH, padded
            )
        rows, stride = filtered + 4 * PATCH, PATCH
    for j in range(height):
        values = rows + j * stride
        if down:
            _filter(values, stride, _FILTERS + down * TAPS, line, padded)
            values = line
        out = target.samples + cast(cython.Py_ssize_t, window.top + j) * target.width + window.left
        share: cython.float = weight * window.down[j]
        for i in range(width):
            out[i] += share * window.across[i] * values[i]


@cython.cfunc
@cython.nogil
def _moved_side(
    start: cython.p_int, count: cython.int, weights: p_float, shift: cython.int, length: cython.int
) -> cython.int:
    """Move one side of a window by whole samples, cut it to the plane, and return its length."""
    skipped: cython.int = min(max(-(start[0] + shift), 0), count)
    for i in range(count - skipped if skipped else 0):
        weights[i] = weights[i + skipped]
    start[0] += shift + skipped
    return min(count - skipped, length - start[0])


@cython.cfunc
@cython.nogil
def _add_blocks(
    source: pointer[Plane],
    target: pointer[Plane],
    coverage: p_float,
    field: cython.short[:, :, ::1],
    direction: cython.int,
    subsampling: cython.int[::1],
    sign: cython.float,
) -> cython.void:
    """Add each block that looks in `direction`: as a prediction or, with `coverage`, backwards."""
    cells = cast(pointer[Cell], cython.address(field[0, 0, 0]))
    rows: cython.int = field.shape[0]
    columns: cython.int = field.shape[1]
    window = cython.declare(Window)
    at = cython.address(window)
    for row in range(rows):
        for column in range(columns):
            cell = cells + row * columns + column
            side: cython.int = cell.side
            if (row | column) & (side // CELL - 1) or not cell.motion.looks >> direction & 1:
                continue
            at.height = _window_side(
                row * CELL,
                side,
                rows,
                subsampling[0],
                target.height,
                at.down,
                cython.address(at.top),
            )
            at.width = _window_side(
                column * CELL,
                side,
                columns,
                subsampling[1],
                target.width,
                at.across,
                cython.address(at.left),
            )
            x: cython.int = cell.motion.x[direction] * (4 // subsampling[1])
            y: cython.int = cell.motion.y[direction] * (4 // subsampling[0])
            weight: cython.float = 0.5 if cell.motion.looks == BOTH else 1.0
            if coverage == cython.NULL:
                _add_moved(source, target, at, x, y, sign * weight)
                continue
            right, down = (x + 8) >> 4, (y + 8) >> 4
            at.height = _moved_side(cython.address(at.top), at.height, at.down, down, target.height)
            at.width = _moved_side(
                cython.address(at.left), at.width, at.across, right, target.width
            )
            if at.height <= 0 or at.width <= 0:
                continue
            _add_moved(source, target, at, -x, -y, weight)
            for j in range(at.height):
                out = coverage + cast(cython.Py_ssize_t, at.top + j) * target.width + at.left
                share: cython.float = weight * at.down[j]
                for i in range(at.width):
                    out[i] += share * at.across[i]


@cython.cfunc
@cython.nogil
def _plane(frames: cython.float[:, :, ::1], index: cython.Py_ssize_t) -> Plane:
    return Plane(cython.address(frames[index, 0, 0]), frames.shape[1], frames.shape[2])


def predict(
    frames: cython.float[:, :, ::1],
    index: cython.Py_ssize_t,
    distance: cython.Py_ssize_t,
    field: cython.short[:, :, ::1],
    subsampling: cython.int[::1],
    sign: cython.float,
) -> None:
    """Add `sign` times its prediction to a frame, from those `distance` before and after it."""
    directions: cython.int = 2 if index + distance < frames.shape[0] else 1
    with cython.nogil:
        target = _plane(frames, index)
        for direction in range(directions):
            source = _plane(frames, index + (2 * direction - 1) * distance)
            _add_blocks(
                cython.address(source),
                cython.address(target),
                cython.NULL,
                field,
                direction,
                subsampling,
                sign,
            )


def update(
    frames: cython.float[:, :, ::1],
    index: cython.Py_ssize_t,
    distance: cython.Py_ssize_t,
    fields: cython.short[:, :, :, ::1],
    subsampling: cython.int[::1],
    sign: cython.float,
) -> None:
    """Add to a frame `sign` times its share of the residuals that were predicted from it.

    `fields` belong to all the frames that were predicted over this `distance`.
    """
    sums: cython.float[:, :, ::1] = np.empty((2, frames.shape[1], frames.shape[2]), np.float32)
    count: cython.Py_ssize_t = frames.shape[1] * frames.shape[2]
    with cython.nogil:
        target, coverage, frame = (
            _plane(sums, 0),
            _plane(sums, 1).samples,
            _plane(frames, index).samples,
        )
        memset(target.samples, 0, 2 * count * cython.sizeof(cython.float))
        for direction in range(2):
            other = index + (1 - 2 * direction) * distance
            if 0 <= other < frames.shape[0]:
                source = _plane(frames, other)
                _add_blocks(
                    cython.address(source),
                    cython.address(target),
                    coverage,
                    fields[other // (2 * distance)],
                    direction,
                    subsampling,
                    1,
                )
        for i in range(count):
            frame[i] += sign * target.samples[i] / (1 + coverage[i])
