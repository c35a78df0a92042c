from cython cimport floating
from tensorzip.codec.kernels.ans cimport Place
from tensorzip.codec.kernels.lanes cimport LANES, MOST_ROWS, OUTER, Corner, Tile

cdef enum:
    MOST_DIAGONALS = OUTER * (LANES - 1) + 1
    DIAGONAL_STARTS = MOST_DIAGONALS + 1
    # No diagonal has more rows than this, and so more levels than this.
    DIAGONAL_ROWS = LANES * LANES
    DIAGONAL_LEVELS = DIAGONAL_ROWS * LANES
    # A level counts in a mean as (at most MEAN_CAP) << MEAN_SHIFT.
    MEAN_CAP = 1 << 15
    MEAN_SHIFT = 7
    # A lane whose table is below this is quiet.
    QUIET = 8
    LOUDEST = 24

cdef struct ScanRow:
    int offset  # in a core
    int[2] parents  # their offsets in `means`
    int[OUTER] index

# The rows of a tile in the order of coding: by their diagonal, which is the sum of their indices.
cdef struct Scan:
    # How much of the parents' means, in the lane before, its own and the next, each lane expects.
    unsigned int[LANES] before
    unsigned int[LANES] own
    unsigned int[LANES] after
    # For one diagonal: its selectors, and a writer's values or a reader's expected sizes.
    unsigned int[DIAGONAL_LEVELS] selectors
    unsigned int[DIAGONAL_LEVELS] values
    # A row for each of the core's. Row -1 is the first row's parent; rows -2 and MOST_ROWS are margins.
    unsigned int* means
    int[OUTER] sides
    int width
    int diagonals
    int[DIAGONAL_STARTS] starts
    ScanRow[MOST_ROWS] rows
    # Of the tile before.
    int depth

# The values of some tiles, each with its selector, in the order of reading.
cdef struct Values:
    unsigned int* selectors
    unsigned int* values
    int count

cdef void prepare_scan(Scan* scan, Tile* tile) noexcept nogil
cdef Corner quantise_core(
    Scan* scan, floating* core, double scale, double first, Values* out, floating* levels
) noexcept nogil
cdef Corner read_core(Scan* scan, Place* place, Values* spare, floating* levels) noexcept nogil
