# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""The DCT of a small tile. Each row of the tile is one vector, so a product needs no packing."""

import cython
import numpy as np
from cython import cast, pointer
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.lanes import (
    LANES,
    OUTER,
    ROWS,
    VECTOR_BYTES,
    Corner,
    Product,
    Tile,
    Vector,
)
from cython.cimports.tensorzip.codec.kernels.memory import start_of
from cython.cimports.tensorzip.codec.kernels.pool import take

# For each side, the DCT with its frequencies as rows and then as columns, padded with zeros.
_matrices = cython.declare(cython.p_void[2])


def _fill_matrices() -> None:
    for precision, dtype in enumerate((np.float32, np.float64)):
        matrices = np.zeros((LANES + 1, 2, LANES, LANES), dtype)
        for side in range(1, LANES + 1):
            k, x = np.ogrid[:side, :side]
            dct = np.cos(np.pi * k * (x + 0.5) / side) * np.sqrt((1 + (k > 0)) / side)
            matrices[side, :, :side, :side] = dct, dct.T
        _matrices[precision] = take(matrices.nbytes)
        if _matrices[precision] == cython.NULL:
            raise MemoryError
        memcpy(_matrices[precision], start_of(matrices), matrices.nbytes)


_fill_matrices()


@cython.cfunc
@cython.inline
@cython.nogil
def _dct(
    side: cython.int, transposed: cython.bint, like: pointer[cython.floating]
) -> pointer[cython.floating]:
    all_sides = cast(cython.typeof(like), _matrices[cython.floating is cython.double])
    return all_sides + (2 * side + transposed) * LANES * LANES


@cython.cfunc
@cython.inline
@cython.nogil
def _clear(sums: pointer[cython.floating]) -> cython.void:
    for lane in range(LANES):
        for i in range(ROWS):
            sums[i * LANES + lane] = 0


@cython.cfunc
@cython.inline
@cython.nogil
def _add(
    sums: pointer[cython.floating],
    weights: pointer[cython.floating],
    step: cython.Py_ssize_t,
    vector: pointer[cython.floating],
) -> cython.void:
    """Several rows share each load of a vector, and their sums stay in registers."""
    for lane in range(LANES):
        for i in range(ROWS):
            sums[i * LANES + lane] += weights[i * step] * vector[lane]


@cython.cfunc
@cython.inline
@cython.nogil
def _store(
    sums: pointer[cython.floating], out: pointer[cython.floating], step: cython.Py_ssize_t
) -> cython.void:
    for i in range(ROWS):
        for lane in range(LANES):
            out[i * step + lane] = sums[i * LANES + lane]


