from cython cimport floating

cdef enum:
    MAX_AXES = 5
    MAX_SIDE = 256
    MAX_DEPTH = 64
    # This marks a DCT that the tile search has not kept. It is larger than any coefficient there.
    OVERWRITTEN = 1 << 30
    # A split is axis * PLACES + place, and cuts its axis at place / PLACES.
    PLACES = 16
    SMALL_SIDE = 64
    SMALL_VECTORS = SMALL_SIDE * SMALL_SIDE // 16
    COSINES = 4 * MAX_SIDE
    DCT_ENTRIES = MAX_SIDE * (MAX_SIDE + 1) * (2 * MAX_SIDE + 1) // 6
    DCT_SLOTS = 2 * (MAX_SIDE + 1)

# A strided view of a flat buffer: an array, a node of a brick's tree or a corner of a core.
# It is packed if it covers its own buffer in C order. Axes beyond `axes` are unused.
cdef struct View:
    int axes
    int[MAX_AXES] shape
    int[MAX_AXES] strides
    int offset
    int depth  # how many splits have led to it

ctypedef void (*Gemm)(
    const char*, const char*, long long*, long long*, long long*, void*, void*, long long*,
    void*, long long*, void*, void*, long long*
) noexcept nogil

cdef View whole_view(tuple shape)
cdef int volume(View* view) noexcept nogil
cdef int first_part(int side, int split) noexcept nogil
cdef View part_of(View* view, int split, bint second) noexcept nogil
cdef View packed(View* view) noexcept nogil
cdef void copy_view(floating* source, View* at, floating* target, View* to) noexcept nogil
cdef void multiply(
    floating* left, bint left_transposed, floating* right, bint right_transposed,
    floating* out, int rows, int depth, int columns
) noexcept nogil
cdef void mode_product(
    floating* values, View* view, int axis, floating* matrix, int rows, floating* out
) noexcept nogil
cdef floating* dct_matrix(int side, floating* like) noexcept nogil
cdef floating* dct_all_axes(floating* values, View* view, floating* spare, bint forward) noexcept nogil
cdef void gather_dct(floating* samples, View* view, floating* out, floating* spare) noexcept nogil
