from tensorzip.codec.kernels.cores cimport CoreCoding
from tensorzip.codec.kernels.linear cimport MAX_AXES
from tensorzip.codec.kernels.synthesis cimport Canvas

cdef struct TileCoder:
    Canvas canvas
    CoreCoding coding
    unsigned char* tree   # the next node to write
    int* pool             # the next factor to write, or room for the factors of a tile being read
    void* cores           # the next core to write
    void* output
    size_t output_bytes
    void* spare
    int[MAX_AXES] grades  # the last tile's ranks, as coded
