# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""From a core and its factors back to samples, whole, cropped or summed over cells."""

import cython
from cython import cast, p_double, pointer
from cython.cimports.tensorzip.codec.kernels.factors import Factor, rotation
from cython.cimports.tensorzip.codec.kernels.linear import (
    MAX_AXES,
    MAX_SIDE,
    Tile,
    dct_matrix,
    multiply,
    volume,
    whole_tile,
)
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch
from cython.cimports.tensorzip.codec.kernels.synthesis import Canvas


def new_canvas(scratch: Scratch, shape: tuple, window: tuple) -> Canvas:
    """`window` has a range of the brick for each axis, which may start before the brick does."""
    canvas = cython.declare(Canvas)
    canvas.brick = whole_tile(shape)
    canvas.output = whole_tile(tuple([len(cells) for cells in window]))
    for axis in range(canvas.brick.axes):
        cells = window[axis]
        canvas.start[axis], canvas.first[axis] = cells.start, max(cells.start, 0)
        canvas.stop[axis], canvas.step[axis] = cells.stop, cells.step
    canvas.turn = cast(p_double, scratch.take(MAX_SIDE * (MAX_SIDE + 2), 8))
    canvas.columns = scratch.take(MAX_SIDE * MAX_SIDE, 8)
    canvas.basis = scratch.take(MAX_SIDE * MAX_SIDE, 8)
    return canvas


@cython.cfunc
@cython.nogil
def _basis(
    canvas: pointer[Canvas],
    factor: pointer[Factor],
    rank: cython.int,
    like: pointer[cython.floating],
) -> pointer[cython.floating]:
    """The factor's first `rank` columns, as rows. The next call overwrites them."""
    side = factor.size
    dct: pointer[cython.floating] = dct_matrix(side, like)
    if factor.count == 0:
        return dct
    columns: pointer[cython.floating] = cast(cython.typeof(like), canvas.columns)
    basis: pointer[cython.floating] = cast(cython.typeof(like), canvas.basis)
    rotation(factor, rank, canvas.turn, canvas.turn + side * rank)
    for i in range(side * rank):
        columns[i] = canvas.turn[i]
    multiply(columns, True, dct, False, basis, rank, side, side)
    return basis


@cython.cfunc
@cython.nogil
def _add_rows(
    values: pointer[cython.floating],
    output: pointer[cython.floating],
    to: pointer[Tile],
    axis: cython.int,
) -> pointer[cython.floating]:
    """Add packed values to a box of the output, and return where they end."""
    count = to.shape[axis]
    if axis == to.axes - 1:
        for i in range(count):
            output[i] += values[i]
        return values + count
    for i in range(count):
        values = _add_rows(values, output + i * to.strides[axis], to, axis + 1)
    return values


def draw_tile(
    canvas: pointer[Canvas],
    tile: pointer[Tile],
    core: pointer[cython.floating],
    box: pointer[Tile],
    factors: pointer[Factor],
    spare: pointer[cython.floating],
    output: pointer[cython.floating],
) -> cython.void:
    """Add a tile to the output. Summing factor rows sums cells without building the samples."""
    origin = cython.declare(cython.int[MAX_AXES])
    cells: Tile = canvas.output
    for axis in range(tile.axes):
        origin[axis] = tile.offset // tile.strides[axis] % canvas.brick.shape[axis]
        if not canvas.first[axis] - tile.shape[axis] < origin[axis] < canvas.stop[axis]:
            return
    count = volume(box)
    for axis in range(tile.axes):
        rank, side, step = box.shape[axis], tile.shape[axis], canvas.step[axis]
        first = max(canvas.first[axis] - origin[axis], 0)
        stop = min(canvas.stop[axis] - origin[axis], side)
        shift = origin[axis] - canvas.start[axis]
        first_cell = (first + shift) // step
        width: cython.int = (stop - 1 + shift) // step + 1 - first_cell
        basis: pointer[cython.floating] = _basis(canvas, factors + axis, rank, core)
        if width != side:
            summed: pointer[cython.floating] = cast(cython.typeof(core), canvas.columns)
            for i in range(rank * width):
                summed[i] = 0
            for x in range(first, stop):
                cell = (x + shift) // step - first_cell
                for row in range(rank):
                    summed[row * width + cell] += basis[row * side + x]
            basis = summed
        # One product expands the first axis and moves it to the end.
        multiply(core, True, basis, False, spare, count // rank, rank, width)
        core, spare, count = spare, core, count // rank * width
        cells.shape[axis] = width
        cells.offset += first_cell * cells.strides[axis]
    _add_rows(core, output + cells.offset, cython.address(cells), 0)
