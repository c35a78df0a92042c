from tensorzip.codec.kernels.learn cimport Learner
from tensorzip.codec.kernels.linear cimport MAX_AXES

cdef struct Search:
    unsigned char* tree
    int length
    int[MAX_AXES] largest
    int most_fibres
    int patience
    float tile_bits
    int shortest_split
    int smallest_split
    bint judge_learned
    Learner learner
    float* core
    float* core_spare
    float* fibre_samples  # the drawn fibres, back from the DCT
    float* part_spectra   # the DCTs of their two parts
    float* inverse_dct
    float* splitter       # the matrix that takes a fibre's DCT to those of its parts
    float* spare
    int* pool

cdef struct Choice:
    int split
    float gain
