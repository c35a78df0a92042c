# cython: boundscheck=False, wraparound=False, cdivision=True, infer_types=True
# cython: legacy_implicit_noexcept=True, initializedcheck=False
"""Adaptive rANS with a side stream of raw bits: single symbols, numbers and rows of levels.

Only integers decide how a stream is parsed. The reader stays inside its buffers whatever bytes it
gets; it marks itself damaged and carries on with values that are in range.
"""

import cython
import numpy as np
from cython import bint, cast, p_char, p_int, p_uchar, pointer, uint, ulonglong
from cython.cimports.cpython.buffer import PyBUF_READ
from cython.cimports.cpython.memoryview import PyMemoryView_FromMemory
from cython.cimports.libc.string import memcpy
from cython.cimports.tensorzip.codec.kernels.entropy import (
    AFTER_EVEN,
    AFTER_ODD,
    CONTEXT_CAP,
    DEAD_SCALE,
    LEVEL_MASK,
    Cursor,
    Row,
    Scale,
)
from cython.cimports.tensorzip.codec.kernels.pool import give_back, grown, take
from cython.cimports.tensorzip.codec.kernels.tables import (
    AFTER_GAP,
    GAPS,
    GROUP,
    LOOKUP_SHIFT,
    PRECISION,
    SCALES,
    SYMBOLS,
    TABLES,
    Priors,
    Table,
    price,
    refresh,
)

from tensorzip.codec.kernels.memory import joined
from tensorzip.core.binary import Bytes, Parser, require, varint

# While priors are trained, all writers count their symbols in this array (tables × symbols).
TALLY: object = None
# In the tables of a group up to here, most levels are zero.
SPARSE_TABLES = cython.declare(cython.const[cython.int], 24)

# A number is a symbol and this many raw bits; each symbol's range follows the one before.
_EXTRA = cython.declare(cython.int[SYMBOLS])
_EXTRA = [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 3, 3, 5, 6, 7, 8, 9, 10, 12, 15, 20, 30]
_FIRST = cython.declare(uint[SYMBOLS])
_SYMBOL_OF = cython.declare(cython.uchar[2048])
_TABLE_OF = cython.declare(cython.uchar[4096])
_SHIFT_OF = cython.declare(cython.uchar[32768])


def _build_lookups() -> None:
    first = np.cumsum([0] + [1 << _EXTRA[symbol] for symbol in range(SYMBOLS - 1)])
    for symbol in range(SYMBOLS):
        _FIRST[symbol] = first[symbol]
        for value in range(first[symbol], min(first[symbol] + (1 << _EXTRA[symbol]), 2048)):
            _SYMBOL_OF[value] = symbol
    # An octave has four tables. From 4096 on, low bits go raw and the top octave's tables serve.
    scale: cython.int
    for scale in range(4096):
        octave: cython.int = 0
        while scale >> octave >= 8:
            octave += 1
        _TABLE_OF[scale] = max(4 * octave + (scale >> octave) - (44 - SCALES), 0)
    for scale in range(1, 32768):
        _SHIFT_OF[scale] = _SHIFT_OF[scale >> 1] + 1


_build_lookups()


@cython.cfunc
@cython.inline
@cython.nogil
def _scale_of(expected: cython.int) -> Scale:
    """Choose the table and the number of raw low bits for an expected scale below 2²⁷."""
    shift: cython.int = 0
    if expected >= 4096:
        shift = _SHIFT_OF[expected >> 12]
    return Scale(_TABLE_OF[expected >> shift], shift)


@cython.cfunc
@cython.inline
@cython.nogil
def _symbol_of(value: uint) -> cython.int:
    if value < 2048:
        return _SYMBOL_OF[value]
    symbol: cython.int = SYMBOLS - 1
    while value < _FIRST[symbol]:
        symbol -= 1
    return symbol


def level_bits(table: pointer[Table], shift: cython.int, magnitude: cython.int) -> cython.int:
    """Return what a level costs, in 256ths of a bit, without its `shift` raw low bits."""
    symbol = _symbol_of(magnitude >> shift)
    return table.bits[symbol] + 256 * (_EXTRA[symbol] + ((symbol == 0) & (magnitude != 0)))


@cython.cfunc
@cython.inline
@cython.nogil
def _next_state(state: cython.int, magnitude: uint) -> cython.int:
    after_even: ulonglong = AFTER_EVEN
    after_odd: ulonglong = AFTER_ODD
    place: cython.int = 4 * state + 32 * (magnitude & 1)
    return ((after_odd << 32 | after_even) >> place) & 7


