from cython cimport floating
from tensorzip.codec.kernels.entropy cimport Reader, Writer
from tensorzip.codec.kernels.linear cimport MAX_AXES, MAX_SIDE, Tile

cdef enum:
    ALL_SLICES = MAX_AXES * MAX_SIDE

cdef bint write_box(Writer writer, int* last, floating* core, Tile* box, double step) noexcept nogil
cdef bint read_box(Reader reader, int* last, Tile* box) noexcept nogil
