# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""The tiles of a brick as a stream: the tree, and for each tile its ranks, factors and core."""

import cython
import numpy as np
from cython import bint, cast, p_int, pointer
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.cores import (
    new_coding,
    read_core,
    write_core,
)
from cython.cimports.tensorzip.codec.kernels.entropy import Reader, Writer
from cython.cimports.tensorzip.codec.kernels.factors import (
    Factor,
    factor_at,
    factor_ints,
    read_factor,
    write_factor,
)
from cython.cimports.tensorzip.codec.kernels.linear import (
    MAX_AXES,
    MAX_DEPTH,
    MAX_SIDE,
    PLACES,
    View,
    packed,
    part_of,
    volume,
)
from cython.cimports.tensorzip.codec.kernels.memory import start_of_packed
from cython.cimports.tensorzip.codec.kernels.ranks import read_ranks, write_ranks
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch
from cython.cimports.tensorzip.codec.kernels.synthesis import draw_tile, new_canvas
from cython.cimports.tensorzip.codec.kernels.tables import PLACE, SPLIT
from cython.cimports.tensorzip.codec.kernels.tile_coding import TileCoder

from tensorzip.core.regions import box_shape, whole


@cython.cfunc
@cython.nogil
def _split_table(node: pointer[View], parent: cython.int) -> cython.int:
    count = volume(node)
    return SPLIT + 5 * parent + (count > 256) + (count > 2048) + (count > 16384) + (count > 131072)


@cython.cfunc
@cython.nogil
def _place_table(node: pointer[View], axis: cython.int) -> cython.int:
    return PLACE + (node.shape[axis] > 15) + (node.shape[axis] > 40)


@cython.cfunc
@cython.nogil
def _draw(
    coder: pointer[TileCoder],
    tile: pointer[View],
    corner: pointer[View],
    factors: pointer[Factor],
    core: pointer[cython.floating],
) -> cython.void:
    spare: pointer[cython.floating] = cast(cython.typeof(core), coder.spare)
    output: pointer[cython.floating] = cast(cython.typeof(core), coder.output)
    draw_tile(cython.address(coder.canvas), tile, core, corner, factors, spare, output)


@cython.cfunc
@cython.nogil
def _write_tile(
    writer: Writer, coder: pointer[TileCoder], tile: pointer[View], values: pointer[cython.floating]
) -> cython.void:
    factors = cython.declare(Factor[MAX_AXES])
    core: pointer[cython.floating] = cast(cython.typeof(values), coder.cores)
    coder.cores = core + volume(tile)
    for axis in range(tile.axes):
        columns, entry = coder.pool[0], coder.pool + 1
        factors[axis] = factor_at(entry, tile.shape[axis], columns)
        coder.pool = entry + factor_ints(tile.shape[axis], columns)
    corner = packed(tile)
    if not write_ranks(writer, coder.grades, core, cython.address(corner), coder.coding.step):
        return
    for axis in range(tile.axes):
        if tile.shape[axis] > 1:
            write_factor(
                writer, cython.address(factors[axis]), corner.shape[axis], coder.coding.spare
            )
    spare: pointer[cython.floating] = cast(cython.typeof(values), coder.spare)
    write_core(writer, cython.address(coder.coding), core, cython.address(corner), values, spare)
    _draw(coder, tile, cython.address(corner), factors, values)


@cython.cfunc
@cython.nogil
def _read_tile(
    reader: Reader, coder: pointer[TileCoder], tile: pointer[View], values: pointer[cython.floating]
) -> cython.void:
    factors = cython.declare(Factor[MAX_AXES])
    corner = packed(tile)
    if not read_ranks(reader, coder.grades, cython.address(corner)):
        return
    pool = coder.pool
    for axis in range(tile.axes):
        side = tile.shape[axis]
        factors[axis] = factor_at(pool, side, 0)
        if side > 1:
            factors[axis] = read_factor(reader, side, corner.shape[axis], pool, coder.coding.spare)
        pool += factor_ints(side, factors[axis].count)
    spare: pointer[cython.floating] = cast(cython.typeof(values), coder.spare)
    read_core(reader, cython.address(coder.coding), cython.address(corner), values, spare)
    _draw(coder, tile, cython.address(corner), factors, values)


