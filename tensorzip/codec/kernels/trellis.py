# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Choosing levels for coefficients, which are in units of the step.

The trellis quantiser switches between two grids by the parity of the levels so far: even states
reconstruct magnitude m as m, odd states as m − ½. Its levels are stored in half steps. The Viterbi
search minimises squared error plus a price for each bit.
"""

import cython
from cython import cast, longlong, p_int, p_longlong, pointer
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
# The search counts in 256ths of a step and of a bit. A bit is worth 0.074 squared steps.
BIT_PRICE = cython.declare(cython.const[cython.int], 19)
# A coefficient is left out of the search if the smallest level could not nearly pay for itself.
BENEFIT_OF_DOUBT = cython.declare(cython.const[cython.int], 26)
NEVER_SKIPPED = cython.declare(cython.const[cython.int], 154)
# The end of a row is left out while both its coefficients and their scales are this small.
TINY = cython.declare(cython.const[cython.float], 0.2)
FAINT_SCALE = cython.declare(cython.const[cython.int], 32)
# A path is one integer: its cost above HISTORY_BITS, and below them the parities of its last levels
# and the state that it had before them. Taking the smaller of two paths also takes its history.
HISTORY_BITS = cython.declare(cython.const[cython.int], 32)
STRETCH = cython.declare(cython.const[cython.int], 28)


def round_levels(values: pointer[cython.floating], count: cython.int, levels: p_int) -> cython.void:
    """Plain rounding with a dead zone."""
    for i in range(count):
        size: cython.floating = abs(values[i])
        magnitude: cython.int = cast(cython.int, size + ROUNDING) & -cast(
            cython.int, size > DEAD_ZONE
        )
        negative: cython.int = values[i] < 0
        levels[i] = (magnitude ^ -negative) + negative


@cython.cfunc
@cython.inline
@cython.nogil
def _fixed_point(value: cython.floating) -> longlong:
    return cast(longlong, abs(value) * 256)


@cython.cfunc
@cython.inline
@cython.nogil
def _candidates(
    size: longlong, odd: cython.int, table: pointer[Table], shift: cython.int, costs: p_longlong
) -> cython.int:
    """The costs of the best even and the best odd magnitude; true if the even one is a far zero."""
    below: longlong = (size + 128 * odd) >> 8
    fraction: longlong = (size + 128 * odd) & 255
    near: longlong = min(size, 1024)
    under: longlong = min(fraction, near)
    lower: longlong = under * under
    upper: longlong = (256 - fraction) * (256 - fraction)
    if below | shift << 3 < 7:
        lower += BIT_PRICE * table.bits[below]
        upper += BIT_PRICE * table.bits[below + 1]
    else:
        lower += BIT_PRICE * level_bits(table, shift, below)
        upper += BIT_PRICE * level_bits(table, shift, below + 1)
    zero: longlong = near * near + BIT_PRICE * table.bits[0] + (near >> 10 << 24)
    swap: longlong = (lower ^ upper) & -(below & 1)
    costs[0], costs[1] = min(lower ^ swap, zero) << HISTORY_BITS, (upper ^ swap) << HISTORY_BITS
    return zero < lower ^ swap


@cython.cfunc
@cython.inline
@cython.nogil
def _advance(paths: p_longlong, order: p_int, costs: p_longlong) -> cython.void:
    """One Viterbi step, after zeros that have brought the path of state `order[s]` to state s."""
    even = cython.declare(longlong[8])
    odd = cython.declare(longlong[8])
    for state in range(8):
        path: longlong = paths[order[state]]
        even[(AFTER_EVEN >> 4 * state) & 7] = path + costs[2 * (state & 1)]
        odd[(AFTER_ODD >> 4 * state) & 7] = path + costs[2 * (state & 1) + 1]
    for state in range(8):
        paths[state] = min(odd[state], even[state])


@cython.cfunc
@cython.nogil
def _end_stretch(paths: p_longlong, histories: p_int) -> cython.int:
    """Move the histories out, start new ones, and return the state of the cheapest path."""
    best: cython.int = 0
    for state in range(8):
        best = state if paths[state] < paths[best] else best
    least: longlong = paths[best] >> HISTORY_BITS
    for state in range(8):
        histories[state] = paths[state] & 0x7FFFFFFF
        paths[state] = ((paths[state] >> HISTORY_BITS) - least) << HISTORY_BITS | state << STRETCH
    return best


@cython.cfunc
@cython.inline
@cython.nogil
def _worth_a_look(
    writer: Writer, scan: pointer[Scan], values: pointer[cython.floating], places: p_int
) -> cython.int:
    """List a row's coefficients that could be worth a level. `scan.sizes` gets their tables."""
    end: cython.int = scan.row.length
    while end and abs(values[end - 1]) < TINY and scan.row.expected[end - 1] < FAINT_SCALE:
        end -= 1
    row_scales(cython.address(scan.row), end, scan.sizes)
    count: cython.int = 0
    for k in range(end):
        odd = writer.tables + (scan.sizes[k] >> 5) + 2 * GROUP
        needed: cython.int = (BIT_PRICE * (odd.bits[1] - odd.bits[0]) >> 8) - BENEFIT_OF_DOUBT
        places[count] = k
        count += _fixed_point(values[k]) >= min(needed, NEVER_SKIPPED)
    return count


