cdef void* start_of(array) except? NULL
