from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef enum:
    MOST_AXES = 64
    # A row goes through in pieces of this many samples, which stay in the fastest cache.
    PIECE = 512
    TWO_PIECES = 2 * PIECE
    FIRST_FLOAT = 8  # among the kinds

cdef enum:
    CENTRED
    CLAMPED
    DIFFERENCE

ctypedef fused Sample:
    uint8_t
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    uint64_t
    int64_t
    float
    double

cdef struct Operand:
    char* at  # the start of the current row
    int kind  # its type's place in Sample
    Py_ssize_t[MOST_AXES] strides

# Arrays of one shape, row by row. Axes that follow each other in all of them count as one.
cdef struct Walk:
    int operands
    Operand[3] operand
    int axes
    Py_ssize_t[MOST_AXES] shape  # the fastest axis comes first
    Py_ssize_t[MOST_AXES] index
