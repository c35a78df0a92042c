from cython cimport floating
from tensorzip.codec.kernels.entropy cimport Writer
from tensorzip.codec.kernels.linear cimport View

cdef Py_ssize_t trail_ints(Py_ssize_t count) noexcept nogil
cdef void round_levels(floating* values, int count, int* levels) noexcept nogil
cdef void trellis_levels(
    Writer writer, floating* values, View* view, int passes, int* levels, int* trail, int* spare
) noexcept nogil
