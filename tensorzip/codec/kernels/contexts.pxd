from tensorzip.codec.kernels.entropy cimport Reader, Row, Writer
from tensorzip.codec.kernels.linear cimport MAX_AXES, View

# A scan walks over the rows of a packed array of levels.
cdef struct Scan:
    View view
    int family
    int rows
    int[MAX_AXES] index
    int* means[MAX_AXES]
    int* spare_row
    Row row

cdef Py_ssize_t scan_ints(Py_ssize_t levels) noexcept nogil
cdef View coding_order(View* view) noexcept nogil
cdef void start_scan(Scan* scan, View* view, int family, int* spare) noexcept nogil
cdef void begin_row(Scan* scan, int* levels) noexcept nogil
cdef void end_row(Scan* scan) noexcept nogil
cdef void write_levels(Writer writer, int* levels, View* view, int family, int* spare) noexcept nogil
cdef void read_levels(Reader reader, int* levels, View* view, int family, int* spare) noexcept nogil
