from cython cimport floating

cdef enum:
    MAX_AXES = 5
    MAX_SIDE = 256
    MAX_DEPTH = 64
    # Larger than any coefficient that the tile search sees.
    OVERWRITTEN = 1 << 30
    # A split is axis * PLACES + place, and cuts its axis at place / PLACES.
    PLACES = 16
    COSINES = 4 * MAX_SIDE
    DCT_ENTRIES = MAX_SIDE * (MAX_SIDE + 1) * (2 * MAX_SIDE + 1) // 6
    DCT_SLOTS = 2 * (MAX_SIDE + 1)

# A box inside a C-ordered array. Axes beyond `axes` are unused.
cdef struct Tile:
    int axes
    int[MAX_AXES] shape
    int[MAX_AXES] strides
    int offset
    int depth

ctypedef void (*Gemm)(
    const char*, const char*, long long*, long long*, long long*, void*, void*, long long*,
    void*, long long*, void*, void*, long long*
) noexcept nogil

cdef Tile whole_tile(tuple shape)
cdef int volume(Tile* tile) noexcept nogil
cdef int first_part(int side, int split) noexcept nogil
cdef Tile part_of(Tile* tile, int split, bint second) noexcept nogil
cdef Tile packed(Tile* tile) noexcept nogil
cdef void copy_tile(floating* source, Tile* at, floating* target, Tile* to) noexcept nogil
cdef void multiply(
    floating* left, bint left_transposed, floating* right, bint right_transposed,
    floating* out, int rows, int depth, int columns
) noexcept nogil
cdef void mode_product(
    floating* values, Tile* tile, int axis, floating* matrix, int rows, floating* out
) noexcept nogil
cdef floating* dct_matrix(int size, floating* like) noexcept nogil
cdef floating* dct_all_axes(floating* values, Tile* tile, floating* spare, bint forward) noexcept nogil
cdef void gather_dct(floating* samples, Tile* tile, floating* out, floating* spare) noexcept nogil
