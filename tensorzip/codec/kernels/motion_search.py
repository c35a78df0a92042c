# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Choosing a frame's blocks and their motion, by the bits of the residual and of the motion.

Sums of absolute differences lead the way, and the DCT of the residual decides between their finds.
"""

import cython
import numpy as np
from cython import bint, cast, p_short, p_uchar, pointer
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tensorzip.codec.kernels.matching import (
    MARGIN,
    absolute_difference,
    interpolate,
    transform_bits,
)
from cython.cimports.tensorzip.codec.kernels.motion_field import (
    AHEAD,
    BACK,
    BOTH,
    CELL,
    LARGEST_BLOCK,
    NEITHER,
    Cell,
    Motion,
    describe,
    field_at,
    find_candidates,
    is_same,
    set_block,
    tidied,
)
from cython.cimports.tensorzip.codec.kernels.motion_search import Block, Match, Search
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch

from tensorzip.codec.kernels.compensation import interpolation_filters

# Which vectors a refinement moves: 0 and 1 stand for one of them.
MIRRORED = cython.declare(cython.const[cython.int], 2)
NEVER = cython.declare(cython.const[cython.float], 1e30)
_STEPS_X = cython.declare(cython.int[8])
_STEPS_Y = cython.declare(cython.int[8])
_STEPS_X = [1, -1, 0, 0, 1, -1, 1, -1]
_STEPS_Y = [0, 0, 1, -1, 1, -1, -1, 1]
# The residual's estimate counts too few bits, so those of the motion count for less as well.
BIT_PRICE = cython.declare(cython.const[cython.float], 0.5)
SHARPNESS = 10.0
DIFFERENCE_BITS = 3.3
"""What an absolute difference of one step costs."""
NEAR_THE_LEAST = cython.declare(cython.const[cython.float], 1.15)
# Below these bits in each cell, a block is not searched, and above those it may go unpredicted.
QUIET_CELL = cython.declare(cython.const[cython.float], 1.5)
LOUD_CELL = cython.declare(cython.const[cython.float], 30)


def _whole_filters() -> np.ndarray:
    """The filters for each quarter of a sample, in 64ths."""
    filters = np.rint(64 * interpolation_filters()[::4]).astype(np.int16)
    filters[np.arange(4), [3, 3, 4, 4]] += 64 - filters.sum(axis=1)
    return filters


_FILTERS = _whole_filters()


@cython.cfunc
@cython.inline
@cython.nogil
def _reference(
    search: pointer[Search], block: pointer[Block], motion: pointer[Motion], direction: cython.int
) -> p_uchar:
    """Where a block's prediction from one frame starts, or NULL if it would leave the margin."""
    u: cython.int = motion.x[direction]
    v: cython.int = motion.y[direction]
    x, y = block.x + (u >> 2), block.y + (v >> 2)
    reach: cython.int = MARGIN - 5
    if (
        min(x, y) < -reach
        or x + block.width > search.field.columns * CELL + reach
        or y + block.height > search.field.rows * CELL + reach
        or max(abs(u), abs(v)) > 8000
    ):
        return cython.NULL
    return (
        search.references[direction]
        + (4 * (v & 3) + (u & 3)) * search.plane_size
        + y * search.stride
        + x
    )


@cython.cfunc
@cython.nogil
def _cost(
    search: pointer[Search],
    block: pointer[Block],
    motion: pointer[Motion],
    by_transform: bint,
    bar: cython.float,
) -> cython.float:
    """About the bits that a motion leads to, or anything above `bar` if they pass that."""
    cost: cython.float = BIT_PRICE * describe(motion, cython.address(block.candidates)).bits
    if cost >= bar:
        return NEVER
    first = second = search.blank
    if motion.looks != NEITHER:
        first = _reference(search, block, motion, motion.looks == AHEAD)
        second = _reference(search, block, motion, 1) if motion.looks == BOTH else first
        if first == cython.NULL or second == cython.NULL:
            return NEVER
    own, stride = search.current + block.y * search.stride + block.x, search.stride
    if by_transform:
        weight = search.transform_weight
        return cost + transform_bits(
            own, first, second, stride, block.width, block.height, weight, bar - cost
        )
    # Some of a large block's rows show the way as well as all.
    skip: cython.int = 1 + (block.height >= 32) + 2 * (block.height >= 64)
    return cost + search.difference_weight * skip * absolute_difference(
        own, first, second, skip * stride, block.width, block.height // skip
    )


