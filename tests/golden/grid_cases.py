"""How each golden file of the grid method was made. test_grid_files.py checks what they hold."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numcodecs
import numpy as np
from container.parts import Parts
from encoder.cases import blobs
from golden.files import golden
from golden.invalid_cases import edited, flipped, with_filter, with_header
from golden.valid_cases import DOUBLE, SINGLE, array, video, waves, with_holes
from teaching.grid_stream import FixedTable
from teaching.grids import read_core, row_after

from tensorzip.codec.brick.header import BrickHeader
from tensorzip.codec.brick.samples import BrickSamples
from tensorzip.core import binary
from tensorzip.core.versions import VERSIONS


def fastest(make, *arguments, **options):
    """Even where the exact method would be smaller."""
    with mock.patch.object(BrickSamples, "or_exact", lambda samples, coded: coded):
        return make(*arguments, **options, effort="fastest")


def patchy():
    """Tiles that are empty, smooth, and rough. Spikes come where nothing is expected."""
    values = blobs((18, 35, 50)) + np.cos(2.9 * np.arange(50)) * (np.arange(35) < 16)[:, None] / 9
    values[:, 16:, :32] = values.mean()
    values[16:, :16, 48:] += np.random.default_rng(0).random((2, 16, 2))
    return np.rint(100 * values + 20).astype("u1")


def channels():
    noise = np.random.default_rng(3).normal(0, 1, (3, 20, 24))
    values = waves(noise.shape) + noise * np.array([0.01, 1, 30])[:, None, None]
    values[0, 4, 5] = 1e5
    return values.astype("f4")


def cases():
    volume, signed = waves((5, 18, 21)), np.sinh(waves((6, 9, 11), scale=12) - 6)
    makers = {
        "1_axis": partial(array, waves((300,)), psnr=45),
        "2_axes": partial(array, waves((33, 17), "i2", 3000), psnr=50),
        "4_axes": partial(array, waves((17, 3, 4, 18), "u2", 999), psnr=42),
        "5_axes": partial(array, waves((4, 3, 2, 5, 16), "f2"), psnr=42),
        "6_axes": partial(array, waves((3, 2, 4, 1, 5, 7)), psnr=42),
        "short_last_axis": partial(array, waves((19, 19, 3)), psnr=42),
        "runs": partial(array, patchy(), psnr=46),
        "bricks": partial(array, volume, brick=(3, 10, 21), psnr=40),
        "low_bits": partial(array, waves((3, 5, 17), noise=1), psnr=100),
        "rgba": partial(video, "RGBA", (3, 7, 18), psnr=38),
        "yuv420": partial(video, "YUV", (12, 13, 18), (2, 2), psnr=38),
        "holes": partial(array, with_holes(volume, np.nan, np.inf), psnr=40),
        "corrections": partial(array, volume, psnr=25, max_error=4),
        "scalings": partial(array, channels(), noise=1),
    }
    for name, make in makers.items():
        yield f"grid_{name}", SINGLE, partial(fastest, make)
    yield "grid_double", DOUBLE, partial(fastest, array, waves((3, 9, 17), "f8"), psnr=112)
    yield "grid_logarithms", 16 * SINGLE, partial(fastest, array, signed, max_rel_error=0.02)
    # The loudest tile, with the values on both sides of the wrap.
    widest = (1, 24, 0, 2**32 - 3, 2**32 - 2, 2**32 - 1, 2**32 + 7, *range(12))
    yield "grid_widest", DOUBLE, lambda: one_row(stream_of(with_tables(widest)))
    yield "grid_extended", DOUBLE, lambda: one_row(stream_of(with_tables(EXTENDED)))


def chunk():
    """A Zarr chunk, and the array that it decodes to."""
    codec = numcodecs.get_codec({"id": "tensorzip", "rmse": 1, "effort": "fastest"})
    data = codec.encode(with_holes(waves((6, 17, 20)), np.nan))
    return data, codec.decode(data)


EXTENDED = (1, 0, 16 - row_after(2 * (128 // np.arange(1, 17) ** 2)).live, *range(16))
"""A depth, the least loudness, the longest extension, and the levels."""


def with_tables(values):
    """Each value of a tile of one row, after the table and the shift that it is read with."""
    pairs, left = [], list(values)

    def value(table, shift=0):
        pairs.append(((table, shift), left.pop(0)))
        return pairs[-1][1] % 2**32

    read_core(SimpleNamespace(value=value), (1, 1, 1, 16), 0)
    assert not left
    return pairs


def stream_of(pairs, last_states=(0,) * 8, spare_bits=0):
    """The grid stream of any values, valid or not."""
    fields, states = [(0, spare_bits)], list(last_states)
    for (index, shift), value in reversed(pairs):
        table, following = FixedTable(index), states.pop() + 1024
        symbol = min(value >> shift, table.escape)
        if symbol == table.escape:
            excess = (value >> shift) - symbol + 1
            fields += [(excess, excess.bit_length() - 1), (excess.bit_length() - 1, 5)]
        for state, rank in enumerate(table.ranks):
            count = 11 - rank.bit_length()
            if table.symbols[state] == symbol and following >> count == rank:
                fields += [(following, count), (value, shift)]
                states.insert(0, state)
    bits = 1
    for value, count in [*((state, 10) for state in states), *reversed(fields)]:
        bits = bits << count | value % (1 << count)
    return bits.to_bytes((bits.bit_length() + 7) // 8, "little")


def with_grid(stream, shape, dtype="f8"):
    """A file of one brick, whose samples are the stream's values in steps."""
    extrema, centres = np.array([[-1e11, 1e11]], dtype), np.zeros(1, dtype)
    header = BrickHeader(extrema, centres, 0, double=dtype == "f8")
    parts = Parts.of(golden("grid_1_axis")).with_variable(shape=shape, dtype=centres.dtype)
    brick = b"\7" + header.pack() + binary.blob(stream)
    return parts.with_partition(brick=shape).with_payload(brick)


