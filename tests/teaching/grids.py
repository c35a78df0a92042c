"""The grid page, sections 1 and 3: a plane as a fixed grid of tiles, and their cores."""

import math
from types import SimpleNamespace

import numpy as np

from teaching.container import grid
from teaching.grid_stream import DEPTH, EXTENSION, LAST_LEVEL, LEVEL, LOUDNESS, GridStream
from teaching.tiles import folded, inverse_dct

QUIET = 8


def read_grid(data, shape):
    """The plane's values, in steps."""
    stream, plane = GridStream(data), np.zeros([1, 1, *folded(shape, 4)][-4:])
    is_short = plane.shape[-1] < min(16, max(plane.shape))
    arranged = np.moveaxis(plane, np.argmax(plane.shape), -1) if is_short else plane
    for number, box in enumerate(grid(arranged.shape, (16,) * 4, arranged.shape)):
        if number % 16 == 0:
            mean = depth = 0
        depth, core = read_core(stream, arranged[box].shape, depth)
        mean += core[0, 0, 0, 0] / math.sqrt(core.size)
        core[0, 0, 0, 0] = mean * math.sqrt(core.size)
        for side in core.shape:  # Each product moves its axis to the end.
            core = np.tensordot(core, inverse_dct(np.eye(side)), (0, 1))
        arranged[box] = core
    stream.finish()
    return plane.reshape(shape)


def class_of(depth):
    return sum(limit < depth for limit in (0, 1, 3, 6, 11, 18, 27))


def read_core(stream, shape, last_depth):
    core, width = np.zeros(shape), shape[3]
    depth = stream.value(DEPTH + class_of(last_depth))
    loudness = stream.value(LOUDNESS + class_of(depth)) if depth else 0
    assert depth <= sum(shape[:3]) - 2 and loudness <= 24
    means = {None: np.minimum((128 << loudness) // np.arange(1, width + 1) ** 2, 1 << 22)}
    for diagonal in range(depth):
        indices = [index for index in np.ndindex(shape[:3]) if sum(index) == diagonal]
        rows = [row_after(sum(means[each] for each in parents(index))) for index in indices]
        extensions = [stream.value(EXTENSION + row.context) for row in rows]
        for index, row, extension in zip(indices, rows, extensions, strict=True):
            assert extension <= width - row.live
            length = row.live + extension
            for x in range(length):
                is_last = extension > 0 and x == length - 1
                table = row.tables[x]
                shared, shift = min(table, 18 + table % 2), max(table - 16, 0) // 2
                value = stream.value(LAST_LEVEL) if is_last else stream.value(LEVEL + shared, shift)
                size = (value + 1) % (1 << 32) >> 1
                core[index][x] = size if value % 2 else -size
            sizes = np.minimum(np.abs(core[index]), 32768).astype(int)
            means[index] = (row.expected + 896 * sizes) >> 3
    return depth, core


def parents(index):
    """None stands for the first row's."""
    axes = [axis for axis in range(3) if axis != index.index(min(index)) and index[axis]]
    found = [(*index[:axis], index[axis] - 1, *index[axis + 1 :]) for axis in axes] or [None]
    return found[0], found[-1]


def row_after(sums):
    """What a row's parents say of it, from the sums of their means."""
    width, beside = len(sums), np.pad(sums, 1, "edge")
    expected = (beside[:-2] + 3 * sums + 4 * beside[2:]) >> 4
    tables = [half_octaves(size + 1) for size in expected.tolist()]
    live = max((x + 1 for x in range(width) if tables[x] >= QUIET), default=0)
    context = QUIET + 15 - (width - live) if live else max(tables)
    return SimpleNamespace(expected=expected, tables=tables, live=live, context=context)


def half_octaves(number):
    octave = number.bit_length() - 1
    return 2 * octave + (2 * number >> octave) % 2
