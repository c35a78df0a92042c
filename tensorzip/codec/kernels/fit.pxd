from tensorzip.codec.kernels.learn cimport Learner

cdef struct Fit:
    unsigned char* tree  # the next node
    int* pool            # where the next tile's factors go
    int done             # how many coefficients the tiles so far have
    Learner learner
    bint has_spectra
    int relaxations
    void* lowest
    void* highest
