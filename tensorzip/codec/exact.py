"""Bit-exact coding of an array of any dtype, in integer arithmetic."""

import math
import zlib
from functools import lru_cache

import numpy as np

from tensorzip.codec.kernels import arrays, labels, predict
from tensorzip.codec.kernels.codes import flip, probed_bits
from tensorzip.codec.kernels.memory import joined
from tensorzip.codec.kernels.predictor_fit import fit_weights
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core import binary
from tensorzip.core.binary import Bytes, Parser, require
from tensorzip.core.regions import Shape
from tensorzip.core.versions import Version

PLAIN, CONSTANT, LABELS, PREDICTED, PREDICTED_IN_PALETTE = range(5)
PREDICTED_BITS = 24
"""Lower bits than these are close to noise, and are deflated instead."""
LARGEST_PALETTE = 1 << 16
LEAST_RECURRING = 32
"""Among 4,096 samples from the largest palette, about four times as many values recur."""
CACHED_SAMPLES = 1 << 15
LEAST_FITTED = 256
"""In fewer samples than this, a fitted predictor gains less than its weights cost."""
FEW_SAMPLES = 1 << 12
PROBES = 400
SURE_SHARE = 0.65
"""An exact array takes at least this share of the bits of its neighbours' differences."""


def encode_exact(values: np.ndarray) -> bytes:
    codes = _ordered(values)
    least, greatest = int(codes.min()), int(codes.max())
    if least == greatest:
        return bytes([CONSTANT]) + binary.samples(values.reshape(-1)[:1])
    coded = _encode_varying(_as_volume(codes), least, greatest)
    return coded if len(coded) <= values.nbytes else bytes([PLAIN]) + binary.samples(values)


def decode_exact(data: Bytes, shape: Shape, dtype: np.dtype, version: Version) -> np.ndarray:
    parser, count = Parser(data), math.prod(shape)
    method = parser.varint(PREDICTED_IN_PALETTE)
    if method in (PLAIN, CONSTANT):
        values = parser.samples(dtype, count if method == PLAIN else 1)
        return values.reshape(shape) if method == PLAIN else np.broadcast_to(values[0], shape)
    unsigned, volume = np.dtype(f"u{dtype.itemsize}"), _volume_shape(shape)
    if method == PREDICTED:
        least = unsigned.type(parser.varint(np.iinfo(unsigned).max))
        return _from_ordered(
            _decode_wide(parser, volume, unsigned, version) + least, dtype
        ).reshape(shape)
    palette = _decode_palette(parser, unsigned, count)
    if method == LABELS:
        indices, reader = np.empty(volume, np.intc), new_reader(parser.view(), version)
        labels.read_labels(reader, indices, len(palette) - 1)
        reader.finish()
    else:
        indices = _decode_predicted(parser, volume, len(palette) - 1, version)
    return _from_ordered(palette, dtype)[indices].reshape(shape)


def least_exact_size(values: np.ndarray) -> float:
    """A quick, low estimate of an array's exact size, from second differences at a few places.

    It tells where coding the array exactly, to see whether that is smaller, would be in vain.
    """
    steps = [axis for axis, side in enumerate(values.shape) if side > 2]
    if not steps:
        return 0.0
    if values.size <= FEW_SAMPLES:
        return _least_size_of_few(values, steps)
    codes = _ordered(values[_probes(values.shape)]).astype(np.ulonglong)
    return SURE_SHARE * probed_bits(codes, np.sort(codes, axis=None)) * values.size / 8


def _least_size_of_few(values: np.ndarray, steps: list[int]) -> float:
    """Only floats that seldom recur are sure to be dear. Anything else is worth a try."""
    codes = _ordered(values)
    if values.dtype.kind != "f" or 4 * len(distinct(codes)) < 3 * values.size:
        return 0.0
    wide = codes.astype(np.float64)
    differences = (np.diff(wide, order, axis) for axis in steps for order in (1, 2))
    bits = min(float(np.log2(1 + 2 * np.abs(each)).sum()) / each.size for each in differences)
    # Low bytes that are all zero, as those of whole numbers, deflate to nothing.
    used = int(np.bitwise_or.reduce(values.view(codes.dtype), axis=None))
    return SURE_SHARE * max(bits - (used & -used).bit_length(), 0) * values.size / 8


