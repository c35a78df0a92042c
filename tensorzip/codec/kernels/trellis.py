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
from cython.cimports.tensorzip.codec.kernels.linear import View, volume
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
# A path is one 64-bit integer, so taking the cheaper of two paths also takes its history.
#
#      63                  32   31   30     28   27                     0
#     |         cost         |  0  |   state   |         parities         |
#                            |<---------------- history ----------------->|
#
# The search goes in stretches of STRETCH moves, a move for each coefficient that it does not leave
# out. Bit n of `parities` is the parity of the magnitude that the path takes in the stretch's move
# n, and `state` is where the path was when the stretch began.
HISTORY_BITS = cython.declare(cython.const[cython.int], 32)
STRETCH = cython.declare(cython.const[cython.int], 28)


def trail_ints(count: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Return how many integers `trellis_levels` needs as its trail for `count` coefficients."""
    return 2 * count + 8


def round_levels(values: pointer[cython.floating], count: cython.int, levels: p_int) -> cython.void:
    """Round each value to the nearest level, with a dead zone around zero."""
    for i in range(count):
        absolute: cython.floating = abs(values[i])
        magnitude: cython.int = cast(cython.int, absolute + ROUNDING) & -cast(
            cython.int, absolute > DEAD_ZONE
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
    absolute: longlong, odd: cython.int, table: pointer[Table], shift: cython.int, costs: p_longlong
) -> cython.int:
    """Write the costs of the best even and the best odd magnitude on one grid to `costs`.

    Return whether the even one is a far zero: 0 in place of the even magnitude beside the value.
    """
    below: longlong = (absolute + 128 * odd) >> 8
    fraction: longlong = (absolute + 128 * odd) & 255
    near: longlong = min(absolute, 1024)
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
    """Make one Viterbi move, after zeros that have brought the path of state `order[s]` to s.

              from an even state   from an odd state
    costs:  |   even   |   odd   |   even   |   odd   |  magnitude
    """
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
def _list_undecided(
    writer: Writer, scan: pointer[Scan], values: pointer[cython.floating], places: p_int
) -> cython.int:
    """List a row's coefficients that could be worth a level. `spare_row` gets the tables."""
    end: cython.int = scan.row.length
    while end and abs(values[end - 1]) < TINY and scan.row.expected[end - 1] < FAINT_SCALE:
        end -= 1
    row_scales(cython.address(scan.row), end, scan.spare_row)
    count: cython.int = 0
    for k in range(end):
        odd = writer.tables + (scan.spare_row[k] >> 5) + 2 * GROUP
        needed: cython.int = (BIT_PRICE * (odd.bits[1] - odd.bits[0]) >> 8) - BENEFIT_OF_DOUBT
        places[count] = k
        count += _fixed_point(values[k]) >= min(needed, NEVER_SKIPPED)
    return count


@cython.cfunc
@cython.nogil
def _search(
    writer: Writer,
    values: pointer[cython.floating],
    view: pointer[View],
    guesses: p_int,
    moves: p_int,
    histories: p_int,
    spare: p_int,
) -> cython.int:
    """Find the cheapest path, fill in `moves` and `histories`, and return the number of moves."""
    scan = cython.declare(Scan)
    paths = cython.declare(longlong[8])
    costs = cython.declare(longlong[4])
    orders = cython.declare(cython.int[32])
    for state in range(8):
        paths[state] = cast(longlong, 1 << 28 if state else 0) << HISTORY_BITS
        for zeros in range(4):
            orders[8 * zeros + after_zeros(state, zeros)] = state
    start_scan(cython.address(scan), view, TRELLIS, spare)
    first = histories
    made: cython.int = 0
    done: cython.int = 0
    bit: longlong = 1
    for row in range(scan.rows):
        start: cython.int = row * scan.row.length
        begin_row(cython.address(scan), guesses + start)
        for _ in range(_list_undecided(writer, cython.address(scan), values + start, moves + made)):
            at: cython.int = start + moves[made]
            scale: cython.int = scan.spare_row[moves[made]]
            absolute: longlong = _fixed_point(values[at])
            table = writer.tables + (scale >> 5)
            far: cython.int = _candidates(absolute, 0, table, scale & 31, costs)
            far |= _candidates(absolute, 1, table + 2 * GROUP, scale & 31, costs + 2) << 1
            costs[1] |= bit
            costs[3] |= bit
            _advance(paths, orders + 8 * ((at - done) & 3), costs)
            moves[made], made, done, bit = at << 2 | far, made + 1, at + 1, 2 * bit
            if bit >> STRETCH:
                _end_stretch(paths, histories)
                histories, bit = histories + 8, 1
        end_row(cython.address(scan))
    winner: cython.int = _end_stretch(paths, histories)
    while histories >= first:
        histories[0] = histories[winner]
        winner, histories = histories[0] >> STRETCH, histories - 8
    return made


@cython.cfunc
@cython.nogil
def _follow(
    values: pointer[cython.floating],
    moves: p_int,
    histories: p_int,
    made: cython.int,
    levels: p_int,
) -> cython.void:
    """Walk along the path that `_search` found, and write its levels in half steps."""
    after_run = cython.declare(cython.int[32])
    after_level = cython.declare(cython.int[16])
    for state in range(8):
        for zeros in range(4):
            after_run[8 * zeros + state] = after_zeros(state, zeros)
        after_level[state] = (AFTER_EVEN >> 4 * state) & 7
        after_level[8 + state] = (AFTER_ODD >> 4 * state) & 7
    now: cython.int = 0
    done: cython.int = 0
    for move in range(made):
        at: cython.int = moves[move] >> 2
        parity: cython.int = (histories[8 * (move // STRETCH)] >> move % STRETCH) & 1
        now = after_run[8 * ((at - done) & 3) + now]
        odd: cython.int = now & 1
        magnitude: cython.int = (_fixed_point(values[at]) + 128 * odd) >> 8
        magnitude += (magnitude ^ parity) & 1
        magnitude &= ((moves[move] >> odd) & ~parity & 1) - 1
        absolute: cython.int = 2 * magnitude - (odd & (magnitude != 0))
        negative: cython.int = values[at] < 0
        levels[at] = (absolute ^ -negative) + negative
        now, done = after_level[8 * parity + now], at + 1


def trellis_levels(
    writer: Writer,
    values: pointer[cython.floating],
    view: pointer[View],
    passes: cython.int,
    levels: p_int,
    trail: p_int,
    spare: p_int,
) -> cython.void:
    """Quantise a packed core at `writer`'s prices, in `passes` searches.

        trail:  | moves: up to one a coefficient | histories: eight a stretch |

                  31                 2          1                   0
        a move:  | coefficient's place | far zero, odd grid | far zero, even grid |

    A stretch has the history of the path into each state. Once the best path is traced back, the
    first of the eight is that path's.
    """
    count = volume(view)
    moves, histories = trail, trail + count
    half: cython.floating = 0.5
    rounding: cython.floating = 0.6
    # The contexts depend on the levels, so the first pass guesses them.
    for i in range(count):
        absolute: cython.floating = abs(values[i])
        levels[i] = cast(cython.int, absolute + absolute + rounding) & -cast(
            cython.int, absolute > half
        )
    for _ in range(passes):
        made = _search(writer, values, view, levels, moves, histories, spare)
        memset(levels, 0, count * cython.sizeof(cython.int))
        _follow(values, moves, histories, made, levels)
