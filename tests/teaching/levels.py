"""Section 5: arrays of levels, with their contexts and the trellis."""

import math

import numpy as np

from teaching.stream import EXTRA, FIRST, TRELLIS

NEXT_STATE = [(0, 2), (5, 7), (1, 3), (6, 4), (2, 0), (4, 6), (3, 1), (7, 5)]
"""After an even and after an odd magnitude."""
CAP = 32767


def read_integers(stream, shape, family):
    squeezed = [side for side in shape if side > 1] or [1]
    return read_levels(stream, squeezed, family).reshape(shape)


def read_levels(stream, shape, family):
    levels, rows = np.zeros(shape, np.int64), Rows(stream, family == TRELLIS)
    *outer, length = shape
    means = {}
    for index in np.ndindex(*outer):
        weights = {a: 7 if a == len(outer) - 1 else 2 for a in range(len(outer)) if index[a]}
        gain = (4096 if family == TRELLIS else 8192) // (8 + sum(weights.values()))
        expected = np.zeros(length, np.int64)
        for axis, weight in weights.items():
            mean = means[axis, index[axis + 1 :]]
            if axis == len(outer) - 1:
                ahead = np.append(mean, [mean[-1]] * 2)
                mean = (2 * mean + ahead[1:-1] + ahead[2:]) >> 2
            expected += (mean * (weight * gain >> 6)) >> 6
        recent = int(expected[0]) >> 2
        if not weights:
            recent = 64 * min(min(length, 64) ** 2 + math.prod(outer), 4096)
        group = family + (56 if len(weights) < len(outer) else 0)
        levels[index] = rows.read(expected.tolist(), recent, 8 * gain >> 5, group)
        update_means(means, index, np.minimum(np.abs(levels[index]), CAP) << 8)
    return levels


def update_means(means, index, sizes):
    for axis, position in enumerate(index):
        key = axis, index[axis + 1 :]
        if position == 0:
            means[key] = (5 * sizes) >> 3
        elif position == 1:
            means[key] = (means[key] + 3 * sizes) >> 2
        elif axis == len(index) - 1:
            means[key] = (3 * means[key] + 5 * sizes) >> 3
        else:
            means[key] = (means[key] + sizes) >> 1


def table_and_shift(scale):
    shift = (scale >> 12).bit_length()
    scale >>= shift
    octave = (scale >> 3).bit_length()
    return max(4 * octave + (scale >> octave) - 4, 0), shift


class Rows:
    """What lasts from one row of an array to the next."""

    def __init__(self, stream, trellis):
        self.stream, self.trellis = stream, trellis
        self.state, self.activity = 0, 256

    def read(self, expected, recent, own, group):
        length, row = len(expected), []
        live = max((k + 1 for k in range(length) if expected[k] > 12), default=0)
        while (k := len(row)) < length:
            table, shift = table_and_shift(expected[k] + recent)
            if k >= live and recent <= 12:
                gap = self.read_gap(group, 0 if k == 0 else 1 if length - k < 8 else 2)
                for _ in range(gap - 1 if gap else length - k):
                    row.append(0)
                    self.state = NEXT_STATE[self.state][0]
                if gap == 0:
                    break
                table, shift = 40, 0
            row.append(self.read_level(group + table, shift))
            recent = (recent >> 1) + min(abs(row[-1]), CAP) * own
        return row

    def read_gap(self, group, where):
        busy = sum(self.activity > limit for limit in (16, 128, 512, 1536))
        gap = self.stream.number(group + 41 + 3 * busy + where)
        self.activity += (256 if gap else 0) - ((self.activity + 15) >> 4)
        return gap

    def read_level(self, table, shift):
        odd = self.state % 2
        symbol = self.stream.symbol(table + 112 * odd)
        magnitude = ((FIRST[symbol] << shift) + self.stream.bits(EXTRA[symbol] + shift)) % 2**29
        size = magnitude
        if self.trellis:
            size = 2 * magnitude - odd if magnitude else 0
            self.state = NEXT_STATE[self.state][magnitude % 2]
        return -size if magnitude and self.stream.bits(1) else size
