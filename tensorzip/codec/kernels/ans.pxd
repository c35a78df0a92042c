cimport cython
from tensorzip.codec.kernels.scratch cimport Scratch

cdef enum:
    STATE_BITS = 10
    STATES = 1 << STATE_BITS
    TURNS = 8
    ANS_SYMBOLS = 48
    # A value's selector is its table's number << STATE_BITS, plus how many low bits go raw.
    SHIFT_MASK = 31
    # A table of levels serves half an octave of their expected size. The last two serve all
    # further octaves, each of which sends one more low bit raw.
    LEVEL_TABLES = 20
    # The last level of a row that was extended is not zero.
    LAST_LEVEL = LEVEL_TABLES
    EXTENSION = LAST_LEVEL + 1
    DEPTH = EXTENSION + 24
    LOUDNESS = DEPTH + 8
    ANS_TABLES = LOUDNESS + 8
    # No call reads more values than this, so a reader checks its place only once in each.
    MOST_AT_ONCE = 4096
    IS_ESCAPE = 128
    ESCAPE_LENGTH_BITS = 5
    MARGIN_BYTES = 8 * MOST_AT_ONCE

# What a state decodes to. The next state is `base` plus the next `bits` that are read.
cdef struct Decoding:
    unsigned char bits
    unsigned char symbol  # plus IS_ESCAPE if it is the escape
    unsigned short base

# A state gives up (state + surplus) >> 16 bits. What is left, plus `first`, indexes `following`.
cdef struct Encoding:
    int surplus
    int first

cdef struct EncodingTable:
    unsigned int escape
    Encoding[ANS_SYMBOLS] symbols
    unsigned short[STATES] following

@cython.final
cdef class FixedTables:
    cdef EncodingTable[ANS_TABLES] encoding
    cdef Decoding[ANS_TABLES * STATES] decoding

# Values are written from the last to the first, and read from the stream's last bit to its first.
# The states take turns, value by value, so that several are at work at once.
cdef struct Sink:
    const EncodingTable* tables
    unsigned char* start
    unsigned char* at
    unsigned long long pending
    unsigned int bits
    unsigned int turn
    unsigned int[TURNS] states

cdef struct Place:
    const Decoding* tables
    const unsigned char* data
    Py_ssize_t bit
    unsigned int turn
    unsigned int[TURNS] states
    bint damaged

cdef Sink start_writing(FixedTables fixed, Scratch scratch, Py_ssize_t most) except *
cdef void write_values(Sink* sink, unsigned int* selectors, unsigned int* values, int count) noexcept nogil
cdef bytes finish_writing(Sink* sink)
cdef Place start_reading(FixedTables fixed, Scratch scratch, bytes data) except *
cdef void read_values(Place* place, unsigned int* selectors, unsigned int* values, int count) noexcept nogil
cdef bint is_at_end(Place* place) noexcept nogil
