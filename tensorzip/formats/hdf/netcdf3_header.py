"""The header of a netCDF-3 file (CDF-1, 2 or 5), which says where every value lies."""

import io
import math
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

import numpy as np

from tensorzip.core.regions import Shape

MODELS = {
    b"CDF\x01": "NETCDF3_CLASSIC",
    b"CDF\x02": "NETCDF3_64BIT_OFFSET",
    b"CDF\x05": "NETCDF3_64BIT_DATA",
}
_TYPES = dict(enumerate(["i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8"], 1))


class Attribute(NamedTuple):
    values: np.ndarray
    """They are big-endian, as in the file."""
    offset: int
    name_offset: int


@dataclass(frozen=True)
class Entry:
    """A variable, which is one run of bytes, or one run in each record."""

    name: str
    dimensions: tuple[str, ...]
    shape: Shape
    dtype: np.dtype
    attributes: dict[str, Attribute]
    offset: int
    end: int
    """Where its part of the header ends, with the field that holds `offset`."""
    record_bytes: int = 0
    """The distance between its runs, or 0 if it is not a record variable."""

    @property
    def run_bytes(self) -> int:
        return math.prod(self.shape[bool(self.record_bytes) :]) * self.dtype.itemsize

    @property
    def runs(self) -> range:
        """Where each run starts."""
        count, step = (self.shape[0], self.record_bytes) if self.record_bytes else (1, 1)
        return range(self.offset, self.offset + count * step, step)


class Header(NamedTuple):
    model: str
    dimensions: dict[str, int]
    unlimited: list[str]
    attributes: dict[str, Attribute]
    entries: list[Entry]
    attribute_list: tuple[int, int]
    """Where the file's own attributes start and stop."""
    size: int
    count_bytes: int
    offset_bytes: int


def parse(file: BinaryIO) -> Header:
    """Raises EOFError unless the file holds every value that its header calls for."""
    fields = _Fields(file)
    records = fields.number()
    lengths = [(fields.name(), fields.number()) for _ in fields.entries()]
    start, attributes, stop = file.tell(), fields.attributes(), file.tell()
    entries = [fields.variable(lengths) for _ in fields.entries()]
    recorded = [entry for entry in entries if entry.shape[:1] == (0,)]
    sizes = [math.prod(entry.shape[1:]) * entry.dtype.itemsize for entry in recorded]
    record_bytes = sizes[0] if len(sizes) == 1 else sum(map(padded, sizes))
    if records == 256**fields.count_bytes - 1:  # A writer that streams leaves the count open.
        records = (fields.size - recorded[0].offset) // record_bytes if record_bytes else 0
    entries = [
        replace(entry, shape=(records, *entry.shape[1:]), record_bytes=record_bytes)
        if entry.shape[:1] == (0,)
        else entry
        for entry in entries
    ]
    if any(entry.runs and entry.runs[-1] + entry.run_bytes > fields.size for entry in entries):
        raise EOFError("its values end early")
    if sum(len(entry.runs) * entry.run_bytes for entry in entries) > fields.size:
        raise ValueError("its variables overlap")
    dimensions = {name: length or records for name, length in lengths}
    unlimited = [name for name, length in lengths if not length]
    layout = (start, stop), file.tell(), fields.count_bytes, fields.offset_bytes
    return Header(fields.model, dimensions, unlimited, attributes, entries, *layout)


class _Fields:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size = file, file.seek(0, io.SEEK_END)
        file.seek(0)
        magic = file.read(4)
        self.model = MODELS[magic]
        self.count_bytes, self.offset_bytes = {1: (4, 4), 2: (4, 8), 5: (8, 8)}[magic[3]]

    def _take(self, size: int) -> bytes:
        if self._file.tell() + size > self.size:
            raise EOFError("its header ends early")
        return self._file.read(padded(size))[:size]

    def number(self, size: int = 0) -> int:
        return int.from_bytes(self._take(size or self.count_bytes), "big")

    def name(self) -> str:
        return self._take(self.number()).rstrip(b"\0").decode(errors="backslashreplace")

    def entries(self) -> range:
        self.number(4)  # The tag that says what is listed.
        return range(self.number())

    def _dtype(self) -> np.dtype:
        return np.dtype(f">{_TYPES[self.number(4)]}")

    def attributes(self) -> dict[str, Attribute]:
        found = {}
        for _ in self.entries():
            name_offset = self._file.tell() + self.count_bytes
            name, dtype, count = self.name(), self._dtype(), self.number()
            offset, content = self._file.tell(), self._take(count * dtype.itemsize)
            found[name] = Attribute(np.frombuffer(content, dtype), offset, name_offset)
        return found

    def variable(self, lengths: list[tuple[str, int]]) -> Entry:
        name, axes = self.name(), [lengths[self.number()] for _ in range(self.number())]
        attributes, dtype = self.attributes(), self._dtype()
        self.number()  # The size again, which overflows for large variables.
        names, shape = tuple(name for name, _ in axes), tuple(length for _, length in axes)
        offset = self.number(self.offset_bytes)
        return Entry(name, names, shape, dtype, attributes, offset, self._file.tell())


def padded(size: int) -> int:
    return -(-size // 4) * 4
