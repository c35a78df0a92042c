cdef struct Rows:
    int* here
    int* above
    int* behind
    int* behind_above
    int* behind_below
