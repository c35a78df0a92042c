cdef enum:
    CACHE_LINE = 64
    MOST_WAITING = 512

# It lies just before the bytes that `take` gives.
cdef struct Block:
    void* start
    size_t capacity

# NumPy's PyDataMemAllocator and PyDataMem_Handler, of version 1.
cdef struct Allocator:
    void* context
    void* (*malloc)(void* context, size_t size) noexcept nogil
    void* (*calloc)(void* context, size_t count, size_t itemsize) noexcept nogil
    void* (*realloc)(void* context, void* data, size_t size) noexcept nogil
    void (*free)(void* context, void* data, size_t size) noexcept nogil

cdef struct Handler:
    char[127] name
    unsigned char version
    Allocator allocator

ctypedef object (*SetHandler)(object)

cdef void* take(size_t size) noexcept nogil
cdef void give_back(void* data) noexcept nogil
cdef void* grown(void* data, size_t used, size_t size) noexcept nogil