@cython.cfunc
@cython.nogil
def _write_node(
    writer: Writer,
    coder: pointer[TileCoder],
    node: pointer[View],
    parent: cython.int,
    values: pointer[cython.floating],
) -> cython.void:
    split: cython.int = coder.tree[0]
    coder.tree += 1
    if not split:
        writer.symbol(_split_table(node, parent), 0)
        _write_tile(writer, coder, node, values)
        return
    axis: cython.int = split // PLACES
    writer.symbol(_split_table(node, parent), axis + 1)
    writer.symbol(_place_table(node, axis), split % PLACES - 1)
    for i in range(2):
        part = part_of(node, split, i)
        _write_node(writer, coder, cython.address(part), axis + 1, values)


@cython.cfunc
@cython.nogil
def _read_node(
    reader: Reader,
    coder: pointer[TileCoder],
    node: pointer[View],
    parent: cython.int,
    values: pointer[cython.floating],
) -> cython.void:
    axis = reader.symbol(_split_table(node, parent), node.axes) - 1
    if axis < 0:
        for each in range(node.axes):
            reader.damaged |= node.shape[each] > MAX_SIDE
        if not reader.damaged:
            _read_tile(reader, coder, node, values)
        return
    split = axis * PLACES + 1 + reader.symbol(_place_table(node, axis), PLACES - 2)
    reader.damaged |= node.shape[axis] < 2 or node.depth == MAX_DEPTH
    for i in range(0 if reader.damaged else 2):
        part = part_of(node, split, i)
        _read_node(reader, coder, cython.address(part), axis + 1, values)


@cython.cfunc
@cython.exceptval(check=True)
def _new_coder(
    scratch: Scratch, shape: tuple, box: tuple, output: np.ndarray, step: float, passes: int
) -> TileCoder:
    """Make room for any tile of a brick. Writing and reading both end by drawing the tile:

    writing:  cores  →  coding.levels  →  stream
    reading:  stream →  coding.levels
    both:               coding.levels  →  values  ⇄  spare, axis by axis  →  output
    """
    coder = cython.declare(TileCoder)
    memset(cython.address(coder), 0, cython.sizeof(TileCoder))
    coder.canvas = new_canvas(scratch, shape, box)
    count = max(volume(cython.address(coder.canvas.brick)), MAX_SIDE * MAX_SIDE)
    coder.output = start_of_packed(output)
    coder.output_bytes = output.nbytes
    coder.spare = scratch.take(count, output.itemsize)
    coder.coding = new_coding(scratch, count, step, passes)
    return coder


def write_tiles(
    writer: Writer,
    shape: tuple,
    tree: bytes,
    factors: np.ndarray,
    cores: np.ndarray,
    step: float,
    passes: int,
) -> np.ndarray:
    """Quantise and write fitted tiles. Return the samples that a reader finds, in steps."""
    output = np.empty(shape, cores.dtype)
    scratch = Scratch()
    coder = _new_coder(scratch, shape, whole(shape), output, step, passes)
    coder.tree, coder.cores = tree, start_of_packed(cores)
    coder.pool = cast(p_int, start_of_packed(factors))
    brick = cython.address(coder.canvas.brick)
    values = scratch.take(volume(brick), output.itemsize)
    single: bint = output.itemsize == 4
    with cython.nogil:
        memset(coder.output, 0, coder.output_bytes)
        if single:
            _write_node(writer, cython.address(coder), brick, 0, cast(cython.p_float, values))
        else:
            _write_node(writer, cython.address(coder), brick, 0, cast(cython.p_double, values))
    return output


def read_tiles(reader: Reader, shape: tuple, box: tuple, trellis: bint, dtype: type) -> np.ndarray:
    """Read a brick's tiles, and return the samples in `box` (a slice for each axis), in steps."""
    output: np.ndarray = np.empty(box_shape(box), dtype)
    scratch = Scratch()
    coder = _new_coder(scratch, shape, box, output, 1.0, trellis)
    brick = cython.address(coder.canvas.brick)
    coder.pool = cast(p_int, scratch.take(MAX_AXES * factor_ints(MAX_SIDE, MAX_SIDE), 4))
    values = scratch.take(volume(brick), output.itemsize)
    single: bint = dtype is np.float32
    with cython.nogil:
        memset(coder.output, 0, coder.output_bytes)
        if single:
            _read_node(reader, cython.address(coder), brick, 0, cast(cython.p_float, values))
        else:
            _read_node(reader, cython.address(coder), brick, 0, cast(cython.p_double, values))
    return output