def one_row(stream):
    return with_grid(stream, (16,)).pack()


def invalid_cases():
    """For each error class, the files by name."""
    pairs, empty = with_tables(EXTENDED), with_tables([0])

    def with_value(pairs, at, value):
        return one_row(stream_of([*pairs[:at], (pairs[at][0], value), *pairs[at + 1 :]]))

    large = with_grid(stream_of(empty * 9 * 8 * 8), (129, 128, 128)).with_partition(may_move=True)
    damaged = {
        "trellis": with_header("grid_2_axes", trellis=True),
        "filter": with_filter(0, 0, "grid_2_axes"),
        "large_brick": large.pack(),
        "empty_stream": one_row(b""),
        "last_byte_zero": one_row(stream_of(pairs) + b"\0"),
        "short_stream": one_row(stream_of(pairs)[1:]),
        "spare_bit": one_row(stream_of(pairs, spare_bits=1)),
        "last_state": one_row(stream_of(pairs, (0,) * 7 + (1,))),
        "depth": with_value(empty, 0, 2),
        "loudness": with_value(pairs, 1, 25),
        "extension": with_value(pairs, 2, EXTENDED[2] + 1),
        "trailing_bytes": edited("grid_2_axes", lambda brick: brick + b"junk"),
        "short_corrections": edited("grid_corrections", lambda brick: brick[:-1]),
    }
    newer = {
        "grid_in_version_1": replace(Parts.of(golden("grid_2_axes")), version=VERSIONS[0]).pack(),
        "method_after_grid": edited("grid_2_axes", lambda brick: flipped(brick, 0, 15)),
    }
    return {
        "DamagedError": {f"grid_{name}": data for name, data in damaged.items()},
        "NewerVersionError": newer,
    }
