# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""The motion of one frame: a quadtree of blocks, what they may copy, and how they are sent.

Places and sides are in samples of the first plane.
"""

import cython
import numpy as np
from cython import bint, cast, p_short, pointer
from cython.cimports.libc.math import log2f
from cython.cimports.tensorzip.codec.kernels.entropy import Reader, Writer
from cython.cimports.tensorzip.codec.kernels.motion_field import (
    AHEAD,
    BACK,
    BASES,
    BOTH,
    CELL,
    LARGEST_BLOCK,
    LONGEST_VECTOR,
    MOST_CANDIDATES,
    NEITHER,
    UNSET,
    Candidates,
    Cell,
    Description,
    Field,
    Motion,
)
from cython.cimports.tensorzip.codec.kernels.tables import (
    MOTION_CHOICE,
    MOTION_LOOKS,
    MOTION_SPLIT,
    MOTION_VECTOR,
)

CELL_SIDE = CELL
# About what each size of difference costs in one component of a vector.
_VECTOR_BITS = cython.declare(cython.float[256])


def _build_lookup() -> None:
    for size in range(256):
        _VECTOR_BITS[size] = 2.2 + 1.7 * log2f(size) if size else 1.0


_build_lookup()


def empty_fields(frames: int, height: int, width: int) -> np.ndarray:
    return np.zeros((frames, -(-height // CELL_SIDE), -(-width // CELL_SIDE), 6), np.int16)


def field_at(
    cells: p_short, earlier: p_short, rows: cython.int, columns: cython.int, has_ahead: bint
) -> Field:
    return Field(cast(pointer[Cell], cells), cast(pointer[Cell], earlier), rows, columns, has_ahead)


def tidied(motion: Motion, has_ahead: bint) -> Motion:
    """The motion in its one form, and looking only at frames that there are."""
    if motion.looks and not has_ahead:
        motion.looks = BACK
    if motion.looks == NEITHER:
        motion.x[0] = motion.y[0] = 0
    if motion.looks == AHEAD:
        motion.x[0], motion.y[0] = -motion.x[1], -motion.y[1]
    elif motion.looks != BOTH:
        motion.x[1], motion.y[1] = -motion.x[0], -motion.y[0]
    return motion


def is_same(first: pointer[Motion], second: pointer[Motion]) -> bint:
    return (
        (first.x[0] == second.x[0])
        & (first.y[0] == second.y[0])
        & (first.x[1] == second.x[1])
        & (first.y[1] == second.y[1])
        & (first.looks == second.looks)
    )


@cython.cfunc
@cython.nogil
def _offer(found: pointer[Candidates], motion: Motion) -> cython.void:
    for index in range(found.count):
        if is_same(found.motions + index, cython.address(motion)):
            return
    found.motions[found.count] = motion
    found.count += 1


@cython.cfunc
@cython.nogil
def _offer_cell(
    field: pointer[Field], row: cython.int, column: cython.int, found: pointer[Candidates]
) -> cython.void:
    if row >= 0 and 0 <= column < field.columns:
        cell = field.cells + row * field.columns + column
        if cell.side != UNSET:
            _offer(found, cell.motion)


def find_candidates(
    field: pointer[Field],
    x: cython.int,
    y: cython.int,
    side: cython.int,
    found: pointer[Candidates],
) -> cython.void:
    """The distinct motions: left, above, above right, a frame earlier, above left, and none."""
    top, left = y // CELL, x // CELL
    bottom: cython.int = min(top + side // CELL, field.rows) - 1
    right: cython.int = min(left + side // CELL, field.columns) - 1
    found.count = 0
    _offer_cell(field, bottom, left - 1, found)
    _offer_cell(field, top - 1, right, found)
    _offer_cell(field, top - 1, right + 1, found)
    if field.earlier != cython.NULL:
        middle = (top + bottom + 1) // 2 * field.columns + (left + right + 1) // 2
        _offer(found, tidied(field.earlier[middle].motion, field.has_ahead))
    _offer_cell(field, top - 1, left - 1, found)
    still = cython.declare(Motion)
    still.looks, still.x[0], still.y[0], still.x[1], still.y[1] = BOTH, 0, 0, 0, 0
    _offer(found, tidied(still, field.has_ahead))


@cython.cfunc
@cython.inline
@cython.nogil
def _vector_bits(vector: cython.p_int) -> cython.float:
    return _VECTOR_BITS[min(abs(vector[0]), 255)] + _VECTOR_BITS[min(abs(vector[1]), 255)]


def describe(motion: pointer[Motion], candidates: pointer[Candidates]) -> Description:
    """The cheapest way to send a motion. The second vector's change should mirror the first's."""
    best, way = cython.declare(Description), cython.declare(Description)
    for index in range(candidates.count):
        if is_same(candidates.motions + index, motion):
            best.bits, best.choice = 1 + 0.8 * index, index
            return best
    best.bits = 1e9
    first: cython.int = motion.looks == AHEAD
    for index in range(min(candidates.count, BASES)):
        base = candidates.motions + index
        way.choice = MOST_CANDIDATES + index
        way.first[0], way.first[1] = (
            motion.x[first] - base.x[first],
            motion.y[first] - base.y[first],
        )
        way.second[0] = motion.x[1] - base.x[1] + way.first[0]
        way.second[1] = motion.y[1] - base.y[1] + way.first[1]
        if motion.looks == NEITHER:
            way.bits = 8
        elif motion.looks != BOTH:
            way.bits = 5.5 + _vector_bits(way.first)
        elif way.second[0] | way.second[1]:
            way.bits = 5.2 + _vector_bits(way.first) + _vector_bits(way.second)
        else:
            way.bits = 5.2 + _vector_bits(way.first)
        if way.bits < best.bits:
            best = way
    return best


def set_block(
    field: pointer[Field], x: cython.int, y: cython.int, side: cython.int, motion: Motion
) -> cython.void:
    for row in range(y // CELL, min((y + side) // CELL, field.rows)):
        for column in range(x // CELL, min((x + side) // CELL, field.columns)):
            cell = field.cells + row * field.columns + column
            cell.side, cell.motion = side, motion


@cython.cfunc
@cython.nogil
def _split_table(
    field: pointer[Field], x: cython.int, y: cython.int, side: cython.int
) -> cython.int:
    """By the side, and how many of the blocks left, above and a frame earlier are smaller."""
    at = y // CELL * field.columns + x // CELL
    smaller: cython.int = (x > 0 and field.cells[at - 1].side < side) + (
        y > 0 and field.cells[at - field.columns].side < side
    )
    smaller += field.earlier != cython.NULL and field.earlier[at].side < side
    return MOTION_SPLIT + 4 * ((side > 16) + (side > 32)) + smaller


@cython.cfunc
@cython.nogil
def _choice_table(side: cython.int, count: cython.int) -> cython.int:
    return MOTION_CHOICE + MOST_CANDIDATES * ((side > 8) + (side > 16) + (side > 32)) + count - 1


@cython.cfunc
@cython.nogil
def _vector_table(component: cython.int, before: cython.int, is_second: bint) -> cython.int:
    """By the size of the component that was sent just before."""
    size: cython.int = abs(before)
    return MOTION_VECTOR + 8 * is_second + 4 * component + (size > 0) + (size > 2) + (size > 8)


@cython.cfunc
@cython.nogil
def _write_vector(
    writer: Writer, vector: cython.p_int, before: cython.int, is_second: bint
) -> cython.void:
    for component in range(2):
        value = vector[component]
        writer.number(_vector_table(component, before, is_second), 2 * abs(value) - (value > 0))
        before = value


@cython.cfunc
@cython.nogil
def _read_vector(
    reader: Reader, vector: cython.p_int, before: cython.int, is_second: bint
) -> cython.void:
    for component in range(2):
        number = reader.number(_vector_table(component, before, is_second), 8 * LONGEST_VECTOR)
        vector[component] = before = (number + 1) // 2 if number & 1 else -(number // 2)


@cython.cfunc
@cython.nogil
def _write_node(
    writer: Writer,
    field: pointer[Field],
    chosen: pointer[Cell],
    x: cython.int,
    y: cython.int,
    side: cython.int,
) -> cython.void:
    """`field` fills up as a reader's would, from the `chosen` cells."""
    if x >= field.columns * CELL or y >= field.rows * CELL:
        return
    cell = chosen + y // CELL * field.columns + x // CELL
    if side > CELL:
        writer.symbol(_split_table(field, x, y, side), cell.side < side)
    if cell.side < side:
        for part in range(4):
            _write_node(
                writer,
                field,
                chosen,
                x + part % 2 * side // 2,
                y + part // 2 * side // 2,
                side // 2,
            )
        return
    candidates = cython.declare(Candidates)
    find_candidates(field, x, y, side, cython.address(candidates))
    way = describe(cython.address(cell.motion), cython.address(candidates))
    writer.symbol(_choice_table(side, candidates.count), way.choice)
    if way.choice >= MOST_CANDIDATES:
        # One more symbol says that a block looks both ways, with vectors that are no mirror pair.
        has_second: bint = cell.motion.looks == BOTH and (way.second[0] | way.second[1]) != 0
        base = candidates.motions[way.choice - MOST_CANDIDATES]
        writer.symbol(
            MOTION_LOOKS + (base.looks if field.has_ahead else 4), cell.motion.looks + has_second
        )
        if cell.motion.looks != NEITHER:
            _write_vector(writer, way.first, 3 * (candidates.count > 3), False)
        if has_second:
            _write_vector(writer, way.second, abs(way.first[0]) + abs(way.first[1]), True)
    set_block(field, x, y, side, cell.motion)


