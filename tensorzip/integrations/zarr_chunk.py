"""The bytes of one Zarr chunk, for both Zarr codecs.

A chunk is a background value under patches, each of which is a .tzp. The background stands for
Zarr's padding, which therefore costs nothing and does not count toward an RMSE. A partial write
adds a patch and leaves the older ones as they are, so no sample is approximated twice.
"""

import io
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensorzip import api
from tensorzip.container.header import DTYPES
from tensorzip.core.regions import Box, box_shape, shifted
from tensorzip.core.settings import Settings
from tensorzip.errors import ArgumentError
from tensorzip.integrations.patches import BIG_ENDIAN, FORTRAN, Chunk, Patch, storable
from tensorzip.integrations.recent import Recent
from tensorzip.parallel.workers import Workers

NAME = "tensorzip"
OPTIONS = ("max_error", "rmse", "max_rel_error", "effort", "fill_value")
REWRITES_BYTES = 256 << 20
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


class _Origin(NamedTuple):
    chunk: Chunk
    samples: np.ndarray
    """As they were decoded, since a second decode may round differently."""
    target: str
    data: bytes


class _Rewrite(NamedTuple):
    chunk: Chunk
    flags: int
    before: np.ndarray
    """The samples without the last patch."""


_rewrites = Recent[_Rewrite](REWRITES_BYTES)
"""A chunk that was written in part is likely to be next. It then needs only one patch decoded."""


def encode_chunk(array: np.ndarray, settings: Settings) -> bytes:
    check_dtype(array.dtype)
    if not array.size:
        raise ArgumentError(f"a chunk must have no empty axis, not shape {array.shape}")
    samples = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    origin = array.origin if isinstance(array, DecodedChunk) else None
    target = _target_text(settings)
    flags = FORTRAN * np.isfortran(array) | BIG_ENDIAN * array.dtype.str.startswith(">")
    if not (origin and origin.target == target and _are_alike(origin.samples, samples)):
        return _written(samples, settings, target).pack(flags)
    chunk = _rewritten(origin, samples, settings)
    if chunk is origin.chunk:
        return chunk.pack(flags)
    _rewrites.drop(origin.data)
    data = chunk.pack(flags)
    if len(chunk.patches) > 1:
        _rewrites.put(data, _Rewrite(chunk, flags, origin.samples), samples.nbytes + 2 * len(data))
    return data


def decode_chunk(data: bytes, settings: Settings) -> DecodedChunk:
    """The samples, with the shape, memory order and byte order that the encoder was given.

    A chunk that does not name its target is taken to have that of `settings`.
    """
    if known := _rewrites.get(data):
        chunk, flags, samples = known.chunk, known.flags, known.before.copy()
        chunk.patches[-1].apply(samples)
    else:
        chunk, flags = Chunk.parse(data)
        samples = chunk.samples()
    dtype = chunk.background.dtype.newbyteorder(">" if flags & BIG_ENDIAN else "<")
    decoded = samples.astype(dtype, order="F" if flags & FORTRAN else "C").view(DecodedChunk)
    named = chunk.patches and api.open_container(chunk.patches[-1].samples).header.settings
    decoded.origin = _Origin(chunk, samples, named or _target_text(settings), data)
    return decoded


def _target_text(settings: Settings) -> str:
    """What a patch records of its settings. Chunks are compared by it, so its form is fixed."""
    options = replace(settings, fill_value=()).changed()
    return " ".join(f"{name}={value}" for name, value in sorted(options.items()))


def _are_alike(one: np.ndarray, other: np.ndarray) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)


def _written(samples: np.ndarray, settings: Settings, target: str) -> Chunk:
    """Padding always reaches the last corner; what a partial write left empty reaches either."""
    flat = samples.reshape(-1)
    background, box = min(
        ((corner, _bounds(_differs(samples, corner))) for corner in (flat[-1:], flat[:1])),
        key=lambda each: -1 if each[1] is None else math.prod(box_shape(each[1])),
    )
    if box is None:
        return Chunk(samples.shape, background)
    patch = Patch(box, b"", _compressed(samples[box], settings, target))
    return Chunk(samples.shape, background, (patch,))


def _rewritten(origin: _Origin, samples: np.ndarray, settings: Settings) -> Chunk:
    old, before, target, _ = origin
    changed = _differs(samples, before)
    box = _bounds(changed)
    if box is None:
        return old
    # Only a patch that the box touches can become hidden, so the rest of the chunk is left alone.
    touched = old.touching(box)
    area = _around([box, *(old.patches[number].box for number in touched)])
    owners = old.owners(area)
    chosen = changed[box] | (owners[shifted(box, area)] < 0)
    if chosen.all():
        new = Patch(box, b"", _compressed(samples[box], settings, target))
    else:
        mask = _compressed(chosen, LOSSLESS, "")
        new = Patch(box, mask, _compressed(samples[box][chosen], settings, target))
    hidden = set(touched) - set(np.flatnonzero(np.bincount(owners[~changed[area]] + 1)[1:]))
    patches = (*(each for number, each in enumerate(old.patches) if number not in hidden), new)
    if len(patches) > 1 and sum(len(p.mask) + len(p.samples) for p in patches) > samples.nbytes:
        return _written(samples, LOSSLESS, target)
    return replace(old, patches=patches)


def _differs(samples: np.ndarray, other: np.ndarray) -> np.ndarray:
    """By their bits, so that NaN equals itself."""
    bits = f"u{samples.itemsize}"
    return (samples.view(bits) != other.view(bits)).reshape(samples.shape)


def _bounds(mask: np.ndarray) -> Box | None:
    """Each axis is searched only within the bounds of those before it."""
    box: Box = ()
    for axis in range(mask.ndim):
        places = np.flatnonzero(mask[box].any(axis=tuple(set(range(mask.ndim)) - {axis})))
        if not places.size:
            return None
        box += (slice(int(places[0]), int(places[-1]) + 1),)
    return box if box or mask else None


def _around(boxes: list[Box]) -> Box:
    return tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*boxes, strict=True)
    )


def _compressed(samples: np.ndarray, settings: Settings, label: str) -> bytes:
    from tensorzip.encoder.job import encode
    from tensorzip.integrations.markers import likely_markers

    if settings.max_error != 0:
        settings = replace(settings, fill_value=settings.fill_value + likely_markers(samples))
    stream = io.BytesIO()
    source = api.array_source(np.reshape(samples, storable(samples.shape)))
    encode(source, stream, settings, Workers(), label=label)
    return stream.getvalue()
