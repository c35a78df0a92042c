from tensorzip.codec.kernels.entropy cimport Reader, Writer

# A factor is a rotation of the DCT. Each of its `count` columns is a pivot, a fineness and a row of `levels`.
cdef struct Factor:
    int side
    int count
    int* pivots
    int* fineness
    int* levels

cdef enum:
    MAX_FINENESS = 56

cdef Factor factor_at(int* pool, int side, int count) noexcept nogil
cdef int factor_ints(int side, int count) noexcept nogil
cdef Py_ssize_t coding_ints(Py_ssize_t levels) noexcept nogil
cdef void quantise_column(
    Factor* factor, int column, double* vector, double step, double* rounding
) noexcept nogil
cdef int reflector(Factor* factor, int column, double* out) noexcept nogil
cdef void rotation(Factor* factor, int rank, double* out, double* spare) noexcept nogil
cdef void write_factor(Writer writer, Factor* factor, int rank, int* spare) noexcept nogil
cdef Factor read_factor(Reader reader, int side, int rank, int* pool, int* spare) noexcept nogil
