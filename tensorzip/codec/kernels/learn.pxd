from cython cimport floating
from tensorzip.codec.kernels.factors cimport Factor
from tensorzip.codec.kernels.fibres cimport Sample
from tensorzip.codec.kernels.linear cimport Tile
from tensorzip.codec.kernels.scratch cimport Scratch

cdef struct Learner:
    Sample sample
    int fibres_per_column
    float* weighted
    float* gram
    double* turn
    double* matrix

cdef Learner new_learner(Scratch scratch, int samples, int fibres_per_column) except *
cdef float learn_factors(
    Learner* learner, floating** values, floating** spare, Tile* tile, int** pool
) noexcept nogil
