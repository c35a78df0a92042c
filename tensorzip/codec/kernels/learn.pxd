from cython cimport floating
from tensorzip.codec.kernels.factors cimport Factor
from tensorzip.codec.kernels.fibres cimport Fibres
from tensorzip.codec.kernels.linear cimport View
from tensorzip.codec.kernels.scratch cimport Scratch

cdef struct Learner:
    Fibres drawn
    int fibres_per_column
    float* weighted
    float* gram
    double* rotation    # a factor's rotation, side × side
    double* rotation_spare
    double* matrix      # its transpose, in the precision of the tile

cdef Learner new_learner(Scratch scratch, int samples, int fibres_per_column) except *
cdef Py_ssize_t pool_ints(View* brick) noexcept nogil
cdef float learn_factors(
    Learner* learner, floating** values, floating** spare, View* tile, int** pool
) noexcept nogil