@cython.cfunc
@cython.nogil
def _try(
    search: pointer[Search],
    block: pointer[Block],
    motion: Motion,
    by_transform: bint,
    best: pointer[Match],
) -> bint:
    motion = tidied(motion, search.field.has_ahead)
    if best.cost < NEVER and is_same(cython.address(motion), cython.address(best.motion)):
        return False
    cost = _cost(search, block, cython.address(motion), by_transform, best.cost)
    if cost >= best.cost:
        return False
    best.motion, best.cost = motion, cost
    return True


@cython.cfunc
@cython.nogil
def _refine(
    search: pointer[Search],
    block: pointer[Block],
    best: pointer[Match],
    moved: cython.int,
    stride: cython.int,
    by_transform: bint,
) -> cython.void:
    """Walk downhill in steps of `stride` quarters of a sample, and then in ever smaller ones."""
    while stride:
        came_by: cython.int = -1
        for _ in range(2 if by_transform else 8):
            centre: Motion = best.motion
            went_by: cython.int = -1
            for way in range(
                8 if stride == 1 and search.thoroughness > 0 and not by_transform else 4
            ):
                if way ^ 1 == came_by:
                    continue
                trial: Motion = centre
                x, y = stride * _STEPS_X[way], stride * _STEPS_Y[way]
                if moved != 1:
                    trial.x[0], trial.y[0] = trial.x[0] + x, trial.y[0] + y
                if moved != 0:
                    trial.x[1], trial.y[1] = trial.x[1] - x, trial.y[1] - y
                if _try(search, block, trial, by_transform, best):
                    went_by = way
            if went_by < 0:
                break
            came_by = went_by
        stride //= 4 if stride > 4 else 2


@cython.cfunc
@cython.nogil
def _unmatched(block: pointer[Block]) -> Match:
    return Match(block.candidates.motions[0], NEVER)


@cython.cfunc
@cython.nogil
def _one_way(
    search: pointer[Search],
    block: pointer[Block],
    direction: cython.int,
    parent: Motion,
    other: Motion,
) -> Match:
    """The best match in one frame, starting from the candidates, the hint and two more motions."""
    best: Match = _unmatched(block)
    count = block.candidates.count
    middle = (block.y + block.height // 2) // CELL * search.field.columns + (
        block.x + block.width // 2
    ) // CELL
    for index in range(count + 3):
        start: Motion = block.candidates.motions[min(index, count - 1)]
        if index >= count:
            start = (
                parent
                if index == count
                else other
                if index > count + 1
                else search.hints[middle].motion
            )
        start.looks = BACK + direction
        _try(search, block, start, False, cython.address(best))
    side = max(block.width, block.height)
    _refine(
        search,
        block,
        cython.address(best),
        direction,
        64 if side > 32 else 16 if side > 16 else 4,
        False,
    )
    return best


@cython.cfunc
@cython.nogil
def _search_anew(
    search: pointer[Search], block: pointer[Block], parent: Motion, best: pointer[Match]
) -> Motion:
    """Try motions that no neighbour has. Return the best vector into each frame, as a hint."""
    back: Match = _one_way(search, block, 0, parent, best.motion)
    if not search.field.has_ahead:
        _try(search, block, back.motion, True, best)
        return back.motion
    ahead: Match = _one_way(search, block, 1, parent, back.motion)
    pair: Motion = back.motion
    pair.looks, pair.x[1], pair.y[1] = BOTH, ahead.motion.x[1], ahead.motion.y[1]
    finds = cython.declare(Match[5])
    finds[0], finds[1] = back, ahead
    for index in range(2, 5):
        finds[index] = _unmatched(block)
        start: Motion = (
            pair if index == 2 else best.motion if index == 3 else block.candidates.motions[0]
        )
        start.looks = BOTH
        if index == 4 and (
            search.thoroughness == 0
            or is_same(cython.address(best.motion), block.candidates.motions)
        ):
            continue
        _try(search, block, start, False, finds + index)
        if index == 2:
            _refine(search, block, finds + index, 0, 2, False)
            _refine(search, block, finds + index, 1, 2, False)
        else:
            _refine(search, block, finds + index, MIRRORED, 2, False)
    _judge(search, block, finds, 5, best)
    return pair


