from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