def after_zeros(state: cython.int, count: cython.int) -> cython.int:
    """Return the trellis's state after a run of `count` zeros."""
    for _ in range(count & 3):
        state = _next_state(state, 0)
    return state


@cython.cfunc
@cython.inline
@cython.nogil
def _recent(recent: cython.int, absolute: uint, weight: cython.int) -> cython.int:
    capped: cython.int = min(absolute, cast(uint, CONTEXT_CAP))
    return (recent >> 1) + capped * weight


def row_scales(row: pointer[Row], length: cython.int, tables: p_int) -> cython.void:
    """Write table << 5 | raw low bits for each of the first `length` levels of a filled row."""
    recent: cython.int = row.recent
    for k in range(length):
        scale = _scale_of(row.expected[k] + recent)
        tables[k] = (row.group + scale.table) << 5 | scale.shift
        recent = _recent(recent, abs(row.levels[k]), row.recent_weight)


@cython.cfunc
@cython.inline
@cython.nogil
def _gap_table(row: pointer[Row], start: cython.int) -> cython.int:
    rest, activity = row.length - start, row.activity
    busy: cython.int = (activity > 16) + (activity > 128) + (activity > 512) + (activity > 1536)
    return row.group + GAPS + 3 * busy + (0 if start == 0 else 1 if rest < 8 else 2)


@cython.cfunc
@cython.inline
@cython.nogil
def _note_gap(row: pointer[Row], gap: cython.int) -> cython.void:
    row.activity += (256 if gap else 0) - ((row.activity + 15) >> 4)


@cython.cfunc
@cython.inline
@cython.nogil
def _count(table: pointer[Table], symbol: cython.int) -> bint:
    table.counts[symbol] += 256
    table.countdown -= 1
    if table.countdown:
        return False
    refresh(table)
    return True


@cython.cfunc
def _new_tables(priors: Priors) -> pointer[Table]:
    with cython.nogil:
        tables = cast(pointer[Table], take(TABLES * cython.sizeof(Table)))
        if tables != cython.NULL:
            memcpy(tables, priors.tables, TABLES * cython.sizeof(Table))
    return tables


