cdef enum:
    TAPS = 16
    PIECE = 256  # of a row
    WEIGHT_BITS = 10
    LARGEST_WEIGHT = 1 << 16
