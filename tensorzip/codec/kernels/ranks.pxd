from cython cimport floating
from tensorzip.codec.kernels.entropy cimport Reader, Writer
from tensorzip.codec.kernels.linear cimport MAX_AXES, MAX_SIDE, View

cdef enum:
    ALL_SLICES = MAX_AXES * MAX_SIDE

cdef bint write_ranks(Writer writer, int* last, floating* core, View* corner, double step) noexcept nogil
cdef bint read_ranks(Reader reader, int* last, View* corner) noexcept nogil
