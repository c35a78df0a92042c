"""The primitives that the format is made of. Everything is little-endian."""

import math
import struct
import zlib
from collections.abc import Iterable

import numpy as np

from tensorzip.errors import DamagedError

VARINT_BYTES = 10
Bytes = bytes | memoryview


def varint(value: int) -> bytes:
    """An unsigned integer in LEB128: seven bits a byte, lowest first."""
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def signed(value: int) -> bytes:
    return varint(2 * value if value >= 0 else -2 * value - 1)


def varints(values: Iterable[int]) -> bytes:
    return b"".join(map(varint, values))


def real(value: float) -> bytes:
    return struct.pack("<d", value)


def blob(data: bytes) -> bytes:
    return b"".join((varint(len(data)), data))  # Unlike +, it copies a long one without the GIL.


def text(value: str) -> bytes:
    return blob(value.encode("utf-8", "surrogatepass"))


def samples(values: np.ndarray) -> bytes:
    return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()


def require(condition: object, problem: str) -> None:
    """Refuse bytes that no encoder would have written."""
    if not condition:
        raise DamagedError(f"invalid content: {problem}")


def inflate(data: Bytes, most: int) -> bytes:
    """A whole zlib stream that holds no more than `most` bytes."""
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(data, most + 1)
    except zlib.error as error:
        raise DamagedError(f"invalid content: {error}") from error
    require(inflater.eof and len(content) <= most, "a deflated field has the wrong size")
    return content


class Parser:
    """Reads the primitives in order, and raises DamagedError where the bytes run out."""

    def __init__(self, data: Bytes) -> None:
        self._data = data
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self.position

    def view(self, count: int | None = None) -> memoryview:
        """So many bytes or the rest, with no copy."""
        start = self.position
        require(count is None or count <= self.remaining, "a field runs past the end")
        self.position = len(self._data) if count is None else start + count
        return memoryview(self._data)[start : self.position]

    def take(self, count: int) -> bytes:
        return self.view(count).tobytes()

    def rest(self) -> bytes:
        return self.take(self.remaining)

    def varint(self, most: int = 2**64, least: int = 0) -> int:
        value = 0
        for count, byte in enumerate(self._data[self.position : self.position + VARINT_BYTES]):
            value |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                self.position += count + 1
                require(least <= value <= most, "a number is out of range")
                return value
        raise DamagedError("invalid content: a number runs past the end")

    def signed(self, most: int) -> int:
        value = self.varint(2 * most)
        return -(value + 1) // 2 if value & 1 else value // 2

    def real(self) -> float:
        return struct.unpack("<d", self.take(8))[0]

    def finite(self) -> float:
        value = self.real()
        require(math.isfinite(value), "a number is not finite")
        return value

    def blob(self) -> bytes:
        return self.take(self.varint())

    def text(self) -> str:
        try:
            return self.blob().decode("utf-8", "surrogatepass")
        except UnicodeDecodeError as error:
            raise DamagedError("invalid content: a name is not UTF-8") from error

    def samples(self, dtype: np.dtype, count: int) -> np.ndarray:
        return np.frombuffer(self.view(count * dtype.itemsize), dtype.newbyteorder("<")).astype(
            dtype
        )
