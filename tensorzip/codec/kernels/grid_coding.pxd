from tensorzip.codec.kernels.diagonals cimport Scan, Values
from tensorzip.codec.kernels.lanes cimport OUTER, Tile

cdef enum:
    GRID_AXES = OUTER + 1
    # A run is this many tiles. It starts afresh, so a writer can go through the runs backwards.
    RUN_TILES = 16

# A plane that is cut into tiles, in C order.
cdef struct Grid:
    int[GRID_AXES] shape
    int[GRID_AXES] counts
    Py_ssize_t[GRID_AXES] strides
    int tiles
    int rows  # of the largest tile
    Scan* scan
    Values values
    void* levels
    void* spare
    double mean  # of the tile before

# A tile with its offsets: in the plane, and among the cores, which follow each other.
cdef struct Placed:
    Tile tile
    int[GRID_AXES] start
    Py_ssize_t samples
    Py_ssize_t core
