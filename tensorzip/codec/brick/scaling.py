"""Scales that vary along the axes of a plane, so that one step suits loud and quiet parts alike."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from tensorzip.codec.exact import decode_exact, encode_exact
from tensorzip.core import binary
from tensorzip.core.binary import Parser, require
from tensorzip.core.regions import Box, Shape, whole
from tensorzip.core.versions import Version

CODES_PER_OCTAVE = 32
LARGEST_CODE = 1000 * CODES_PER_OCTAVE


@dataclass(frozen=True)
class Scaling:
    """A plane's values are its tiles × the product of the axes' scales, plus its offsets."""

    axis: int
    """The axis that the offsets lie along. It is the first axis if nothing varies."""
    codes: dict[int, np.ndarray]
    """For `axis` and any others, the logarithm of each index's scale, or of one scale for all."""
    levels: np.ndarray
    """An offset is its level plus a half, times its scale along `axis`. It is never zero."""

    def scales(self, box: Box, work: type) -> np.ndarray:
        """The scales inside `box`, in a shape that broadcasts to it."""
        factors = (_along(axis, scales_of(codes), box) for axis, codes in self.codes.items())
        return functools.reduce(np.multiply, (factor.astype(work) for factor in factors))

    def offsets(self, box: Box, work: type) -> np.ndarray:
        offsets = (self.levels + 0.5) * scales_of(self.codes[self.axis])
        return _along(self.axis, offsets, box).astype(work)

    def pack(self) -> bytes:
        parts = [binary.varints((len(self.codes), self.axis))]
        for axis, codes in self.codes.items():
            parts += [binary.varints((axis, len(codes))), binary.blob(encode_exact(codes))]
        return b"".join(parts) + binary.blob(encode_exact(self.levels))

    @classmethod
    def parse(cls, parser: Parser, shape: Shape, version: Version) -> Self:
        count, axis, codes = parser.varint(len(shape)), parser.varint(), {}
        for _ in range(count):
            each, length = parser.varint(len(shape) - 1), parser.varint()
            require(length in (1, shape[each]), "the length of a brick's scales")
            codes[each] = decode_exact(parser.blob(), (length,), np.dtype(np.int16), version)
        require(axis in codes, "a brick's offsets have no scales")
        levels = decode_exact(parser.blob(), codes[axis].shape, np.dtype(np.int64), version)
        return cls(axis, codes, levels)


def scale_codes(scales: np.ndarray) -> np.ndarray:
    """The codes of the largest scales that do not exceed `scales`."""
    codes = np.floor(np.log2(scales) * CODES_PER_OCTAVE)
    return np.clip(codes, -LARGEST_CODE, LARGEST_CODE).astype(np.int16)


def scales_of(codes: np.ndarray) -> np.ndarray:
    return np.exp2(codes / CODES_PER_OCTAVE)


def along(axis: int, values: np.ndarray, shape: Shape) -> np.ndarray:
    """One value for each index of an axis, or one for all, shaped to broadcast to `shape`."""
    return _along(axis, values, whole(shape))


def _along(axis: int, values: np.ndarray, box: Box) -> np.ndarray:
    part = values if len(values) == 1 else values[box[axis]]
    return part.reshape([-1 if each == axis else 1 for each in range(len(box))])
