from cython cimport floating
from tensorzip.codec.kernels.entropy cimport Reader, Writer
from tensorzip.codec.kernels.linear cimport View
from tensorzip.codec.kernels.scratch cimport Scratch

cdef struct CoreCoding:
    double step
    int passes  # of the trellis; 0 for plain rounding
    int* levels
    int* spare
    int* trail

cdef CoreCoding new_coding(Scratch scratch, Py_ssize_t count, double step, int passes) except *
cdef void write_core(
    Writer writer, CoreCoding* coding, floating* core, View* corner, floating* out, floating* coarse
) noexcept nogil
cdef void read_core(
    Reader reader, CoreCoding* coding, View* corner, floating* out, floating* coarse
) noexcept nogil
