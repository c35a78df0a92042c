from cython cimport floating

cdef extern from *:
    # Each build defines the size of its CPUs' vectors.
    const int VECTOR_BYTES

cdef enum:
    # A tile has three outer axes, and its last axis lies in the lanes of a vector.
    LANES = 16
    OUTER = 3
    # A product works on this many rows at a time.
    ROWS = 4
    MOST_ROWS = LANES * LANES * LANES

# Room for a row in either precision, since a local array cannot have a fused type.
cdef union Vector:
    float[LANES] single
    double[LANES] wide

# A tile in a plane. Its core is packed, but every row has all the lanes; those beyond its width are 0.
cdef struct Tile:
    int[OUTER] sides
    int width
    Py_ssize_t[OUTER] strides  # of the plane

# The corner of a core that holds all of its levels that are not zero.
cdef struct Corner:
    int[OUTER] ranks
    int width

# The sizes of a matrix product, and the strides of its operands. Rows of the right one are packed.
cdef struct Product:
    int rows
    int depth
    Py_ssize_t left_row
    Py_ssize_t left_column
    Py_ssize_t right_row
    Py_ssize_t out_row

cdef bint has_wide_vectors() noexcept nogil
cdef void small_product(
    floating* left, floating* right, floating* out, Product* layout, int columns
) noexcept nogil
cdef floating* analyse(floating* samples, Tile* tile, floating* core, floating* spare) noexcept nogil
cdef void synthesise(
    floating* core, Corner* corner, Tile* tile, floating* samples, floating* spare
) noexcept nogil
