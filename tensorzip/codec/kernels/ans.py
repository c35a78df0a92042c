# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Tabled ANS with fixed tables, which needs no counting, no division and no set-up for a stream.

A value is a symbol and some raw low bits. A table's last symbol is an escape.
The reader stays inside its buffers whatever bytes it gets.
"""

import cython
import numpy as np
from cython import cast, p_uchar, p_uint, pointer, uint, ulonglong
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.tensorzip.codec.kernels.ans import (
    ANS_SYMBOLS,
    ANS_TABLES,
    ESCAPE_LENGTH_BITS,
    IS_ESCAPE,
    MARGIN_BYTES,
    SHIFT_MASK,
    STATE_BITS,
    STATES,
    TURNS,
    Decoding,
    EncodingTable,
    Place,
    Sink,
)
from cython.cimports.tensorzip.codec.kernels.scratch import Scratch

from tensorzip.core.binary import require

FREQUENCIES_SHAPE = (ANS_TABLES, ANS_SYMBOLS)
FREQUENCY_SUM = STATES
_tally = cython.declare(cython.p_longlong, cython.NULL)
# The states are dealt to the symbols at this stride, which is prime to their number.
STRIDE = cython.declare(cython.const[cython.int], 643)


def count_symbols_in(tally: cython.longlong[:, ::1]) -> None:
    """To train tables, all writers count in this array of FREQUENCIES_SHAPE, which must last."""
    global _tally
    _tally = cython.address(tally[0, 0])


@cython.cfunc
@cython.inline
@cython.nogil
def _bit_length(value: uint) -> cython.int:
    length: cython.int = 0
    while value:
        length, value = length + 1, value >> 1
    return length


@cython.cfunc
def _build(
    frequencies: cython.int[::1],
    encoding: pointer[EncodingTable],
    decoding: pointer[Decoding],
) -> cython.void:
    ranks = cython.declare(cython.int[ANS_SYMBOLS])
    owners = cython.declare(cython.int[STATES])
    dealt: cython.int = 0
    for symbol in range(ANS_SYMBOLS):
        frequency = ranks[symbol] = frequencies[symbol]
        if frequency:
            encoding.escape = symbol
            most = STATE_BITS + 1 - _bit_length(frequency)
            encoding.symbols[symbol].surplus = (most << 16) - (frequency << most)
            encoding.symbols[symbol].first = dealt - frequency
        for _ in range(frequency):
            owners[dealt * STRIDE % STATES] = symbol
            dealt += 1
    for state in range(STATES):
        entry, symbol = decoding + state, owners[state]
        rank = ranks[symbol]
        ranks[symbol] += 1
        encoding.following[encoding.symbols[symbol].first + rank] = STATES + state
        entry.bits = STATE_BITS + 1 - _bit_length(rank)
        entry.base = (rank << entry.bits) - STATES
        entry.symbol = symbol + (IS_ESCAPE if symbol == encoding.escape else 0)


@cython.cclass
class FixedTables:
    def __init__(self, frequencies: np.ndarray) -> None:
        """`frequencies` has a row for each table, which sums to the number of states."""
        assert frequencies.shape == FREQUENCIES_SHAPE and (frequencies.sum(axis=1) == STATES).all()
        table: cython.int
        for table in range(ANS_TABLES):
            row = frequencies[table].astype(np.intc)
            _build(row, self.encoding + table, self.decoding + table * STATES)


@cython.cfunc
@cython.inline
@cython.nogil
def _low(value: ulonglong, bits: uint) -> ulonglong:
    return value & ((cast(ulonglong, 1) << bits) - 1)


@cython.cfunc
@cython.inline
@cython.nogil
def _put(sink: pointer[Sink], value: ulonglong, bits: uint) -> cython.void:
    word: ulonglong = sink.pending | value << sink.bits
    memcpy(sink.at, cython.address(word), 8)
    total: uint = sink.bits + bits
    sink.at += total >> 3
    sink.pending, sink.bits = word >> (total & ~7), total & 7


@cython.cfunc
@cython.inline
@cython.nogil
def _put_value(sink: pointer[Sink], selector: uint, value: uint, state: uint) -> uint:
    table = sink.tables + (selector >> STATE_BITS)
    shift: uint = selector & SHIFT_MASK
    symbol: uint = value >> shift
    if symbol >= table.escape:
        excess: uint = symbol - table.escape + 1
        length: uint = _bit_length(excess) - 1
        _put(
            sink,
            _low(excess, length) | cast(ulonglong, length) << length,
            length + ESCAPE_LENGTH_BITS,
        )
        symbol = table.escape
    bits: uint = (state + table.symbols[symbol].surplus) >> 16
    _put(sink, _low(_low(state, bits) | cast(ulonglong, value) << bits, bits + shift), bits + shift)
    return table.following[cast(cython.int, state >> bits) + table.symbols[symbol].first]


def start_writing(fixed: FixedTables, scratch: Scratch, most: cython.Py_ssize_t) -> Sink:
    """Make room for `most` values."""
    sink = cython.declare(Sink)
    sink.tables, sink.pending, sink.bits, sink.turn = fixed.encoding, 0, 0, 0
    sink.start = sink.at = cast(p_uchar, scratch.take(most + TURNS, 8))
    for turn in range(TURNS):
        sink.states[turn] = STATES
    return sink


def write_values(
    sink: pointer[Sink], selectors: p_uint, values: p_uint, count: cython.int
) -> cython.void:
    """A reader gets these values in their order, and ahead of all that were written before."""
    local = sink[0]
    states, turn = cast(p_uint, sink.states), sink.turn
    i: cython.Py_ssize_t
    for i in range(count - 1, -1, -1):
        turn = (turn - 1) & (TURNS - 1)
        states[turn] = _put_value(cython.address(local), selectors[i], values[i], states[turn])
    sink.at, sink.pending, sink.bits, sink.turn = local.at, local.pending, local.bits, turn
    if _tally != cython.NULL:
        for i in range(count):
            symbol = min(values[i] >> (selectors[i] & SHIFT_MASK), ANS_SYMBOLS - 1)
            _tally[(selectors[i] >> STATE_BITS) * ANS_SYMBOLS + symbol] += 1


def finish_writing(sink: pointer[Sink]) -> bytes:
    for turn in range(TURNS - 1, -1, -1):
        _put(sink, sink.states[(sink.turn + turn) % TURNS] - STATES, STATE_BITS)
    _put(sink, 1, 1)
    return sink.start[: sink.at - sink.start + (sink.bits > 0)]


@cython.cfunc
@cython.inline
@cython.nogil
def _bits_at(data: cython.p_const_uchar, bit: cython.Py_ssize_t) -> ulonglong:
    word: ulonglong = 0
    memcpy(cython.address(word), data + (bit >> 3), 8)
    return word >> (bit & 7)


def start_reading(fixed: FixedTables, scratch: Scratch, data: bytes) -> Place:
    size: cython.Py_ssize_t = len(data)
    end = 8 * (size - 1) + _bit_length(data[size - 1]) - 1 if size else 0
    require(end >= TURNS * STATE_BITS and data[size - 1], "a coded stream has no start")
    # A damaged stream runs on into the margin before it.
    room = cast(p_uchar, scratch.take(MARGIN_BYTES + size + 8, 1))
    place = cython.declare(Place)
    place.tables, place.data, place.damaged = fixed.decoding, room + MARGIN_BYTES, False
    memcpy(room + MARGIN_BYTES, cast(p_uchar, data), size)
    memset(room + MARGIN_BYTES + size, 0, 8)
    place.bit, place.turn = end, 0
    for turn in range(TURNS):
        place.bit -= STATE_BITS
        place.states[turn] = _low(_bits_at(place.data, place.bit), STATE_BITS)
    return place


def read_values(
    place: pointer[Place], selectors: p_uint, values: p_uint, count: cython.int
) -> cython.void:
    known, data, bit = place.tables, place.data, place.bit
    states, turn = cast(p_uint, place.states), place.turn
    i: cython.Py_ssize_t
    for i in range(count):
        shift: uint = selectors[i] & SHIFT_MASK
        entry = known + (selectors[i] - shift + states[turn])
        bits: uint = entry.bits
        symbol: uint = entry.symbol
        bit -= bits + shift
        word: uint = _low(_bits_at(data, bit), bits + shift)
        states[turn] = entry.base + _low(word, bits)
        turn = (turn + 1) & (TURNS - 1)
        if symbol >= IS_ESCAPE:
            bit -= ESCAPE_LENGTH_BITS
            length: uint = _low(_bits_at(data, bit), ESCAPE_LENGTH_BITS)
            bit -= length
            symbol += _low(_bits_at(data, bit), length) + (cast(uint, 1) << length) - 1 - IS_ESCAPE
        values[i] = symbol << shift | word >> bits
    place.turn = turn
    place.damaged |= bit < 0
    place.bit = max(bit, 0)


def is_at_end(place: pointer[Place]) -> cython.bint:
    states: uint = 0
    for turn in range(TURNS):
        states |= place.states[turn]
    return not (place.damaged or place.bit or states)
