# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""The DCT of a small tile. Each row of the tile is one vector, so a product needs no packing."""

import cython
import numpy as np
from cython import cast, pointer
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.lanes import LANES, OUTER, Corner, Tile, Vector

from tensorzip.codec.buffers import aligned

# For each side, the DCT with its frequencies as rows and then as columns, padded with zeros.
_MATRICES = [aligned((LANES + 1, 2, LANES, LANES), dtype) for dtype in (np.float32, np.float64)]
_matrices = cython.declare(cython.p_void[2])


def _fill_matrices() -> None:
    for precision, matrices in enumerate(_MATRICES):
        _matrices[precision] = cast(cython.p_void, cast(cython.size_t, matrices.ctypes.data))
        matrices[:] = 0
        for side in range(1, LANES + 1):
            k, x = np.ogrid[:side, :side]
            dct = np.cos(np.pi * k * (x + 0.5) / side) * np.sqrt((1 + (k > 0)) / side)
            matrices[side, :, :side, :side] = dct, dct.T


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
def _product(
    weights: pointer[cython.floating],
    weights_step: cython.Py_ssize_t,
    vectors: pointer[cython.floating],
    vectors_step: cython.Py_ssize_t,
    out: pointer[cython.floating],
    out_step: cython.Py_ssize_t,
    rows: cython.int,
    depth: cython.int,
) -> cython.void:
    """Row i of `out` is the sum over j of weights[i, j] × row j of `vectors`."""
    sums = cython.declare(Vector[4])
    first: pointer[cython.floating] = cast(cython.typeof(out), sums + 0)
    second: pointer[cython.floating] = cast(cython.typeof(out), sums + 1)
    third: pointer[cython.floating] = cast(cython.typeof(out), sums + 2)
    fourth: pointer[cython.floating] = cast(cython.typeof(out), sums + 3)
    size = LANES * cython.sizeof(out[0])
    for i in range(0, rows, 4):
        # Four rows share each load of a vector. Those past the end repeat the last.
        i2, i3, i4 = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
        w1, w2 = weights + i * weights_step, weights + i2 * weights_step
        w3, w4 = weights + i3 * weights_step, weights + i4 * weights_step
        for lane in range(LANES):
            first[lane] = second[lane] = third[lane] = fourth[lane] = 0
        for j in range(depth):
            vector = vectors + j * vectors_step
            for lane in range(LANES):
                first[lane] += w1[j] * vector[lane]
                second[lane] += w2[j] * vector[lane]
                third[lane] += w3[j] * vector[lane]
                fourth[lane] += w4[j] * vector[lane]
        memcpy(out + i * out_step, first, size)
        memcpy(out + i2 * out_step, second, size)
        memcpy(out + i3 * out_step, third, size)
        memcpy(out + i4 * out_step, fourth, size)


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
    for i in range(extents[slow]):
        for j in range(extents[quick]):
            at = i * steps[slow] + j * steps[quick]
            _product(matrix, LANES, source + at, step, target + at, step, side, extents[axis])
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
    for i in range(tile.sides[0]):
        for j in range(tile.sides[1]):
            source = samples + i * tile.strides[0] + j * tile.strides[1]
            target = core + (i * tile.sides[1] + j) * rows * LANES
            _product(source, tile.strides[2], matrix, LANES, target, LANES, rows, tile.width)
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
    for i in range(tile.sides[0]):
        for j in range(tile.sides[1]):
            source = core + (i * tile.sides[1] + j) * rows * LANES
            target = samples + i * tile.strides[0] + j * tile.strides[1]
            _product(source, LANES, matrix, LANES, target, tile.strides[2], rows, corner.width)
