cdef enum:
    SYMBOLS = 24
    PRECISION = 15
    LOOKUP_SHIFT = 7

    # A group holds the tables for one kind of row: by scale, then after a gap, then for gaps.
    SCALES = 40
    AFTER_GAP = SCALES
    GAPS = AFTER_GAP + 1
    GROUP = GAPS + 15

    # Where each family of levels starts. It has a group for inner rows and one for edge rows;
    # the trellis has a second pair for its odd states.
    TRELLIS = 0
    SCALAR = 4 * GROUP
    FACTOR = 6 * GROUP
    RESIDUAL = 8 * GROUP

    CORRECTION = 10 * GROUP

    SPLIT = 12 * GROUP
    PLACE = SPLIT + 30
    RANK = PLACE + 3
    COLUMNS = RANK + 24
    WIDTH = COLUMNS + 8
    PIVOT = WIDTH + 8
    FINENESS = PIVOT + 4
    WIDE = FINENESS + 4
    LABEL_ROW = WIDE + 1
    LABEL_VALUE = LABEL_ROW + 3
    LABEL = LABEL_VALUE + 1
    # Version 1 has no tables from here on.
    MOTION_SPLIT = LABEL + 512
    MOTION_CHOICE = MOTION_SPLIT + 12
    MOTION_LOOKS = MOTION_CHOICE + 24
    MOTION_VECTOR = MOTION_LOOKS + 5
    TABLES = MOTION_VECTOR + 16

# An adaptive distribution: `starts` and what derives from it follow `counts` at intervals.
cdef struct Table:
    unsigned char[256] lookup
    unsigned short[26] starts
    int countdown
    int period
    unsigned int[SYMBOLS] counts
    int[SYMBOLS] bits
    int padding  # to 512 bytes, so that finding a table is a shift

cdef class Priors:
    cdef Table[TABLES] tables
    cdef readonly object counts

cdef void refresh(Table* table) noexcept nogil
cdef void price(Table* table) noexcept nogil
