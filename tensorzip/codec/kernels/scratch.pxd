cdef class Scratch:
    cdef list owners
    cdef int taken
    cdef void* take(self, Py_ssize_t count, Py_ssize_t itemsize) except NULL