@cython.cfunc
@cython.nogil
def _strip(
    left: pointer[cython.floating],
    right: pointer[cython.floating],
    out: pointer[cython.floating],
    layout: pointer[Product],
) -> cython.void:
    """Work out the first LANES columns of a product."""
    room = cython.declare(Vector[ROWS])
    sums: pointer[cython.floating] = cast(cython.typeof(out), room)
    rows, depth, left_column = layout.rows, layout.depth, layout.left_column
    left_row, right_row, out_row = layout.left_row, layout.right_row, layout.out_row
    for block in range((rows + ROWS - 1) // ROWS if rows >= ROWS else rows):
        # The last block overlaps the one before. Fewer rows than a block each fill one.
        row: cython.int = min(ROWS * block, rows - ROWS) if rows >= ROWS else block
        step: cython.Py_ssize_t = left_row if rows >= ROWS else 0
        weights = left + row * left_row
        _clear(sums)
        for j in range(depth):
            _add(sums, weights + j * left_column, step, right + j * right_row)
        _store(sums, out + row * out_row, out_row if rows >= ROWS else 0)


@cython.cfunc
@cython.nogil
def _two_strips(
    left: pointer[cython.floating],
    right: pointer[cython.floating],
    out: pointer[cython.floating],
    layout: pointer[Product],
    other: cython.Py_ssize_t,
) -> cython.void:
    """Work out a strip and the one from column `other` on, together if the registers hold both."""
    room = cython.declare(Vector[ROWS])
    more_room = cython.declare(Vector[ROWS])
    sums: pointer[cython.floating] = cast(cython.typeof(out), room)
    others: pointer[cython.floating] = cast(cython.typeof(out), more_room)
    rows, depth, left_column = layout.rows, layout.depth, layout.left_column
    left_row, right_row, out_row = layout.left_row, layout.right_row, layout.out_row
    if LANES * cython.sizeof(out[0]) > VECTOR_BYTES or rows < ROWS:
        _strip(left, right, out, layout)
        _strip(left, right + other, out + other, layout)
        return
    for block in range((rows + ROWS - 1) // ROWS):
        row: cython.int = min(ROWS * block, rows - ROWS)
        weights = left + row * left_row
        _clear(sums)
        _clear(others)
        for j in range(depth):
            _add(sums, weights + j * left_column, left_row, right + j * right_row)
            _add(others, weights + j * left_column, left_row, right + j * right_row + other)
        _store(sums, out + row * out_row, out_row)
        _store(others, out + row * out_row + other, out_row)


def has_wide_vectors() -> cython.bint:
    return VECTOR_BYTES > 16


def small_product(
    left: pointer[cython.floating],
    right: pointer[cython.floating],
    out: pointer[cython.floating],
    layout: pointer[Product],
    columns: cython.int,
) -> cython.void:
    """There are at least LANES columns. The last strip overlaps the one before."""
    last: cython.int = columns - LANES
    for pair in range((columns + 2 * LANES - 1) // (2 * LANES)):
        start: cython.int = 2 * LANES * pair
        if start < last:
            _two_strips(left, right + start, out + start, layout, min(last - start, LANES))
        else:
            _strip(left, right + last, out + last, layout)


@cython.cfunc
@cython.nogil
def _along(
    axis: cython.int,
    tile: pointer[Tile],
    extents: cython.p_int,
    inverse: cython.bint,
    source: pointer[cython.floating],
    target: pointer[cython.floating],
) -> cython.void:
    """Transform the rows within `extents` along an outer axis, which then has its whole side."""
    steps = cython.declare(cython.Py_ssize_t[OUTER])
    steps[2] = LANES
    steps[1] = steps[2] * tile.sides[2]
    steps[0] = steps[1] * tile.sides[1]
    slow: cython.int = axis == 0
    quick: cython.int = 1 if axis == 2 else 2
    side, step = tile.sides[axis], steps[axis]
    matrix: pointer[cython.floating] = _dct(side, inverse, source)
    layout = Product(side, extents[axis], LANES, 1, step, step)
    for i in range(extents[slow]):
        for j in range(0, extents[quick], 2):
            at = i * steps[slow] + j * steps[quick]
            if j + 1 < extents[quick]:
                _two_strips(matrix, source + at, target + at, cython.address(layout), steps[quick])
            else:
                _strip(matrix, source + at, target + at, cython.address(layout))
    extents[axis] = side


def analyse(
    samples: pointer[cython.floating],
    tile: pointer[Tile],
    core: pointer[cython.floating],
    spare: pointer[cython.floating],
) -> pointer[cython.floating]:
    """Both buffers are overwritten; the one returned holds the tile's core."""
    rows = tile.sides[2]
    matrix: pointer[cython.floating] = _dct(tile.width, True, core)
    layout = Product(rows, tile.width, tile.strides[2], 1, LANES, LANES)
    for i in range(tile.sides[0]):
        for j in range(tile.sides[1]):
            source = samples + i * tile.strides[0] + j * tile.strides[1]
            target = core + (i * tile.sides[1] + j) * rows * LANES
            _strip(source, matrix, target, cython.address(layout))
    for axis in range(OUTER):
        if tile.sides[axis] > 1:
            _along(axis, tile, tile.sides, False, core, spare)
            core, spare = spare, core
    return core


def synthesise(
    core: pointer[cython.floating],
    corner: pointer[Corner],
    tile: pointer[Tile],
    samples: pointer[cython.floating],
    spare: pointer[cython.floating],
) -> cython.void:
    """Both buffers are overwritten, and so are all LANES samples from the start of each row."""
    for axis in range(OUTER):
        if tile.sides[axis] > 1:
            _along(axis, tile, corner.ranks, True, core, spare)
            core, spare = spare, core
    rows = tile.sides[2]
    matrix: pointer[cython.floating] = _dct(tile.width, False, core)
    layout = Product(rows, corner.width, LANES, 1, LANES, tile.strides[2])
    for i in range(tile.sides[0]):
        for j in range(tile.sides[1]):
            source = core + (i * tile.sides[1] + j) * rows * LANES
            target = samples + i * tile.strides[0] + j * tile.strides[1]
            _strip(source, matrix, target, cython.address(layout))