@cython.cfunc
@cython.nogil
def _search(
    writer: Writer,
    values: pointer[cython.floating],
    tile: pointer[Tile],
    guesses: p_int,
    trail: p_int,
    spare: p_int,
) -> cython.int:
    """Return the number of steps. `trail` gets each one's position << 2 | its far zeros, and then,
    from the core's volume on, the parities of the best path: one integer in eight for a stretch.
    """
    scan = cython.declare(Scan)
    paths = cython.declare(longlong[8])
    costs = cython.declare(longlong[4])
    orders = cython.declare(cython.int[32])
    for state in range(8):
        paths[state] = cast(longlong, 1 << 28 if state else 0) << HISTORY_BITS
        for zeros in range(4):
            orders[8 * zeros + after_zeros(state, zeros)] = state
    start_scan(cython.address(scan), tile, TRELLIS, spare)
    histories = first = trail + volume(tile)
    steps: cython.int = 0
    done: cython.int = 0
    bit: longlong = 1
    for row in range(scan.rows):
        start: cython.int = row * scan.row.length
        begin_row(cython.address(scan), guesses + start)
        for _ in range(_worth_a_look(writer, cython.address(scan), values + start, trail + steps)):
            at: cython.int = start + trail[steps]
            scale: cython.int = scan.sizes[trail[steps]]
            size: longlong = _fixed_point(values[at])
            table = writer.tables + (scale >> 5)
            far: cython.int = _candidates(size, 0, table, scale & 31, costs)
            far |= _candidates(size, 1, table + 2 * GROUP, scale & 31, costs + 2) << 1
            costs[1] |= bit
            costs[3] |= bit
            _advance(paths, orders + 8 * ((at - done) & 3), costs)
            trail[steps], steps, done, bit = at << 2 | far, steps + 1, at + 1, 2 * bit
            if bit >> STRETCH:
                _end_stretch(paths, histories)
                histories, bit = histories + 8, 1
        end_row(cython.address(scan))
    winner: cython.int = _end_stretch(paths, histories)
    while histories >= first:
        histories[0] = histories[winner]
        winner, histories = histories[0] >> STRETCH, histories - 8
    return steps


@cython.cfunc
@cython.nogil
def _follow(
    values: pointer[cython.floating],
    trail: p_int,
    parities: p_int,
    steps: cython.int,
    levels: p_int,
) -> cython.void:
    following = cython.declare(cython.int[64])
    for state in range(8):
        for zeros in range(4):
            following[8 * zeros + state] = after_zeros(state, zeros)
        following[32 + state] = (AFTER_EVEN >> 4 * state) & 7
        following[40 + state] = (AFTER_ODD >> 4 * state) & 7
    now: cython.int = 0
    done: cython.int = 0
    for step in range(steps):
        at: cython.int = trail[step] >> 2
        parity: cython.int = (parities[8 * (step // STRETCH)] >> step % STRETCH) & 1
        now = following[8 * ((at - done) & 3) + now]
        odd: cython.int = now & 1
        magnitude: cython.int = (_fixed_point(values[at]) + 128 * odd) >> 8
        magnitude += (magnitude ^ parity) & 1
        magnitude &= ((trail[step] >> odd) & ~parity & 1) - 1
        size: cython.int = 2 * magnitude - (odd & (magnitude != 0))
        negative: cython.int = values[at] < 0
        levels[at] = (size ^ -negative) + negative
        now, done = following[32 + 8 * parity + now], at + 1


def trellis_levels(
    writer: Writer,
    values: pointer[cython.floating],
    tile: pointer[Tile],
    passes: cython.int,
    levels: p_int,
    trail: p_int,
    spare: p_int,
) -> cython.void:
    """Quantise a packed core at `writer`'s prices. `trail` holds 2 × values + 8 integers."""
    count = volume(tile)
    half: cython.floating = 0.5
    rounding: cython.floating = 0.6
    # The contexts depend on the levels, so the first pass guesses them.
    for i in range(count):
        size: cython.floating = abs(values[i])
        levels[i] = cast(cython.int, size + size + rounding) & -cast(cython.int, size > half)
    for _ in range(passes):
        steps = _search(writer, values, tile, levels, trail, spare)
        memset(levels, 0, count * cython.sizeof(cython.int))
        _follow(values, trail, trail + count, steps, levels)
