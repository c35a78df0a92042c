from tensorzip.codec.kernels.learn cimport Learner
from tensorzip.codec.kernels.linear cimport MAX_AXES

cdef struct Search:
    unsigned char* tree
    int length
    int[MAX_AXES] largest
    int fibres
    int patience
    int shortest_split
    int smallest_split
    bint judge
    Learner learner
    float* first
    float* second
    float* spare
    int* pool

cdef struct Choice:
    int split
    float gain