@cython.cfunc
@cython.nogil
def _read_node(
    reader: Reader, field: pointer[Field], x: cython.int, y: cython.int, side: cython.int
) -> cython.void:
    if x >= field.columns * CELL or y >= field.rows * CELL:
        return
    if side > CELL and reader.symbol(_split_table(field, x, y, side), 1):
        for part in range(4):
            _read_node(
                reader, field, x + part % 2 * side // 2, y + part // 2 * side // 2, side // 2
            )
        return
    candidates = cython.declare(Candidates)
    find_candidates(field, x, y, side, cython.address(candidates))
    choice = reader.symbol(_choice_table(side, candidates.count), MOST_CANDIDATES + BASES - 1)
    reader.damaged |= choice % MOST_CANDIDATES >= candidates.count
    motion = candidates.motions[0 if reader.damaged else choice % MOST_CANDIDATES]
    if choice >= MOST_CANDIDATES:
        way = cython.declare(Description)
        way.first[0] = way.first[1] = way.second[0] = way.second[1] = 0
        looks = reader.symbol(
            MOTION_LOOKS + (motion.looks if field.has_ahead else 4),
            BOTH + 1 if field.has_ahead else BACK,
        )
        if looks != NEITHER:
            _read_vector(reader, way.first, 3 * (candidates.count > 3), False)
        if looks > BOTH:
            _read_vector(reader, way.second, abs(way.first[0]) + abs(way.first[1]), True)
        first: cython.int = looks == AHEAD
        motion.looks = min(looks, BOTH)
        motion.x[first] = _checked(reader, motion.x[first] + way.first[0])
        motion.y[first] = _checked(reader, motion.y[first] + way.first[1])
        if looks >= BOTH:
            motion.x[1] = _checked(reader, motion.x[1] - way.first[0] + way.second[0])
            motion.y[1] = _checked(reader, motion.y[1] - way.first[1] + way.second[1])
    set_block(field, x, y, side, tidied(motion, field.has_ahead))