@lru_cache(64)
def _probes(shape: Shape) -> tuple[np.ndarray, ...]:
    """An index that gives three neighbours × each axis that has as many × PROBES."""
    random = np.random.default_rng(0)
    places = [random.integers(side - 2 if side > 2 else side, size=PROBES) for side in shape]
    steps = np.arange(3)[:, None, None] * np.eye(len(shape), dtype=int)[np.greater(shape, 2)]
    return tuple(place + steps[..., axis, None] for axis, place in enumerate(places))


def _run_statistics(values: np.ndarray) -> tuple[int, int]:
    """On some rows, how many neighbours differ, and how many of those start a run."""
    rows = values.reshape(-1, values.shape[-1]) if values.shape[-1] >= 8 else values.reshape(1, -1)
    rows = rows[:: max(1, len(rows) // 500) | 1, : 1 << 16]
    same = rows[:, 1:] == rows[:, :-1]
    edge = ~same[:, :-2]
    return int(edge.sum()), int((edge & same[:, 1:-1] & same[:, 2:]).sum())


def _encode_varying(codes: np.ndarray, least: int, greatest: int) -> bytes:
    if len(set(codes.reshape(-1)[:: max(1, codes.size // 64)].tolist())) <= 2:
        # A mask needs no sorting to find its palette.
        upper = codes == greatest
        if (upper | (codes == least)).all():
            return _encode_labels(np.array([least, greatest], codes.dtype), upper.astype(np.intc))
    edges, lasting = _run_statistics(codes)
    blocky = lasting >= 0.4 * edges
    thinned = codes.reshape(-1)[:: max(1, codes.size // 4096) | 1]
    some, counts = np.unique(thinned, return_counts=True)
    # A palette pays where few values recur and have gaps between them.
    gaps = np.count_nonzero(np.diff(some) > 1)
    sparse = 4 * len(some) < min(codes.size, 4096) * 3 and 10 * gaps > 9 * (len(some) - 1)
    scattered = len(some) <= 32 and int(some[-1]) - int(some[0]) > 8 * len(some)
    # So it may with many, as where 16-bit counts are stored as floats.
    widened = greatest - least > LARGEST_PALETTE and np.count_nonzero(counts > 1) > LEAST_RECURRING
    if blocky or sparse or scattered or widened:
        palette = distinct(codes)
        if len(palette) <= LARGEST_PALETTE and (
            blocky or sparse or scattered or _is_worth_storing(palette, codes.size)
        ):
            indices = _places_in(palette, codes)
            if blocky:
                return _encode_labels(palette, indices)
            coded = _encode_predicted(indices, len(palette) - 1)
            return bytes([PREDICTED_IN_PALETTE]) + _pack_palette(palette) + coded
    offsets = codes - codes.dtype.type(least)
    return joined(
        bytes([PREDICTED]), binary.varint(least), *_encode_wide(offsets, greatest - least)
    )


def distinct(codes: np.ndarray) -> np.ndarray:
    """np.unique fills a hash table, which takes many times as long as this."""
    ordered = np.sort(codes, axis=None, kind="stable" if codes.itemsize == 1 else None)
    return ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))]


def _is_worth_storing(palette: np.ndarray, count: int) -> bool:
    """An entry costs about the bits of its gap and a byte. Each sample saves the former."""
    bits = math.log2(np.median(np.diff(palette)))
    return bits * count > 2 * (bits + 8) * len(palette)


def _places_in(palette: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A hash table finds nearly all of them, and the far slower bisection only the rest."""
    bits = min(len(palette).bit_length() + 4, codes.size.bit_length())
    factor = np.uint64(0x9E3779B97F4A7C15)

    def slots(values: np.ndarray) -> np.ndarray:
        return (values.astype(np.uint64) * factor >> np.uint64(64 - bits)).view(np.int64)

    table = np.zeros(1 << bits, np.intc)
    table[slots(palette)] = np.arange(len(palette))
    flat, places = codes.reshape(-1), np.empty(codes.size, np.intc)
    for start in range(0, codes.size, CACHED_SAMPLES):
        part = flat[start : start + CACHED_SAMPLES]
        found = table.take(slots(part))
        missed = np.flatnonzero(palette.take(found) != part)
        found[missed] = np.searchsorted(palette, part[missed])
        places[start : start + CACHED_SAMPLES] = found
    return places.reshape(codes.shape)


def _encode_labels(palette: np.ndarray, indices: np.ndarray) -> bytes:
    writer = new_writer()
    labels.write_labels(writer, indices)
    return bytes([LABELS]) + _pack_palette(palette) + writer.finish()


def _pack_palette(palette: np.ndarray) -> bytes:
    return binary.varints([len(palette), int(palette[0]), *np.diff(palette).tolist()])


def _decode_palette(parser: Parser, dtype: np.dtype, most: int) -> np.ndarray:
    count, largest = parser.varint(min(most, LARGEST_PALETTE), 1), np.iinfo(dtype).max
    return np.cumsum(np.array([parser.varint(largest) for _ in range(count)], dtype), dtype=dtype)


def _low_bytes(top: int) -> int:
    return max(0, -(-(top.bit_length() - PREDICTED_BITS) // 8))


def _encode_wide(values: np.ndarray, top: int) -> list[bytes]:
    low, parts = _low_bytes(top), [binary.varint(top)]
    if low:
        little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
        planes = little.reshape(-1, 1).view(np.uint8)[:, :low].T
        parts.append(binary.blob(zlib.compress(np.ascontiguousarray(planes).data, 1)))
    return [*parts, _encode_predicted((values >> 8 * low).astype(np.intc), top >> 8 * low)]


def _decode_wide(parser: Parser, shape: Shape, dtype: np.dtype, version: Version) -> np.ndarray:
    top = parser.varint(np.iinfo(dtype).max)
    low = _low_bytes(top)
    size = low * math.prod(shape)
    planes = binary.inflate(parser.view(parser.varint()), size) if low else b""
    require(len(planes) == size, "low bytes are missing")
    values = _decode_predicted(parser, shape, top >> 8 * low, version).astype(dtype)
    for plane in np.frombuffer(planes, np.uint8).reshape(low, *shape)[::-1]:
        values = values << 8 | plane
    return values


def _encode_predicted(values: np.ndarray, top: int) -> bytes:
    """`values` is overwritten."""
    values = np.ascontiguousarray(values)
    weights = np.zeros((2, len(predict.NEIGHBOURS)), np.longlong)
    if values.size >= LEAST_FITTED:
        weights[0] = fit_weights(values[:1])
        weights[1] = fit_weights(values) if len(values) > 1 else 0
    predict.convert(values, weights, top, False)
    writer = new_writer()
    arrays.write_integers(writer, values, "residual")
    return joined(*map(binary.signed, weights.reshape(-1).tolist()), writer.finish())


def _decode_predicted(parser: Parser, shape: Shape, top: int, version: Version) -> np.ndarray:
    taps = len(predict.NEIGHBOURS)
    weights = np.array([parser.signed(predict.WEIGHT_LIMIT) for _ in range(2 * taps)], np.longlong)
    reader = new_reader(parser.view(), version)
    values = arrays.read_integers(reader, shape, "residual")
    reader.finish()
    predict.convert(values, weights.reshape(2, taps), top, True)
    return values


def _volume_shape(shape: Shape) -> Shape:
    """The last two axes that are longer than 1, and all before them as one."""
    sides = [1, 1, *(side for side in shape if side > 1)]
    return (math.prod(sides[:-2]), *sides[-2:])


def _as_volume(values: np.ndarray) -> np.ndarray:
    return values.reshape(_volume_shape(values.shape))


def _ordered(values: np.ndarray) -> np.ndarray:
    """The bits as unsigned integers that sort as the values do."""
    bits = values.view(f"u{values.itemsize}")
    return _flipped(bits, *_flipped_bits(values.dtype))


def _from_ordered(codes: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return _flipped(codes, *_flipped_bits(dtype)[::-1]).view(dtype)


def _flipped_bits(dtype: np.dtype) -> tuple[int, int]:
    """Those of a positive and of a negative sample: its sign, and the rest of a negative float."""
    sign = (dtype.kind in "if") << 8 * dtype.itemsize - 1
    return sign, 2 * sign - 1 if dtype.kind == "f" else sign


def _flipped(bits: np.ndarray, if_clear: int, if_set: int) -> np.ndarray:
    out, is_plain = np.empty(bits.shape, bits.dtype), bits.flags.c_contiguous and bits.flags.aligned
    flip(bits if is_plain else bits.copy(), out.reshape(-1), if_clear, if_set)
    return out
