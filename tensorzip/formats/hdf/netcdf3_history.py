"""Lengthens the `history` of a netCDF-3 file, which moves all that follows its header."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tensorzip.core.dataset import Source
from tensorzip.formats.common import cf
from tensorzip.formats.hdf.netcdf3_header import Header, padded

_ATTRIBUTE_LIST, _TEXT = 12, 2


class Edit:
    """The header with the new attribute. It changes nothing where there is nothing to say."""

    def __init__(self, header: Header, source: Source) -> None:
        self._header, self._cuts = header, list[tuple[int, int, bytes]]()
        old = header.attributes.get(cf.HISTORY)
        if source.loss and (old is None or old.values.dtype.kind == "S"):
            before = old.values.tobytes() if old else b""
            text = cf.history(source, before).ljust(len(before), b"\0")
            field = self._counted(cf.HISTORY.encode()) + _TEXT.to_bytes(4) + self._counted(text)
            start, stop = header.attribute_list
            if old:
                end = old.offset + padded(old.values.nbytes)
                self._cuts = [(old.name_offset - header.count_bytes, end, field)]
            else:
                head = _ATTRIBUTE_LIST.to_bytes(4) + self._number(len(header.attributes) + 1)
                self._cuts = [(start, start + len(head), head), (stop, stop, field)]
        self._growth = sum(len(new) - (stop - start) for start, stop, new in self._cuts)
        last = max((entry.offset for entry in header.entries), default=0)
        self.fits = not self._cuts or self._growth < 2 ** (8 * header.offset_bytes - 1) - last
        """The classic format has no offsets from 2 GiB on."""

    @contextmanager
    def applied(self, path: Path) -> Iterator[BinaryIO]:
        """A file to write with the old header and at the old offsets."""
        growth = self._growth if self.fits else 0
        with io.BufferedRandom(_Shifted(path, growth) if growth else io.FileIO(path, "w+")) as file:
            yield file
            file.seek(0)
            header = bytearray(file.read(self._header.size))
        if not self.fits:
            return
        width = self._header.offset_bytes
        for entry in self._header.entries:
            header[entry.end - width : entry.end] = (entry.offset + growth).to_bytes(width)
        for start, stop, new in reversed(self._cuts):
            header[start:stop] = new
        with open(path, "r+b") as file:
            file.write(header)

    def _number(self, value: int) -> bytes:
        return value.to_bytes(self._header.count_bytes)

    def _counted(self, text: bytes) -> bytes:
        return self._number(len(text)) + text.ljust(padded(len(text)), b"\0")


class _Shifted(io.FileIO):
    """A new file whose first bytes are set aside."""

    def __init__(self, path: Path, shift: int) -> None:
        super().__init__(path, "w+")
        self._shift = shift
        self.truncate(self.seek(0))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(offset + self._shift * (whence == io.SEEK_SET), whence) - self._shift

    def tell(self) -> int:
        return super().tell() - self._shift

    def truncate(self, size: int | None = None) -> int:
        return super().truncate(None if size is None else size + self._shift) - self._shift