@cython.cfunc
@cython.nogil
def _checked(reader: Reader, component: cython.int) -> cython.int:
    reader.damaged |= abs(component) > LONGEST_VECTOR
    return 0 if reader.damaged else component


def code_fields(
    coder: object, fields: cython.short[:, :, :, ::1], last_has_ahead: bint, run: cython.int
) -> None:
    """Write a band's fields to a Writer, or read them from a Reader into empty fields.

    A field may copy from the one before it, except at the start of each `run` of frames.
    """
    rows: cython.int = fields.shape[1]
    columns: cython.int = fields.shape[2]
    is_writing: bint = isinstance(coder, Writer)
    writer: Writer = coder if is_writing else None
    reader: Reader = None if is_writing else coder
    known: cython.short[:, :, :, ::1] = np.zeros_like(fields) if is_writing else fields
    with cython.nogil:
        for frame in range(fields.shape[0]):
            earlier: p_short = (
                cython.address(known[frame - 1, 0, 0, 0]) if frame % run else cython.NULL
            )
            has_ahead: bint = last_has_ahead or frame + 1 < fields.shape[0]
            field = field_at(
                cython.address(known[frame, 0, 0, 0]), earlier, rows, columns, has_ahead
            )
            chosen = cast(pointer[Cell], cython.address(fields[frame, 0, 0, 0]))
            for row in range((rows * CELL + LARGEST_BLOCK - 1) // LARGEST_BLOCK):
                for column in range((columns * CELL + LARGEST_BLOCK - 1) // LARGEST_BLOCK):
                    x, y = column * LARGEST_BLOCK, row * LARGEST_BLOCK
                    if is_writing:
                        _write_node(writer, cython.address(field), chosen, x, y, LARGEST_BLOCK)
                    else:
                        _read_node(reader, cython.address(field), x, y, LARGEST_BLOCK)