@cython.cclass
class Writer:
    """A writer collects symbols in order, and `finish` codes them backwards, as rANS requires."""

    def __init__(self, priors: Priors) -> None:
        self.tables = _new_tables(priors)
        if self.tables == cython.NULL or not self.reserve(1):
            raise MemoryError
        self.raw[0] = 0
        self.tallying = TALLY is not None
        if self.tallying:
            self.tally = TALLY

    def __dealloc__(self) -> None:
        give_back(self.tables)
        give_back(self.symbols)
        give_back(self.raw)

    def reserve(self, symbols: cython.Py_ssize_t) -> bint:
        if self.count + symbols <= self.capacity:
            return True
        capacity = 2 * (self.count + symbols) + 4096
        larger = grown(self.symbols, 4 * self.count, 4 * capacity)
        if larger != cython.NULL:
            self.symbols = cast(cython.p_uint, larger)
            larger = grown(self.raw, (self.raw_bits >> 3) + 1, 6 * capacity + 16)
        if larger == cython.NULL:
            self.out_of_memory = True
            return False
        self.raw, self.capacity = cast(p_uchar, larger), capacity
        return True

    def symbol(self, table: cython.int, symbol: cython.int) -> cython.void:
        if self.reserve(1):
            _put_symbol(self, table, symbol)

    def number(self, table: cython.int, value: uint) -> cython.void:
        if self.reserve(1):
            symbol = _symbol_of(value)
            _put_symbol(self, table, symbol)
            _put_raw(self, value - _FIRST[symbol], _EXTRA[symbol])

    def row(self, row: pointer[Row]) -> cython.void:
        if not self.reserve(2 * row.length):
            return
        recent, state, weight, trellis = row.recent, row.state, row.recent_weight, row.trellis
        levels, expected, length, live = row.levels, row.expected, row.length, row.live
        group = row.group
        k: cython.int = 0
        while k < length:
            scale = _scale_of(expected[k] + recent)
            if k >= live and recent <= DEAD_SCALE:
                start = k
                while k < length and levels[k] == 0:
                    k += 1
                gap = k - start + 1 if k < length else 0
                self.number(_gap_table(row, start), gap)
                _note_gap(row, gap)
                state = after_zeros(state, k - start)
                if not gap:
                    break
                scale = Scale(AFTER_GAP, 0)
            level = levels[k]
            absolute: uint = abs(level)
            magnitude: uint = (absolute + trellis) >> trellis
            high = magnitude >> scale.shift
            symbol = _symbol_of(high)
            _put_symbol(self, group + (state & 1) * 2 * GROUP + scale.table, symbol)
            bits = _EXTRA[symbol] + scale.shift
            rest: ulonglong = magnitude - (_FIRST[symbol] << scale.shift)
            _put_raw(self, rest | cast(ulonglong, level < 0) << bits, bits + (level != 0))
            state = _next_state(state, magnitude & trellis)
            recent = _recent(recent, absolute, weight)
            k += 1
        row.state = state

    def finish(self) -> bytes:
        if self.out_of_memory:
            raise MemoryError
        out = np.empty(self.count + 1, "<u2")
        words: cython.ushort[::1] = out
        at: cython.Py_ssize_t = self.count + 1
        # Two states take turns, so that one's division overlaps with the other's.
        state: ulonglong = 1 << 24
        waiting: ulonglong = 1 << 24
        with cython.nogil:
            for i in range(self.count - 1, -1, -1):
                state, waiting = waiting, state
                start, frequency = self.symbols[i] >> 16, self.symbols[i] & 0xFFFF
                full: cython.int = (state >> 25) >= frequency
                words[at - 1] = state & 0xFFFF
                at -= full
                state >>= 16 * full
                state += (state // frequency) * ((1 << PRECISION) - frequency) + start
        head = varint(self.count + 1 - at) + (cast(object, waiting) << 40 | state).to_bytes(
            10, "little"
        )
        raw = PyMemoryView_FromMemory(cast(p_char, self.raw), (self.raw_bits + 7) >> 3, PyBUF_READ)
        return joined(head, out[at:], raw)


@cython.cfunc
@cython.inline
@cython.nogil
def _put_symbol(writer: Writer, index: cython.int, symbol: cython.int) -> cython.void:
    table = writer.tables + index
    start: uint = table.starts[symbol]
    writer.symbols[writer.count] = start << 16 | (table.starts[symbol + 1] - start)
    writer.count += 1
    if writer.tallying:
        writer.tally[index, symbol] += 1
    if _count(table, symbol):
        price(table)


@cython.cfunc
@cython.inline
@cython.nogil
def _put_raw(writer: Writer, value: ulonglong, bits: cython.int) -> cython.void:
    at = writer.raw + (writer.raw_bits >> 3)
    word: ulonglong = at[0] | value << (writer.raw_bits & 7)
    memcpy(at, cython.address(word), 8)
    writer.raw_bits += bits


@cython.cfunc
@cython.inline
@cython.nogil
def _slot(cursor: pointer[Cursor]) -> uint:
    return cursor.state & ((1 << PRECISION) - 1)


@cython.cfunc
@cython.inline
@cython.nogil
def _get_symbol(cursor: pointer[Cursor], table: pointer[Table]) -> cython.int:
    symbol: cython.int = table.lookup[_slot(cursor) >> LOOKUP_SHIFT]
    while _slot(cursor) >= table.starts[symbol + 1]:
        symbol += 1
    _take_symbol(cursor, table, symbol)
    return symbol


@cython.cfunc
@cython.inline
@cython.nogil
def _take_symbol(cursor: pointer[Cursor], table: pointer[Table], symbol: cython.int) -> cython.void:
    slot: uint = _slot(cursor)
    start: uint = table.starts[symbol]
    state = (table.starts[symbol + 1] - start) * (cursor.state >> PRECISION) + slot - start
    word: cython.ushort = 0
    memcpy(cython.address(word), cursor.words, 2)
    low: ulonglong = state < (1 << 24)
    cursor.state, cursor.waiting = cursor.waiting, state << (16 * low) | (word & -low)
    cursor.words = min(cursor.words + 2 * low, cursor.words_end)
    _count(table, symbol)


@cython.cfunc
@cython.inline
@cython.nogil
def _peek_raw(cursor: pointer[Cursor]) -> ulonglong:
    word: ulonglong = 0
    memcpy(cython.address(word), cursor.raw + (min(cursor.raw_bit, cursor.raw_end) >> 3), 8)
    return word >> (cursor.raw_bit & 7)


@cython.cfunc
@cython.inline
@cython.nogil
def _get_number(cursor: pointer[Cursor], table: pointer[Table]) -> uint:
    symbol = _get_symbol(cursor, table)
    rest: uint = _peek_raw(cursor) & ((cast(ulonglong, 1) << _EXTRA[symbol]) - 1)
    cursor.raw_bit += _EXTRA[symbol]
    return _FIRST[symbol] + rest


@cython.cclass
class Reader:
    def __init__(self, data: Bytes, priors: Priors) -> None:
        parser = Parser(data)
        words, start = parser.varint(), parser.position
        raw_start = start + 10 + 2 * words
        require(raw_start <= len(data), "a coded stream is shorter than it says")
        self.data = joined(data, bytes(16))  # Reads run a little ahead.
        base: p_uchar = self.data
        self.cursor.state = int.from_bytes(data[start : start + 5], "little")
        self.cursor.waiting = int.from_bytes(data[start + 5 : start + 10], "little")
        self.cursor.words = base + cast(cython.Py_ssize_t, start + 10)
        self.cursor.raw = base + cast(cython.Py_ssize_t, raw_start)
        self.cursor.words_end = self.cursor.raw + 2
        self.cursor.raw_bit, self.cursor.raw_end = 0, 8 * (len(data) - raw_start)
        self.tables = _new_tables(priors)
        if self.tables == cython.NULL:
            raise MemoryError

    def __dealloc__(self) -> None:
        give_back(self.tables)

    def symbol(self, table: cython.int, limit: cython.int) -> cython.int:
        """Read a symbol from 0 to `limit`."""
        symbol = _get_symbol(cython.address(self.cursor), self.tables + table)
        self.damaged |= symbol > limit
        return 0 if self.damaged else symbol

    def number(self, table: cython.int, limit: cython.int) -> cython.int:
        """Read a number from 0 to `limit`."""
        value = _get_number(cython.address(self.cursor), self.tables + table)
        self.damaged |= value > cast(uint, limit)
        return 0 if self.damaged else value

    def row(self, row: pointer[Row]) -> cython.void:
        """Read the levels into a row, which must be all zeros beforehand."""
        local = self.cursor
        cursor = cython.address(local)
        recent, state, weight, trellis = row.recent, row.state, row.recent_weight, row.trellis
        levels, expected, length, live = row.levels, row.expected, row.length, row.live
        tables = self.tables + row.group
        k: cython.int = 0
        while k < length:
            scale = _scale_of(expected[k] + recent)
            if k >= live and recent <= DEAD_SCALE:
                gap = _get_number(cursor, self.tables + _gap_table(row, k))
                _note_gap(row, gap)
                if gap == 0 or gap > cast(uint, length - k):
                    self.damaged |= gap != 0
                    state = after_zeros(state, length - k)
                    break
                state = after_zeros(state, gap - 1)
                k += gap - 1
                scale = Scale(AFTER_GAP, 0)
            odd = state & 1
            table = tables + odd * 2 * GROUP + scale.table
            if (scale.table < SPARSE_TABLES) & (_slot(cursor) < table.starts[1]):
                # A likely zero. The branch lets the next level start before this one has ended.
                _take_symbol(cursor, table, 0)
                state, recent = _next_state(state, 0), _recent(recent, 0, weight)
                k += 1
                continue
            symbol = _get_symbol(cursor, table)
            magnitude: uint = symbol
            raw = _peek_raw(cursor)
            if (symbol >> 3) | scale.shift:
                bits = _EXTRA[symbol] + scale.shift
                rest: uint = raw & ((cast(ulonglong, 1) << bits) - 1)
                magnitude = ((_FIRST[symbol] << scale.shift) + rest) & LEVEL_MASK
                raw >>= bits
                cursor.raw_bit += bits
            cursor.raw_bit += magnitude != 0
            absolute: cython.int = (magnitude << trellis) - (odd & (magnitude != 0))
            negative: cython.int = raw & 1
            levels[k] = (absolute ^ -negative) + negative
            state = _next_state(state, magnitude & trellis)
            recent = _recent(recent, absolute, weight)
            k += 1
        row.state = state
        self.cursor = local

    def finish(self) -> None:
        """Check that the stream was valid and has been read to its very end."""
        cursor = self.cursor
        unread = cursor.words != cursor.raw or (cursor.raw_bit + 7) >> 3 != cursor.raw_end >> 3
        whole = not self.damaged and not unread and cursor.state == cursor.waiting == 1 << 24
        require(whole, "a coded stream contradicts itself")
