# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""A plane as a fixed grid of small tiles, each with the DCT for its factors."""

import math

import cython
import numpy as np
from cython import cast, p_uint, pointer
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.ans import (
    FixedTables,
    Place,
    Sink,
    finish_writing,
    is_at_end,
    start_reading,
    start_writing,
    write_values,
)
from cython.cimports.tensorzip.codec.kernels.diagonals import (
    Scan,
    prepare_scan,
    quantise_core,
    read_core,
)
from cython.cimports.tensorzip.codec.kernels.grid_coding import GRID_AXES, RUN_TILES, Grid, Placed
from cython.cimports.tensorzip.codec.kernels.lanes import (
    LANES,
    MOST_ROWS,
    OUTER,
    Corner,
    Tile,
    analyse,
    synthesise,
)
from cython.cimports.tensorzip.codec.kernels.memory import start_of
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch

from tensorzip.core.binary import require

AXES = GRID_AXES
SIDE = LANES


def _padded(shape: tuple) -> tuple:
    return (*shape[:OUTER], -(-shape[OUTER] // LANES) * LANES)


@cython.cfunc
@cython.exceptval(check=True)
def _new_grid(scratch: Scratch, shape: tuple, plane: np.ndarray) -> Grid:
    grid = cython.declare(Grid)
    grid.tiles = grid.rows = 1
    for axis in range(GRID_AXES):
        grid.shape[axis], grid.strides[axis] = shape[axis], plane.strides[axis] // plane.itemsize
        grid.counts[axis] = (grid.shape[axis] + LANES - 1) // LANES
        grid.tiles *= grid.counts[axis]
        grid.rows *= min(grid.shape[axis], cast(cython.int, LANES)) if axis < OUTER else 1
    grid.levels = scratch.take(grid.rows * LANES, plane.itemsize)
    grid.spare = scratch.take(grid.rows * LANES, plane.itemsize)
    grid.scan = cast(pointer[Scan], scratch.take(1, cython.sizeof(Scan)))
    grid.scan.means = cast(p_uint, scratch.take((MOST_ROWS + 3) * LANES, 4)) + 2 * LANES
    grid.scan.sides[0] = 0
    most = RUN_TILES * (grid.rows * (LANES + 1) + 2) + LANES
    grid.values.selectors = cast(p_uint, scratch.take(most, 4))
    grid.values.values = cast(p_uint, scratch.take(most, 4))
    return grid


@cython.cfunc
@cython.nogil
def _placed(grid: pointer[Grid], number: cython.int) -> Placed:
    placed = cython.declare(Placed)
    placed.samples = 0
    for axis in range(GRID_AXES - 1, -1, -1):
        placed.start[axis], number = number % grid.counts[axis] * LANES, number // grid.counts[axis]
        placed.samples += placed.start[axis] * grid.strides[axis]
    placed.tile.width = min(grid.shape[OUTER] - placed.start[OUTER], cast(cython.int, LANES))
    rows: cython.Py_ssize_t = 1
    placed.core = 0
    for axis in range(OUTER):
        side: cython.int = min(grid.shape[axis] - placed.start[axis], cast(cython.int, LANES))
        placed.tile.sides[axis], placed.tile.strides[axis] = side, grid.strides[axis]
        placed.core, rows = placed.core * grid.shape[axis] + rows * placed.start[axis], rows * side
    placed.core = placed.core * grid.counts[OUTER] * LANES + rows * placed.start[OUTER]
    return placed


@cython.cfunc
@cython.inline
@cython.nogil
def _root_of_volume(tile: pointer[Tile]) -> cython.double:
    return sqrt(tile.sides[0] * tile.sides[1] * tile.sides[2] * tile.width)


@cython.cfunc
@cython.nogil
def _enter(grid: pointer[Grid], number: cython.int) -> Placed:
    placed = _placed(grid, number)
    prepare_scan(grid.scan, cython.address(placed.tile))
    if number % RUN_TILES == 0:
        grid.mean = grid.scan.depth = 0
    return placed


@cython.cfunc
@cython.nogil
def _draw(
    grid: pointer[Grid],
    placed: pointer[Placed],
    corner: pointer[Corner],
    plane: pointer[cython.floating],
    is_wanted: cython.bint,
) -> cython.void:
    """A tile's first level is a change from the mean of the tile before."""
    tile, levels = cython.address(placed.tile), cast(cython.typeof(plane), grid.levels)
    grid.mean += levels[0] / _root_of_volume(tile)
    levels[0] = grid.mean * _root_of_volume(tile)
    if is_wanted:
        spare = cast(cython.typeof(plane), grid.spare)
        synthesise(levels, corner, tile, plane + placed.samples, spare)


def transform_grid(plane: cython.floating[:, :, :, ::1]) -> np.ndarray:
    """Return the cores of all tiles."""
    array, scratch = plane.base, Scratch()
    grid = _new_grid(scratch, array.shape, array)
    cores: cython.floating[::1] = np.empty((math.prod(_padded(array.shape)),), array.dtype)
    samples: pointer[cython.floating] = cython.address(plane[0, 0, 0, 0])
    first: pointer[cython.floating] = cast(cython.typeof(samples), grid.levels)
    second: pointer[cython.floating] = cast(cython.typeof(samples), grid.spare)
    with cython.nogil:
        for number in range(grid.tiles):
            placed = _placed(cython.address(grid), number)
            tile = cython.address(placed.tile)
            core: pointer[cython.floating] = analyse(samples + placed.samples, tile, first, second)
            rows = tile.sides[0] * tile.sides[1] * tile.sides[2]
            memcpy(cython.address(cores[placed.core]), core, rows * LANES * cython.sizeof(core[0]))
    return cores.base


def write_grid(
    fixed: FixedTables, shape: tuple, cores: cython.floating[::1], step: cython.double
) -> tuple[bytes, np.ndarray]:
    """Quantise the cores. Return their stream, and the samples that a reader finds, in steps."""
    output, scratch = np.empty(_padded(shape), cores.base.dtype), Scratch()
    whole = _new_grid(scratch, shape, output)
    grid = cython.address(whole)
    sink: Sink = start_writing(fixed, scratch, 2 * (math.prod(shape) + grid.tiles))
    like: pointer[cython.floating] = cython.address(cores[0])
    plane: pointer[cython.floating] = cast(cython.typeof(like), start_of(output))
    levels: pointer[cython.floating] = cast(cython.typeof(like), grid.levels)
    with cython.nogil:
        for run in range((grid.tiles - 1) // RUN_TILES, -1, -1):
            grid.values.count = 0
            for number in range(run * RUN_TILES, min((run + 1) * RUN_TILES, grid.tiles)):
                placed = _enter(grid, number)
                core: pointer[cython.floating] = like + placed.core
                first = core[0] / step - grid.mean * _root_of_volume(cython.address(placed.tile))
                corner = quantise_core(
                    grid.scan, core, 1 / step, first, cython.address(grid.values), levels
                )
                _draw(grid, cython.address(placed), cython.address(corner), plane, True)
            write_values(
                cython.address(sink), grid.values.selectors, grid.values.values, grid.values.count
            )
    return finish_writing(cython.address(sink)), output[..., : shape[OUTER]]


@cython.cfunc
@cython.nogil
def _read_tiles(
    grid: pointer[Grid],
    place: pointer[Place],
    box: cython.int[:, ::1],
    plane: pointer[cython.floating],
) -> cython.void:
    levels: pointer[cython.floating] = cast(cython.typeof(plane), grid.levels)
    for number in range(grid.tiles):
        placed = _enter(grid, number)
        corner = read_core(grid.scan, place, cython.address(grid.values), levels)
        is_wanted: cython.bint = True
        for axis in range(GRID_AXES):
            is_wanted &= box[axis, 0] - LANES < placed.start[axis] < box[axis, 1]
        _draw(grid, cython.address(placed), cython.address(corner), plane, is_wanted)


def read_grid(fixed: FixedTables, data: bytes, shape: tuple, dtype: type, box: tuple) -> np.ndarray:
    """Return the samples in `box` (a slice for each axis), in steps."""
    output, scratch = np.empty(_padded(shape), dtype), Scratch()
    grid, place = _new_grid(scratch, shape, output), start_reading(fixed, scratch, data)
    bounds: cython.int[:, ::1] = np.array([(part.start, part.stop) for part in box], np.intc)
    plane = start_of(output)
    single: cython.bint = dtype is np.float32
    with cython.nogil:
        if single:
            _read_tiles(
                cython.address(grid), cython.address(place), bounds, cast(cython.p_float, plane)
            )
        else:
            _read_tiles(
                cython.address(grid), cython.address(place), bounds, cast(cython.p_double, plane)
            )
    require(is_at_end(cython.address(place)), "a coded stream contradicts itself")
    return output[box]
