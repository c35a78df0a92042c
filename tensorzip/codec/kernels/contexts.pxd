from tensorzip.codec.kernels.entropy cimport Reader, Row, Writer
from tensorzip.codec.kernels.linear cimport MAX_AXES, Tile

# A walk over the rows of a packed array of levels.
cdef struct Scan:
    Tile tile
    int family
    int rows
    int[MAX_AXES] index
    int* means[MAX_AXES]
    int* sizes
    Row row

cdef Py_ssize_t scan_ints(Py_ssize_t samples) noexcept nogil
cdef Tile coding_order(Tile* box) noexcept nogil
cdef void start_scan(Scan* scan, Tile* tile, int family, int* spare) noexcept nogil
cdef void begin_row(Scan* scan, int* levels) noexcept nogil
cdef void end_row(Scan* scan) noexcept nogil
cdef void write_levels(Writer writer, int* levels, Tile* tile, int family, int* spare) noexcept nogil
cdef void read_levels(Reader reader, int* levels, Tile* tile, int family, int* spare) noexcept nogil
