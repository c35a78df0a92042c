from cython cimport floating

cdef enum:
    # A tile has three outer axes, and its last axis lies in the lanes of a vector.
    LANES = 16
    OUTER = 3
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

cdef floating* analyse(floating* samples, Tile* tile, floating* core, floating* spare) noexcept nogil
cdef void synthesise(
    floating* core, Corner* corner, Tile* tile, floating* samples, floating* spare
) noexcept nogil
