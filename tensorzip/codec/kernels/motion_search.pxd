from tensorzip.codec.kernels.motion_field cimport Candidates, Cell, Field, Motion

# Pictures are 8-bit, with a margin. Each reference is 16 of them, one for each quarter-sample phase.
cdef struct Search:
    Field field
    Cell* hints
    unsigned char* current
    unsigned char* blank
    unsigned char* references[2]
    int stride
    Py_ssize_t plane_size
    float transform_weight
    float difference_weight
    float settled_bits
    int thoroughness
    int smallest_block

cdef struct Block:
    int x
    int y
    int width
    int height
    Candidates candidates

cdef struct Match:
    Motion motion
    float cost