@cython.cfunc
@cython.nogil
def _judge(
    search: pointer[Search],
    block: pointer[Block],
    finds: pointer[Match],
    count: cython.int,
    best: pointer[Match],
) -> cython.void:
    """Take the DCT for those of `finds` whose differences are near the least."""
    least: cython.float = NEVER
    for index in range(count):
        least = min(least, finds[index].cost)
    for index in range(count):
        if finds[index].cost <= least * NEAR_THE_LEAST and finds[index].cost < NEVER:
            _try(search, block, finds[index].motion, True, best)


@cython.cfunc
@cython.nogil
def _improve(
    search: pointer[Search], block: pointer[Block], parent: Motion, best: pointer[Match]
) -> Motion:
    """Search beyond the candidates as far as the cost warrants. Return a hint for the parts."""
    hint: Motion = best.motion
    cells: cython.int = block.width * block.height // (CELL * CELL)
    if best.cost <= search.settled_bits / 2 + QUIET_CELL * cells:
        return hint
    if best.cost > search.settled_bits * (1 + 0.3 * cells):
        hint = _search_anew(search, block, parent, best)
    elif best.motion.looks:
        near: Match = _unmatched(block)
        _try(search, block, best.motion, False, cython.address(near))
        _refine(search, block, cython.address(near), MIRRORED, 1, False)
        _try(search, block, near.motion, True, best)
    if best.cost > LOUD_CELL * cells:
        unpredicted: Motion = best.motion
        unpredicted.looks = NEITHER
        _try(search, block, unpredicted, True, best)
    for moved in range(MIRRORED if search.thoroughness > 1 else -1, -1, -1):
        if best.motion.looks == BOTH or best.motion.looks == BACK + moved:
            _refine(search, block, best, moved, 1, True)
    return best.motion if best.motion.looks == BOTH else hint


@cython.cfunc
@cython.nogil
def _choose(
    search: pointer[Search], x: cython.int, y: cython.int, side: cython.int, parent: Motion
) -> cython.float:
    """Fill a square of the field with its best blocks, and return their cost."""
    field = cython.address(search.field)
    block = cython.declare(Block)
    at = cython.address(block)
    block.x, block.y = x, y
    block.width, block.height = (
        min(side, field.columns * CELL - x),
        min(side, field.rows * CELL - y),
    )
    if block.width <= 0 or block.height <= 0:
        return 0
    find_candidates(field, x, y, side, cython.address(block.candidates))
    finds = cython.declare(Match[8])
    best: Match = _unmatched(at)
    for index in range(block.candidates.count):
        finds[index] = _unmatched(at)
        _try(search, at, block.candidates.motions[index], False, finds + index)
    _judge(search, at, finds, block.candidates.count, cython.address(best))
    if search.thoroughness < 0:
        return best.cost
    hint = _improve(search, at, parent, cython.address(best))
    # A block that found nothing better than its parent's motion seldom gains from parts of its own.
    is_old: bint = side < LARGEST_BLOCK and is_same(
        cython.address(best.motion), cython.address(parent)
    )
    cells: cython.int = block.width * block.height // (CELL * CELL)
    if side > search.smallest_block and best.cost > search.settled_bits * (
        1 + is_old * cells / 5.0
    ):
        split: cython.float = 2 * BIT_PRICE
        for part in range(4):
            if split < best.cost:
                split += _choose(
                    search, x + part % 2 * side // 2, y + part // 2 * side // 2, side // 2, hint
                )
        if split < best.cost:
            return split
    set_block(field, x, y, side, best.motion)
    return best.cost


@cython.cfunc
@cython.nogil
def _to_bytes(
    frame: cython.float[:, :],
    scale: cython.float,
    offset: cython.float,
    out: p_uchar,
    rows: cython.int,
    stride: cython.int,
) -> cython.void:
    """Write a frame as 8-bit samples, with its edges repeated through the margin."""
    height: cython.int = frame.shape[0]
    width: cython.int = frame.shape[1]
    lowest: cython.float = 0
    highest: cython.float = 255
    for y in range(height):
        row, source = out + (y + MARGIN) * stride, cython.address(frame[y, 0])
        for x in range(width):
            row[MARGIN + x] = cast(
                cython.uchar,
                cast(cython.int, min(max(source[x] * scale + offset, lowest), highest)),
            )
        memset(row, row[MARGIN], MARGIN)
        memset(row + MARGIN + width, row[MARGIN + width - 1], stride - MARGIN - width)
    for y in range(rows):
        if not MARGIN <= y < MARGIN + height:
            memcpy(
                out + y * stride, out + min(max(y, MARGIN), MARGIN + height - 1) * stride, stride
            )


