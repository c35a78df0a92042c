cdef enum:
    CELL = 8
    LARGEST_BLOCK = 64
    # A block looks at the frame before, the one after, both, or neither.
    NEITHER = 0
    BACK = 1
    AHEAD = 2
    BOTH = 3
    MOST_CANDIDATES = 6
    # New vectors are sent as differences from one of the first candidates.
    BASES = 2
    LONGEST_VECTOR = 8191
    # This marks a cell that has no motion yet.
    UNSET = 0

# Vectors are in quarter samples, and point from the block into the frame before and the one after.
# A vector that is not used mirrors the other, so that equal motion has equal numbers.
cdef struct Motion:
    short looks
    short[2] x
    short[2] y

# A field is an int16 array of rows × columns × 6: each cell has its block's side, then its motion.
cdef struct Cell:
    short side
    Motion motion

cdef struct Field:
    Cell* cells
    Cell* earlier  # the field of the band's frame before this one, or NULL
    int rows
    int columns
    bint has_ahead

cdef struct Candidates:
    int count
    Motion[MOST_CANDIDATES] motions

# How a motion is sent: as a copy of a candidate, or as differences from one.
cdef struct Description:
    float bits
    int choice  # a candidate, or MOST_CANDIDATES plus a base
    int[2] first
    int[2] second

cdef Field field_at(short* cells, short* earlier, int rows, int columns, bint has_ahead) noexcept nogil
cdef Motion tidied(Motion motion, bint has_ahead) noexcept nogil
cdef bint is_same(Motion* first, Motion* second) noexcept nogil
cdef void find_candidates(Field* field, int x, int y, int side, Candidates* found) noexcept nogil
cdef Description describe(Motion* motion, Candidates* candidates) noexcept nogil
cdef void set_block(Field* field, int x, int y, int side, Motion motion) noexcept nogil
