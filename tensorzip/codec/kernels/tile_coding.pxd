from tensorzip.codec.kernels.cores cimport CoreCoding
from tensorzip.codec.kernels.linear cimport MAX_AXES
from tensorzip.codec.kernels.synthesis cimport Canvas

cdef struct Coder:
    Canvas canvas
    CoreCoding coding
    unsigned char* tree
    int* pool
    void* cores
    void* output
    void* second
    int[MAX_AXES] grades  # the last tile's
