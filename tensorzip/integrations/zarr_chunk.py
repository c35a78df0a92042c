"""The bytes of one Zarr chunk, for both Zarr codecs.

A chunk is a background value under patches, each of which is a .tzp. The background stands for
Zarr's padding, which therefore costs nothing and does not count toward an RMSE. A partial write
adds a patch and leaves the older ones as they are, so no sample is approximated twice.
"""

import io
import math
import zlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tensorzip import api
from tensorzip.container.header import DTYPES
from tensorzip.core import binary
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Box, Shape, box_shape
from tensorzip.core.settings import Settings
from tensorzip.errors import ArgumentError, DamagedError, NewerVersionError
from tensorzip.lazy import check_fits_in_memory
from tensorzip.parallel.workers import Workers

NAME = "tensorzip"
OPTIONS = ("max_error", "rmse", "max_rel_error", "effort", "fill_value")
MAGIC, VERSION = b"\x89TZC", 1
FORTRAN, BIG_ENDIAN = 1, 2
MOST_AXES = 64
PATCH_AXES = 5
LOSSLESS = Settings(max_error=0.0)


def chunk_settings(options: dict[str, Any]) -> Settings:
    if unknown := sorted(set(options) - set(OPTIONS)):
        raise ArgumentError(
            f"the Zarr codec takes {', '.join(OPTIONS)}, not {unknown[0]}; "
            "its targets are absolute or for each sample, as a chunk does not know the array"
        )
    settings = Settings.of(**options)
    if settings.rules:
        raise ArgumentError("the Zarr codec serves one array, so each target is one number")
    if settings.max_error is None and settings.target is None:
        raise ArgumentError(
            "the Zarr codec needs max_error or rmse, in the array's units, or max_rel_error"
        )
    if not all(map(math.isfinite, settings.fill_value)):
        # They are always kept, and JSON has no way to write them.
        return replace(settings, fill_value=tuple(filter(math.isfinite, settings.fill_value)))
    return settings


def check_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf" or dtype.newbyteorder("=") not in DTYPES:
        raise ArgumentError(f"the Zarr codec stores real numbers, not {dtype}; use another codec")


class DecodedChunk(np.ndarray):
    """Samples that remember the chunk they came from.

    For a partial write Zarr decodes a chunk, copies it, assigns to the copy and encodes that.
    This class is how the encoder learns that some of those samples are approximations already.
    """

    origin: "_Origin | None"

    def __array_finalize__(self, parent: Any) -> None:
        self.origin = getattr(parent, "origin", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """The result of arithmetic is new data."""
        return array[()] if return_scalar else array.view(np.ndarray)


class _Patch(NamedTuple):
    box: Box
    mask: bytes
    """A .tzp of booleans: which samples of the box the patch sets. Empty for all of them."""
    samples: bytes

    def view(self, array: np.ndarray) -> np.ndarray:
        return array[self.box] if self.box else array

    def chosen(self) -> Any:
        """An index into the box."""
        return _decompressed(self.mask, box_shape(self.box), np.dtype(bool)) if self.mask else ...


@dataclass(frozen=True)
class _Chunk:
    shape: Shape
    background: np.ndarray
    """One sample, in this machine's byte order."""
    patches: tuple[_Patch, ...] = ()

    def samples(self) -> np.ndarray:
        samples = np.full(self.shape, self.background[0])
        for patch in self.patches:
            part, chosen = patch.view(samples), patch.chosen()
            part[chosen] = _decompressed(patch.samples, part[chosen].shape, samples.dtype)
        return samples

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
    def parse(cls, data: bytes) -> tuple["_Chunk", int]:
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
            patches.append(_Patch(box, parser.blob(), parser.blob()))
        return cls(shape, background, tuple(patches)), flags


class _Origin(NamedTuple):
    chunk: _Chunk
    samples: np.ndarray
    """As they were decoded, since a second decode may round differently."""
    target: str


def encode_chunk(array: np.ndarray, settings: Settings) -> bytes:
    check_dtype(array.dtype)
    if not array.size:
        raise ArgumentError(f"a chunk must have no empty axis, not shape {array.shape}")
    samples = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    origin = array.origin if isinstance(array, DecodedChunk) else None
    target = _target_text(settings)
    if origin and origin.target == target and _are_alike(origin.samples, samples):
        chunk = _rewritten(origin, samples, settings)
    else:
        chunk = _written(samples, settings, target)
    big_endian = array.dtype.str.startswith(">")
    return chunk.pack(FORTRAN * np.isfortran(array) | BIG_ENDIAN * big_endian)


def decode_chunk(data: bytes, settings: Settings) -> DecodedChunk:
    """The samples, with the shape, memory order and byte order that the encoder was given.

    A chunk that does not name its target is taken to have that of `settings`.
    """
    chunk, flags = _Chunk.parse(data)
    dtype = chunk.background.dtype.newbyteorder(">" if flags & BIG_ENDIAN else "<")
    samples = chunk.samples()
    decoded = samples.astype(dtype, order="F" if flags & FORTRAN else "C").view(DecodedChunk)
    named = chunk.patches and api.open_container(chunk.patches[-1].samples).header.settings
    decoded.origin = _Origin(chunk, samples, named or _target_text(settings))
    return decoded


def _target_text(settings: Settings) -> str:
    """What a patch records of its settings. Chunks are compared by it, so its form is fixed."""
    options = replace(settings, fill_value=()).changed()
    return " ".join(f"{name}={value}" for name, value in sorted(options.items()))


def _are_alike(one: np.ndarray, other: np.ndarray) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)


