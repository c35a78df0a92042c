"""Exceptions: single samples that are stored exactly, since their approximation will not do."""

import math

import numpy as np

from tensorzip.codec.exact import decode_exact, encode_exact
from tensorzip.codec.kernels.arrays import read_integers, write_integers
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core import binary
from tensorzip.core.binary import Parser, require
from tensorzip.core.regions import Box, Shape
from tensorzip.core.versions import Version


def pack_exceptions(plane: np.ndarray, indices: np.ndarray) -> bytes:
    """`indices` are flat and rising."""
    if not len(indices):
        return b""
    gaps = indices - np.concatenate(([0], indices[:-1] + 1))
    values = plane[np.unravel_index(indices, plane.shape)]
    writer = new_writer()
    write_integers(writer, gaps, "scalar")
    return binary.varint(len(indices)) + binary.blob(writer.finish()) + encode_exact(values)


def restore_exceptions(
    data: bytes, shape: Shape, box: Box, out: np.ndarray, version: Version
) -> None:
    """Write those inside `box` of a plane of `shape` to `out`, which has the box's shape."""
    parser, size = Parser(data), math.prod(shape)
    count = parser.varint(size, 1)
    reader = new_reader(parser.blob(), version)
    gaps = read_integers(reader, (count,), "scalar")
    reader.finish()
    indices = np.cumsum(gaps + 1, dtype=np.int64) - 1
    require(gaps.min() >= 0 and indices[-1] < size, "an exception lies outside its brick")
    values = decode_exact(parser.rest(), (count,), out.dtype, version)
    if out.shape == shape:
        out[np.unravel_index(indices, shape)] = values
        return
    places = np.array(np.unravel_index(indices, shape)) - [[side.start] for side in box]
    inside = ((places >= 0) & (places < np.array(out.shape)[:, None])).all(axis=0)
    out[tuple(places[:, inside])] = values[inside]
