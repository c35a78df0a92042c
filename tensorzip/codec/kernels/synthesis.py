# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""From a tile's core and factors back to its samples, whole or cropped to a box."""

import cython
from cython import cast, p_double, pointer
from cython.cimports.tensorzip.codec.kernels.factors import Factor, rotation
from cython.cimports.tensorzip.codec.kernels.linear import (
    MAX_AXES,
    MAX_SIDE,
    View,
    copy_view,
    dct_matrix,
    multiply,
    packed,
    volume,
    whole_view,
)
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch
from cython.cimports.tensorzip.codec.kernels.synthesis import Canvas


def new_canvas(scratch: Scratch, shape: tuple, box: tuple) -> Canvas:
    """Make room to draw `box` of a brick. A factor passes through the buffers in this order:

    rotation       →  columns            →  basis         →  columns, if it is cropped
    side × rank       the same, in the      rank × side,     rank × width
    float64           tile's precision      by sample
    """
    canvas = cython.declare(Canvas)
    canvas.brick = whole_view(shape)
    canvas.output = whole_view(tuple([part.stop - part.start for part in box]))
    for axis in range(canvas.brick.axes):
        canvas.start[axis], canvas.stop[axis] = box[axis].start, box[axis].stop
    canvas.rotation = cast(p_double, scratch.take(MAX_SIDE * MAX_SIDE, 8))
    canvas.rotation_spare = cast(p_double, scratch.take(2 * MAX_SIDE, 8))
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
    """Return the factor's first `rank` columns, as rows. The next call overwrites them."""
    side = factor.side
    dct: pointer[cython.floating] = dct_matrix(side, like)
    if factor.count == 0:
        return dct
    columns: pointer[cython.floating] = cast(cython.typeof(like), canvas.columns)
    basis: pointer[cython.floating] = cast(cython.typeof(like), canvas.basis)
    rotation(factor, rank, canvas.rotation, canvas.rotation_spare)
    for i in range(side * rank):
        columns[i] = canvas.rotation[i]
    multiply(columns, True, dct, False, basis, rank, side, side)
    return basis


def draw_tile(
    canvas: pointer[Canvas],
    tile: pointer[View],
    core: pointer[cython.floating],
    corner: pointer[View],
    factors: pointer[Factor],
    spare: pointer[cython.floating],
    output: pointer[cython.floating],
) -> cython.void:
    """Write the part of a tile that lies in the canvas's box. `core` is overwritten."""
    first = cython.declare(cython.int[MAX_AXES])
    target: View = canvas.output
    for axis in range(tile.axes):
        origin: cython.int = tile.offset // tile.strides[axis] % canvas.brick.shape[axis]
        start: cython.int = max(canvas.start[axis], origin)
        stop: cython.int = min(canvas.stop[axis], origin + tile.shape[axis])
        if start >= stop:
            return
        first[axis], target.shape[axis] = start - origin, stop - start
        target.offset += (start - canvas.start[axis]) * target.strides[axis]
    count = volume(corner)
    for axis in range(tile.axes):
        rank, side, width = corner.shape[axis], tile.shape[axis], target.shape[axis]
        basis: pointer[cython.floating] = _basis(canvas, factors + axis, rank, core)
        if width != side:
            cropped: pointer[cython.floating] = cast(cython.typeof(core), canvas.columns)
            for row in range(rank):
                for x in range(width):
                    cropped[row * width + x] = basis[row * side + first[axis] + x]
            basis = cropped
        # One product expands the first axis and moves it to the end.
        multiply(core, True, basis, False, spare, count // rank, rank, width)
        core, spare, count = spare, core, count // rank * width
    source = packed(cython.address(target))
    copy_view(core, cython.address(source), output, cython.address(target))