def _written(samples: np.ndarray, settings: Settings, target: str) -> _Chunk:
    """Padding always reaches the last corner; what a partial write left empty reaches either."""
    flat = samples.reshape(-1)
    background, box = min(
        ((corner, _bounds(_differs(samples, corner))) for corner in (flat[-1:], flat[:1])),
        key=lambda each: -1 if each[1] is None else math.prod(box_shape(each[1])),
    )
    if box is None:
        return _Chunk(samples.shape, background)
    patch = _Patch(box, b"", _compressed(samples[box], settings, target))
    return _Chunk(samples.shape, background, (patch,))


def _rewritten(origin: _Origin, samples: np.ndarray, settings: Settings) -> _Chunk:
    old, before, target = origin
    changed = _differs(samples, before)
    box = _bounds(changed)
    if box is None:
        return old
    owners = np.full(old.shape, -1, np.int32)
    for number, patch in enumerate(old.patches):
        patch.view(owners)[patch.chosen()] = number
    chosen = changed[box] | (owners[box] < 0)
    if chosen.all():
        new = _Patch(box, b"", _compressed(samples[box], settings, target))
    else:
        mask = _compressed(chosen, LOSSLESS, "")
        new = _Patch(box, mask, _compressed(samples[box][chosen], settings, target))
    showing = np.unique(owners[~changed])
    patches = (*(old.patches[number] for number in showing[showing >= 0]), new)
    if len(patches) > 1 and sum(len(p.mask) + len(p.samples) for p in patches) > samples.nbytes:
        return _written(samples, LOSSLESS, target)
    return replace(old, patches=patches)


def _differs(samples: np.ndarray, other: np.ndarray) -> np.ndarray:
    """By their bits, so that NaN equals itself."""
    bits = f"u{samples.itemsize}"
    return (samples.view(bits) != other.view(bits)).reshape(samples.shape)


def _bounds(mask: np.ndarray) -> Box | None:
    if not mask.any():
        return None
    axes = set(range(mask.ndim))
    found = (np.flatnonzero(mask.any(axis=tuple(axes - {axis}))) for axis in range(mask.ndim))
    return tuple(slice(int(places[0]), int(places[-1]) + 1) for places in found)


def _storable(shape: Shape) -> Shape:
    """A patch has 2 to PATCH_AXES axes: those of length 1 go, and the first ones merge."""
    long = [length for length in shape if length > 1]
    extra = max(len(long) - PATCH_AXES, 0)
    merged = (math.prod(long[: extra + 1]), *long[extra + 1 :])
    return merged if len(merged) > 1 else (1, *merged)


def _compressed(samples: np.ndarray, settings: Settings, label: str) -> bytes:
    from tensorzip.encoder.job import encode
    from tensorzip.integrations.markers import likely_markers

    if settings.max_error != 0:
        settings = replace(settings, fill_value=settings.fill_value + likely_markers(samples))
    stream = io.BytesIO()
    source = api.array_source(np.reshape(samples, _storable(samples.shape)))
    encode(source, stream, settings, Workers(), label=label)
    return stream.getvalue()


def _decompressed(data: bytes, shape: Shape, dtype: np.dtype) -> np.ndarray:
    samples = api.decompress(data)
    require((samples.shape, samples.dtype) == (_storable(shape), dtype), "a patch's shape")
    return samples.reshape(shape)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
