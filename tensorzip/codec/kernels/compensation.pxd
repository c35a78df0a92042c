cdef enum:
    TAPS = 8
    PHASES = 16
    # A block with its overlap, and with what a filter reads around that.
    PATCH = 64 + 8 + TAPS + 16
    PATCH_SAMPLES = PATCH * PATCH
    ALL_TAPS = PHASES * TAPS

cdef struct Plane:
    float* samples
    int height
    int width

# A rectangle of a plane, and the weight of each of its rows and columns.
cdef struct Window:
    int top
    int left
    int height
    int width
    float[PATCH] down
    float[PATCH] across
