cdef void* start_of(array) except? NULL
cdef void* start_of_packed(array) except? NULL
cdef void* _start(array, int layout) except? NULL
