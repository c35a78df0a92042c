"""Section 1: the primitives."""

import struct

import numpy as np


class Fields:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, count):
        self.at += count
        assert self.at <= len(self.data)
        return self.data[self.at - count : self.at]

    def rest(self):
        return self.take(len(self.data) - self.at)

    def varint(self):
        byte = self.take(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * self.varint()

    def varints(self, count):
        return [self.varint() for _ in range(count)]

    def signed(self):
        value = self.varint()
        return -(value + 1) // 2 if value % 2 else value // 2

    def real(self):
        return struct.unpack("<d", self.take(8))[0]

    def reals(self, count):
        return [self.real() for _ in range(count)]

    def blob(self):
        return self.take(self.varint())

    def text(self):
        return self.blob().decode("utf-8", "surrogatepass")

    def samples(self, dtype, count):
        return np.frombuffer(self.take(count * dtype.itemsize), dtype)
