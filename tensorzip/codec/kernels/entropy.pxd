cimport cython
from tensorzip.codec.kernels.tables cimport Table

cdef enum:
    # The trellis's next state depends on the parity of a level's magnitude. Each table has one
    # hexadecimal digit for each state, so the next state is (table >> 4 * state) & 7.
    #
    #     state        7  6  5  4  3  2  1  0
    #     AFTER_EVEN   7  3  4  2  6  1  5  0
    #     AFTER_ODD    5  1  6  0  4  3  7  2
    #
    # A run of zeros goes round one of the cycles 0, 7, 3-6 and 1-5-4-2, so only its length
    # modulo 4 matters.
    AFTER_EVEN = 0x73426150
    AFTER_ODD = 0x51604372
    # A magnitude counts in a context as (at most CONTEXT_CAP) << CONTEXT_SHIFT.
    CONTEXT_CAP = (1 << 15) - 1
    CONTEXT_SHIFT = 8
    # At or below this scale, runs of zeros are skipped.
    DEAD_SCALE = 12
    LEVEL_MASK = (1 << 29) - 1

# A row of levels comes with what is known about it before it is coded.
cdef struct Row:
    int length
    int* expected    # each level's scale, from earlier rows
    int live         # from here on, zeros may be skipped
    int recent       # the part of the scale that comes from this row
    int recent_weight
    int group
    bint trellis
    int state
    int activity     # how often gaps ended in a level lately
    int* levels

# A level's scale picks a table within its group, and how many low bits go raw.
cdef struct Scale:
    int table
    int shift

@cython.final
cdef class Writer:
    cdef Table* tables
    cdef unsigned int* symbols
    cdef unsigned char* raw
    cdef Py_ssize_t count, capacity
    cdef unsigned long long raw_bits
    cdef bint out_of_memory
    cdef unsigned int[:, ::1] tally
    cdef bint tallying
    cdef bint reserve(self, Py_ssize_t symbols) noexcept nogil
    cdef void symbol(self, int table, int symbol) noexcept nogil
    cdef void number(self, int table, unsigned int value) noexcept nogil
    cdef void row(self, Row* row) noexcept nogil

# A reader's place in a stream. The two rANS states take turns, symbol by symbol.
#
#     | count of words | state | waiting | 16-bit rANS words | raw bits, lowest first |
#           varint      5 bytes  5 bytes ^ words             ^ raw
cdef struct Cursor:
    unsigned long long state
    unsigned long long waiting
    unsigned char* words
    unsigned char* words_end
    unsigned char* raw
    unsigned long long raw_bit
    unsigned long long raw_end

@cython.final
cdef class Reader:
    cdef Table* tables
    cdef bytes data
    cdef Cursor cursor
    cdef bint damaged
    cdef int symbol(self, int table, int limit) noexcept nogil
    cdef int number(self, int table, int limit) noexcept nogil
    cdef void row(self, Row* row) noexcept nogil

cdef void row_scales(Row* row, int length, int* tables) noexcept nogil
cdef int level_bits(Table* table, int shift, int magnitude) noexcept nogil
cdef int after_zeros(int state, int count) noexcept nogil
