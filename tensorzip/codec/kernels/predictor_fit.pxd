from tensorzip.codec.kernels.predict cimport TAPS

cdef enum:
    # A sample's row has its neighbours and then itself, each less the sample to its left.
    COLUMNS = TAPS + 1
    EQUATIONS = TAPS * COLUMNS
    COORDINATES = 3 * TAPS

# Where a row's columns lie from its sample, and the box of the samples that have them all.
cdef struct Stencil:
    Py_ssize_t[COLUMNS] offsets
    Py_ssize_t[3] first
    Py_ssize_t[3] stop
