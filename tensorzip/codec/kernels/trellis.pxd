from cython cimport floating
from tensorzip.codec.kernels.entropy cimport Writer
from tensorzip.codec.kernels.linear cimport Tile

cdef void round_levels(floating* values, int count, int* levels) noexcept nogil
cdef void trellis_levels(
    Writer writer, floating* values, Tile* tile, int passes, int* levels, int* trail, int* spare
) noexcept nogil
