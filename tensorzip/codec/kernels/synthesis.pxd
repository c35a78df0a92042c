from cython cimport floating
from tensorzip.codec.kernels.factors cimport Factor
from tensorzip.codec.kernels.linear cimport MAX_AXES, Tile
from tensorzip.codec.kernels.scratch cimport Scratch

# Where tiles are drawn. Sample x of the brick is added to cell (x - start) // step of the output
# if first <= x < stop.
cdef struct Canvas:
    Tile brick
    Tile output
    int[MAX_AXES] start
    int[MAX_AXES] first
    int[MAX_AXES] stop
    int[MAX_AXES] step
    double* turn
    void* columns
    void* basis

cdef Canvas new_canvas(Scratch scratch, tuple shape, tuple window) except *
cdef void draw_tile(
    Canvas* canvas, Tile* tile, floating* core, Tile* box, Factor* factors, floating* spare,
    floating* output
) noexcept nogil
