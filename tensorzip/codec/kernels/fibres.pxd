from cython cimport floating
from tensorzip.codec.kernels.linear cimport Tile

# Fibres drawn from a tile, one a column. Each stands for `weights[column]` of the tile's fibres.
cdef struct Sample:
    int count
    int size
    float* fibres
    float* weights
    int* starts
    float* spare

cdef union FloatBits:
    float value
    int bits

cdef float bit_cost(floating* values, int count) noexcept nogil
cdef float sample_cost(Sample* sample, float* fibres) noexcept nogil
cdef void draw_fibres(floating* values, Tile* tile, int axis, int most, Sample* sample) noexcept nogil
