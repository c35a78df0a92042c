# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Choosing levels for coefficients, which are in units of the step.

The trellis quantiser switches between two grids by the parity of the levels so far: even states
reconstruct magnitude m as m, odd states as m − ½. Its levels are stored in half steps. The Viterbi
search minimises squared error plus a price for each bit.
"""

import cython
from cython import cast, p_float, p_int, pointer
from cython.cimports.libc.string import memset
from cython.cimports.tensorzip.codec.kernels.contexts import Scan, begin_row, end_row, start_scan
from cython.cimports.tensorzip.codec.kernels.entropy import (
    AFTER_EVEN,
    AFTER_ODD,
    Writer,
    after_zeros,
    level_bits,
    row_scales,
)
from cython.cimports.tensorzip.codec.kernels.linear import Tile, volume
from cython.cimports.tensorzip.codec.kernels.tables import GROUP, TRELLIS, Table

ROUNDING = cython.declare(cython.const[cython.float], 0.46)
DEAD_ZONE = cython.declare(cython.const[cython.float], 0.62)
# Squared error that is worth one bit.
BIT_PRICE = cython.declare(cython.const[cython.float], 0.074)
# A coefficient is left out of the search if the smallest level could not nearly pay for itself.
BENEFIT_OF_DOUBT = cython.declare(cython.const[cython.float], 0.1)
NEVER_SKIPPED = cython.declare(cython.const[cython.float], 0.6)
# The end of a row is left out while both its coefficients and their scales are this small.
TINY = cython.declare(cython.const[cython.float], 0.2)
FAINT_SCALE = cython.declare(cython.const[cython.int], 32)


def round_levels(values: pointer[cython.floating], count: cython.int, levels: p_int) -> cython.void:
    """Plain rounding with a dead zone."""
    rounding: cython.floating = ROUNDING
    dead: cython.floating = DEAD_ZONE
    for i in range(count):
        size: cython.floating = abs(values[i])
        magnitude = cast(cython.int, size + rounding) if size > dead else 0
        levels[i] = -magnitude if values[i] < 0 else magnitude


@cython.cfunc
@cython.inline
@cython.nogil
def _candidates(
    size: cython.floating, odd: cython.int, table: pointer[Table], shift: cython.int, costs: p_float
) -> cython.int:
    """The cost of the best even and the best odd magnitude; true if the even one is a far zero."""
    half: cython.floating = 0.5 * odd
    below: cython.int = cast(cython.int, size + half)
    under: cython.float = min(size + half - below, size)
    over: cython.float = size + half - below - 1
    plain: cython.bint = shift == 0 and below < 7
    under_bits: cython.float = table.bits[below] if plain else level_bits(table, shift, below)
    over_bits: cython.float = (
        table.bits[below + 1] if plain else level_bits(table, shift, below + 1)
    )
    costs[below & 1] = under * under + BIT_PRICE * under_bits
    costs[~below & 1] = over * over + BIT_PRICE * over_bits
    zero: cython.float = size * size + BIT_PRICE * table.bits[0]
    far: cython.int = zero < costs[0]
    costs[0] = min(zero, costs[0])
    return far


@cython.cfunc
@cython.inline
@cython.nogil
def _advance(paths: p_float, costs: p_float) -> cython.int:
    """One Viterbi step. Bit s of the result says that state s was reached by an odd level."""
    even = cython.declare(cython.float[8])
    odd = cython.declare(cython.float[8])
    for state in range(8):
        even[(AFTER_EVEN >> 4 * state) & 7] = paths[state] + costs[2 * (state & 1)]
        odd[(AFTER_ODD >> 4 * state) & 7] = paths[state] + costs[2 * (state & 1) + 1]
    choices: cython.int = 0
    for state in range(8):
        choices |= (odd[state] < even[state]) << state
        paths[state] = min(odd[state], even[state])
    return choices


@cython.cfunc
@cython.inline
@cython.nogil
def _skip_zeros(paths: p_float, count: cython.int) -> cython.void:
    moved = cython.declare(cython.float[8])
    for _ in range(count & 3):
        for state in range(8):
            moved[(AFTER_EVEN >> 4 * state) & 7] = paths[state]
        for state in range(8):
            paths[state] = moved[state]


@cython.cfunc
@cython.nogil
def _search(
    writer: Writer,
    values: pointer[cython.floating],
    tile: pointer[Tile],
    guesses: p_int,
    trail: p_int,
    spare: p_int,
    best_state: p_int,
) -> cython.int:
    """Append (position, choices) to `trail` for each coefficient that could be worth a level."""
    scan = cython.declare(Scan)
    paths = cython.declare(cython.float[8])
    costs = cython.declare(cython.float[4])
    start_scan(cython.address(scan), tile, TRELLIS, spare)
    for state in range(8):
        paths[state] = 1e9 if state else 0
    length = scan.row.length
    steps: cython.int = 0
    done: cython.int = 0
    for row in range(scan.rows):
        begin_row(cython.address(scan), guesses + row * length)
        first = row * length
        end = length
        while (
            end and abs(values[first + end - 1]) < TINY and scan.row.expected[end - 1] < FAINT_SCALE
        ):
            end -= 1
        scales = scan.sizes  # Free until the row ends.
        row_scales(cython.address(scan.row), end, scales)
        for k in range(end):
            at: cython.int = first + k
            size: cython.floating = abs(values[at])
            even, shift = writer.tables + (scales[k] >> 5), scales[k] & 31
            odd = even + 2 * GROUP
            if size < min(
                BIT_PRICE * (odd.bits[1] - odd.bits[0]) - BENEFIT_OF_DOUBT, NEVER_SKIPPED
            ):
                continue
            _skip_zeros(paths, at - done)
            far: cython.int = _candidates(size, 0, even, shift, costs)
            far |= _candidates(size, 1, odd, shift, costs + 2) << 1
            trail[2 * steps], trail[2 * steps + 1] = at, _advance(paths, costs) | far << 8
            steps += 1
            done = at + 1
        end_row(cython.address(scan))
        best: cython.int = 0
        for state in range(8):
            best = state if paths[state] < paths[best] else best
        least: cython.float = paths[best]
        for state in range(8):
            paths[state] -= least
        best_state[0] = best
    return steps


@cython.cfunc
@cython.nogil
def _trace_back(
    values: pointer[cython.floating],
    trail: p_int,
    steps: cython.int,
    state: cython.int,
    levels: p_int,
) -> cython.void:
    before = cython.declare(cython.int[16])
    for earlier in range(8):
        before[2 * ((AFTER_EVEN >> 4 * earlier) & 7)] = earlier
        before[2 * ((AFTER_ODD >> 4 * earlier) & 7) + 1] = earlier
    for step in range(steps - 1, -1, -1):
        at: cython.int = trail[2 * step]
        choices: cython.int = trail[2 * step + 1]
        parity: cython.int = (choices >> state) & 1
        state = before[2 * state + parity]
        odd: cython.int = state & 1
        half: cython.floating = 0.5 * odd
        magnitude: cython.int = cast(cython.int, abs(values[at]) + half)
        magnitude += (magnitude ^ parity) & 1
        if (choices >> (8 + odd)) & 1 & ~parity:
            magnitude = 0
        size: cython.int = 2 * magnitude - (odd & (magnitude != 0))
        levels[at] = -size if values[at] < 0 else size
        if step and trail[2 * step - 2] + 1 != at:
            # Going back over zeros is going forward round the rest of their cycle.
            state = after_zeros(state, trail[2 * step - 2] + 1 - at)


def trellis_levels(
    writer: Writer,
    values: pointer[cython.floating],
    tile: pointer[Tile],
    passes: cython.int,
    levels: p_int,
    trail: p_int,
    spare: p_int,
) -> cython.void:
    """Quantise a packed core at `writer`'s current prices. `trail` holds two integers a value."""
    count = volume(tile)
    dead: cython.floating = 0.5
    rounding: cython.floating = 0.6
    # The contexts depend on the levels, so the first pass guesses them.
    for i in range(count):
        size: cython.floating = abs(values[i])
        levels[i] = cast(cython.int, 2 * size + rounding) if size > dead else 0
    state: cython.int = 0
    for _ in range(passes):
        steps = _search(writer, values, tile, levels, trail, spare, cython.address(state))
        memset(levels, 0, count * cython.sizeof(cython.int))
        _trace_back(values, trail, steps, state, levels)
