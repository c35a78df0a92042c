"""The layout of a Zarr chunk: a background value under patches, each of which is a .tzp."""

import math
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorzip import api
from tensorzip.container.header import DTYPES
from tensorzip.core import binary
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Box, Shape, box_shape, intersection, shifted
from tensorzip.errors import DamagedError, NewerVersionError
from tensorzip.lazy import check_fits_in_memory

MAGIC, VERSION = b"\x89TZC", 1
FORTRAN, BIG_ENDIAN = 1, 2
MOST_AXES = 64
PATCH_AXES = 5


class Patch(NamedTuple):
    box: Box
    mask: bytes
    """A .tzp of booleans: which samples of the box the patch sets. Empty for all of them."""
    samples: bytes

    def apply(self, array: np.ndarray) -> None:
        part, chosen = _view(array, self.box), self.chosen()
        part[chosen] = _decompressed(self.samples, part[chosen].shape, array.dtype)

    def chosen(self) -> Any:
        """An index into the box."""
        return _decompressed(self.mask, box_shape(self.box), np.dtype(bool)) if self.mask else ...


@dataclass(frozen=True)
class Chunk:
    shape: Shape
    background: np.ndarray
    """One sample, in this machine's byte order."""
    patches: tuple[Patch, ...] = ()

    def samples(self) -> np.ndarray:
        samples = np.full(self.shape, self.background[0])
        for patch in self.patches:
            patch.apply(samples)
        return samples

    def owners(self, area: Box) -> np.ndarray:
        """For each sample of an area, the number of the patch that sets it, or else -1."""
        owners = np.full(box_shape(area), -1, np.int32)
        for number in self.touching(area):
            patch = self.patches[number]
            common, chosen = intersection(area, patch.box), patch.chosen()
            chosen = chosen[shifted(common, patch.box)] if patch.mask else chosen
            _view(owners, shifted(common, area))[chosen] = number
        return owners

    def touching(self, area: Box) -> list[int]:
        return [
            number
            for number, patch in enumerate(self.patches)
            if all(
                a.start < b.stop and b.start < a.stop for a, b in zip(area, patch.box, strict=True)
            )
        ]

    def pack(self, flags: int) -> bytes:
        kind = DTYPES.index(self.background.dtype)
        parts = [
            MAGIC,
            binary.varints((VERSION, flags, kind, len(self.shape), *self.shape)),
            binary.samples(self.background),
            binary.varint(len(self.patches)),
        ]
        for box, mask, samples in self.patches:
            ends = [end for side in box for end in (side.start, side.stop)]
            parts += [binary.varints(ends), binary.blob(mask), binary.blob(samples)]
        body = b"".join(parts)
        return body + _checksum(body)

    @classmethod
    def parse(cls, data: bytes) -> tuple["Chunk", int]:
        if not data.startswith(MAGIC) or _checksum(data[:-4]) != data[-4:]:
            raise DamagedError("the chunk is damaged, or was not written by tensorzip")
        parser = Parser(data[len(MAGIC) : -4])
        if parser.varint() != VERSION:
            raise NewerVersionError("the chunk is of a later release: upgrade tensorzip")
        flags, dtype = parser.varint(FORTRAN | BIG_ENDIAN), DTYPES[parser.varint(len(DTYPES) - 1)]
        shape = tuple(parser.varint(least=1) for _ in range(parser.varint(MOST_AXES)))
        check_fits_in_memory(Variable((1, math.prod(shape)), dtype))
        background, patches = parser.samples(dtype, 1), []
        for _ in range(parser.varint(len(data))):
            box = tuple(slice(parser.varint(length), parser.varint(length)) for length in shape)
            require(all(side.start < side.stop for side in box), "an empty patch")
            patches.append(Patch(box, parser.blob(), parser.blob()))
        return cls(shape, background, tuple(patches)), flags


def _view(array: np.ndarray, box: Box) -> np.ndarray:
    """An index would give a copy of an array that has no axes."""
    return array[box] if box else array


def storable(shape: Shape) -> Shape:
    """A patch has 2 to PATCH_AXES axes: those of length 1 go, and the first ones merge."""
    long = [length for length in shape if length > 1]
    extra = max(len(long) - PATCH_AXES, 0)
    merged = (math.prod(long[: extra + 1]), *long[extra + 1 :])
    return merged if len(merged) > 1 else (1, *merged)


def _decompressed(data: bytes, shape: Shape, dtype: np.dtype) -> np.ndarray:
    samples = api.decompress(data)
    require((samples.shape, samples.dtype) == (storable(shape), dtype), "a patch's shape")
    return samples.reshape(shape)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
