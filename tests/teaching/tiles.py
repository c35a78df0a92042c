"""Section 7: a plane as a tree of tiles, each with its ranks, factors and core."""

import itertools
import math

import numpy as np

from teaching.levels import read_levels
from teaching.stream import (
    COLUMNS,
    FACTOR,
    FINENESS,
    PIVOT,
    PLACE,
    RANK,
    SCALAR,
    SPLIT,
    TRELLIS,
    WIDE,
    WIDTH,
)

SHARES = [0, 1, 3, 6, 11, 18, 27, 38, 52, 68, 86, 107, 131, 158, 188, 221, 256]


def folded(shape, most=5):
    sides = [1, *shape] if len(shape) == 1 else list(shape)
    while len(sides) > most:
        products = [a * b for a, b in itertools.pairwise(sides)]
        first = products.index(min(products))
        sides[first : first + 2] = [products[first]]
    return sides


def read_plane(stream, shape, trellis):
    plane = np.zeros(folded(shape))
    read_node(stream, plane, 0, [0] * plane.ndim, trellis)
    return plane.reshape(shape)


def read_node(stream, box, parent, grades, trellis):
    """`box` is a view of the plane."""
    size = sum(box.size > limit for limit in (256, 2048, 16384, 131072))
    split = stream.symbol(SPLIT + 5 * parent + size)
    if split:
        side = box.shape[split - 1]
        place = 1 + stream.symbol(PLACE + (side > 15) + (side > 40))
        first = min(max((side * place + 8) // 16, 1), side - 1)
        for part in np.split(box, [first], split - 1):
            read_node(stream, part, split, grades, trellis)
    elif ranks := read_ranks(stream, box.shape, grades):
        factors = [
            read_factor(stream, side, rank) if side > 1 else np.ones((1, 1))
            for side, rank in zip(box.shape, ranks, strict=True)
        ]
        box[...] = expand(read_core(stream, ranks, trellis), factors)


def read_ranks(stream, shape, grades):
    """None for an empty tile."""
    ranks = []
    for axis, side in enumerate(shape):
        size, last = (side > 4) + (side > 8) + (side > 16), grades[axis]
        table = RANK + 6 * size + (last + 2) // 4 + (last == 16)
        grade = grades[axis] = stream.symbol(table) if side > 1 or axis == 0 else 16
        if grade == 0:
            return None
        ranks.append(min(max(grade, (side * SHARES[grade] + 255) >> 8), side))
    return ranks


def read_factor(stream, side, rank):
    count = stream.number(COLUMNS + octave(rank))
    columns, fineness = [], 0
    for column in range(count):
        pivot = stream.number(PIVOT + min(column, 3))
        change = stream.number(FINENESS + min(column, 3))
        fineness += (change + 1) // 2 if change % 2 else -(change // 2)
        columns.append((pivot, fineness))
    levels = np.zeros((count, side))
    if count and (width := side - 1 - stream.number(WIDTH + octave(side))):
        levels[:, :width] = read_levels(stream, (count, width), FACTOR)
    rotation = np.eye(side, rank)
    for column, (pivot, fineness) in reversed(list(enumerate(columns))):
        mirror = np.append(1, levels[column, : side - 1 - column] * 2 ** (-fineness / 2))
        mirror[0] += np.linalg.norm(mirror)
        rows = rotation[column:]
        rows -= np.outer(mirror, mirror @ rows) * 2 / (mirror @ mirror)
        rows[: pivot + 1] = np.roll(rows[: pivot + 1], -1, axis=0)
    return inverse_dct(rotation)


def octave(number):
    return min(number.bit_length() - 1, 7)


def inverse_dct(spectra):
    side = len(spectra)
    cosines = np.cos(np.pi * np.outer(2 * np.arange(side) + 1, np.arange(side)) / (2 * side))
    cosines[:, 1:] *= math.sqrt(2)
    return cosines @ spectra / math.sqrt(side)


def read_core(stream, ranks, trellis):
    order = sorted(range(len(ranks)), key=lambda axis: ranks[axis])
    shape = [ranks[axis] for axis in order if ranks[axis] > 1] or [1]
    coarse = read_levels(stream, shape, SCALAR) * 2.0**26 if stream.symbol(WIDE) else 0.0
    fine = read_levels(stream, shape, TRELLIS if trellis else SCALAR) * (0.5 if trellis else 1)
    return (coarse + fine).reshape(sorted(ranks)).transpose(np.argsort(order))


def expand(core, factors):
    for factor in factors:
        core = np.tensordot(core, factor, (0, 1))  # The first axis is expanded, and goes last.
    return core
