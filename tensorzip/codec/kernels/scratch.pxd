cimport cython

cdef enum:
    MOST_BUFFERS = 32

@cython.final
cdef class Buffers:
    cdef void* starts[MOST_BUFFERS]
    cdef size_t sizes[MOST_BUFFERS]

@cython.final
cdef class Scratch:
    cdef Buffers buffers
    cdef int taken
    cdef void* take(self, Py_ssize_t count, Py_ssize_t itemsize) except NULL
