from cython cimport floating
from tensorzip.codec.kernels.factors cimport Factor
from tensorzip.codec.kernels.linear cimport MAX_AXES, View
from tensorzip.codec.kernels.scratch cimport Scratch

# A canvas is where tiles are drawn: the output holds the box of the brick from `start` to `stop`.
cdef struct Canvas:
    View brick
    View output
    int[MAX_AXES] start
    int[MAX_AXES] stop
    double* rotation
    double* rotation_spare
    void* columns
    void* basis

cdef Canvas new_canvas(Scratch scratch, tuple shape, tuple box) except *
cdef void draw_tile(
    Canvas* canvas, View* tile, floating* core, View* corner, Factor* factors, floating* spare,
    floating* output
) noexcept nogil
