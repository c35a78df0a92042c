from tensorzip.codec.kernels.learn cimport Learner

cdef struct Fit:
    unsigned char* tree
    int* pool
    int done
    Learner learner
    bint has_spectra
    int relaxations
    void* lowest
    void* highest
