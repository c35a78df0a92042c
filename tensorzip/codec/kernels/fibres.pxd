from cython cimport floating
from tensorzip.codec.kernels.linear cimport View

# These fibres are drawn from a view, one a column. Each stands for `weights[column]` of its fibres.
cdef struct Fibres:
    int count
    int side
    float* values  # side × count
    float* weights
    int* starts
    float* spare

cdef union FloatBits:
    float value
    int bits

cdef float bit_cost(floating* values, int count) noexcept nogil
cdef float fibres_cost(Fibres* drawn, float* fibres) noexcept nogil
cdef void draw_fibres(floating* values, View* view, int axis, int most, Fibres* drawn) noexcept nogil
