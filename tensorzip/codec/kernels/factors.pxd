from tensorzip.codec.kernels.entropy cimport Reader, Writer

# A rotation of the DCT: `count` columns, each a pivot, a fineness and a row of `levels`.
cdef struct Factor:
    int size
    int count
    int* pivots
    int* fineness
    int* levels

cdef enum:
    MAX_FINENESS = 56

cdef Factor factor_at(int* pool, int size, int count) noexcept nogil
cdef int factor_ints(int size, int count) noexcept nogil
cdef void quantise_column(
    Factor* factor, int column, double* vector, double step, double* rounding
) noexcept nogil
cdef int reflector(Factor* factor, int column, double* out) noexcept nogil
cdef void rotation(Factor* factor, int rank, double* out, double* spare) noexcept nogil
cdef void write_factor(Writer writer, Factor* factor, int rank, int* spare) noexcept nogil
cdef Factor read_factor(Reader reader, int size, int rank, int* pool, int* spare) noexcept nogil