def search_fields(
    frames: cython.float[:, :, :],
    fields: cython.short[:, :, :, ::1],
    hints: cython.short[:, :, :, ::1],
    extrema: tuple,
    step: float,
    settled_bits: float,
    thoroughness: int,
    smallest_block: int = 8,
) -> float:
    """Fill empty `fields` with the motion of the odd frames, from the even ones on either side.

    The frames span about `extrema`, and their residuals will be coded at `step`. A thoroughness
    below 0 tries no motion. Return about the bits that the fields and the residuals will take.
    """
    search = cython.declare(Search)
    scratch = Scratch()
    rows: cython.int = fields.shape[1] * CELL + 2 * MARGIN
    search.stride = fields.shape[2] * CELL + 2 * MARGIN
    search.plane_size, search.thoroughness = rows * search.stride, thoroughness
    scale: cython.float = 255 / (extrema[1] - extrema[0])
    offset: cython.float = 0.5 - scale * extrema[0]
    search.settled_bits, search.smallest_block = settled_bits, smallest_block
    search.transform_weight = SHARPNESS / max(scale * step, 1) ** 2
    search.difference_weight = DIFFERENCE_BITS / max(scale * step, 1)
    #     | current | blank | 16 phases of one even frame | 16 phases of the next |
    pictures = cast(p_uchar, scratch.take(34 * search.plane_size, 1))
    corner: cython.Py_ssize_t = MARGIN * search.stride + MARGIN
    search.current, search.blank = pictures + corner, pictures + search.plane_size
    memset(search.blank, cast(cython.int, min(max(offset, 0), 255)), search.plane_size)
    filters: cython.short[:, ::1] = _FILTERS
    picture: cython.float[:, :]
    bits: cython.double = 0
    for frame in range(min(frames.shape[0], 2 * fields.shape[0] + 1)):
        picture = frames[frame]
        with cython.nogil:
            if frame % 2 == 0:
                phases = pictures + (2 + 16 * (frame // 2 % 2)) * search.plane_size
                _to_bytes(picture, scale, offset, phases, rows, search.stride)
                interpolate(phases, rows, search.stride, cython.address(filters[0, 0]))
                search.references[0], search.references[1] = search.references[1], phases + corner
            else:
                _to_bytes(picture, scale, offset, pictures, rows, search.stride)
            has_ahead: bint = frame % 2 == 0
            if frame and (has_ahead or frame + 1 == frames.shape[0]):
                if not has_ahead:
                    search.references[0] = search.references[1]
                index = (frame - 1) // 2
                bits += _search_field(cython.address(search), fields, hints, index, has_ahead)
    return bits


@cython.cfunc
@cython.nogil
def _search_field(
    search: pointer[Search],
    fields: cython.short[:, :, :, ::1],
    hints: cython.short[:, :, :, ::1],
    index: cython.Py_ssize_t,
    has_ahead: bint,
) -> cython.double:
    bits: cython.double = 0
    earlier: p_short = cython.address(fields[index - 1, 0, 0, 0]) if index else cython.NULL
    search.field = field_at(
        cython.address(fields[index, 0, 0, 0]), earlier, fields.shape[1], fields.shape[2], has_ahead
    )
    search.hints = cast(pointer[Cell], cython.address(hints[index, 0, 0, 0]))
    for row in range((fields.shape[1] * CELL + LARGEST_BLOCK - 1) // LARGEST_BLOCK):
        for column in range((fields.shape[2] * CELL + LARGEST_BLOCK - 1) // LARGEST_BLOCK):
            x, y = column * LARGEST_BLOCK, row * LARGEST_BLOCK
            bits += _choose(
                search,
                x,
                y,
                LARGEST_BLOCK,
                search.hints[y // CELL * fields.shape[2] + x // CELL].motion,
            )
    return bits
