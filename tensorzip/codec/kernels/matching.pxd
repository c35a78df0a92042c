cdef enum:
    # A picture for matching repeats its edges this far.
    MARGIN = 40

cdef void interpolate(unsigned char* planes, int rows, int stride, short* filters) noexcept nogil
cdef int absolute_difference(
    unsigned char* block, unsigned char* first, unsigned char* second, int stride, int width, int height
) noexcept nogil
cdef float transform_bits(
    unsigned char* block, unsigned char* first, unsigned char* second, int stride, int width, int height,
    float weight, float enough
) noexcept nogil
