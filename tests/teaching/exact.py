"""Section 6: exact arrays."""

import itertools
import math
import zlib

import numpy as np

from teaching.fields import Fields
from teaching.levels import read_integers
from teaching.stream import LABEL, LABEL_ROW, LABEL_VALUE, RESIDUAL, Stream

PLAIN, CONSTANT, LABELS, PREDICTED, PREDICTED_IN_PALETTE = range(5)
NEIGHBOURS = [
    (0, 0, -2), (0, -1, 0), (0, -1, -1), (0, -1, 1),
    (0, -2, 0), (0, -1, 2), (0, -2, 1), (0, -1, -2),
    (-1, 0, 0), (-1, 0, -1), (-1, 0, 1), (-1, -1, 0),
    (-1, 1, 0), (-1, -1, -1), (-1, -1, 1), (-2, 0, 0),
]  # fmt: skip


def read_exact(data, shape, dtype):
    fields, count = Fields(data), math.prod(shape)
    method = fields.varint()
    if method == PLAIN:
        return fields.samples(dtype, count).reshape(shape)
    if method == CONSTANT:
        return fields.samples(dtype, 1).repeat(count).reshape(shape)
    sides = [1, 1] + [side for side in shape if side > 1]
    volume = math.prod(sides[:-2]), sides[-2], sides[-1]
    if method == PREDICTED:
        least, top = fields.varints(2)
        low = max(0, math.ceil((top.bit_length() - 24) / 8))
        low_bytes = zlib.decompress(fields.blob()) if low else b""
        codes = [
            least + (high << 8 * low) + int.from_bytes(low_bytes[i::count], "little")
            for i, high in enumerate(read_predicted(fields, volume, top >> 8 * low))
        ]
    else:
        palette = list(itertools.accumulate(fields.varints(fields.varint())))
        if method == LABELS:
            indices = read_labels(Stream(fields.rest()), volume)
        else:
            indices = read_predicted(fields, volume, len(palette) - 1)
        codes = [palette[index] for index in indices]
    bits = [bits_of(code, dtype) for code in codes]
    return np.array(bits, f"<u{dtype.itemsize}").view(dtype).reshape(shape)


def bits_of(code, dtype):
    sign = 1 << (8 * dtype.itemsize - 1)
    if dtype.kind == "f" and code < sign:
        return code ^ (2 * sign - 1)
    return code ^ sign if dtype.kind in "if" else code


def read_predicted(fields, volume, top):
    weights = [[fields.signed() for _ in NEIGHBOURS] for _ in range(2)]
    stream = Stream(fields.rest())
    residuals = read_integers(stream, volume, RESIDUAL).tolist()
    stream.finish()
    depth, height, width = volume
    # A slice maps each y to a row, in which column x has index x + 2.
    zeros = {y: [0] * (width + 4) for y in range(-2, height + 1)}
    slices, values = {-1: zeros, -2: zeros}, []
    for z in range(depth):
        here = slices[0] = {-2: slices[-1][0], -1: slices[-1][0]}
        for y in range(height):
            row = here[y] = [here[y - 1][2]] * 2
            for x in range(width):
                left = row[-1]
                total = sum(
                    weight * (slices[dz][y + dy][x + 2 + dx] - left)
                    for weight, (dz, dy, dx) in zip(weights[min(z, 1)], NEIGHBOURS, strict=True)
                )
                guess = min(max(left + ((total + 512) >> 10), 0), top)
                row.append(min(max(guess + residuals[z][y][x], 0), top))
            values += row[2:]
            row += [row[-1]] * 2
        here.update({-2: here[0], -1: here[0], height: here[height - 1]})
        slices = {-1: here, -2: slices[-1] if z else here}
    return values


def read_labels(stream, volume):
    depth, height, width = volume
    rows, kind = {}, 0
    for z, y in np.ndindex(depth, height):
        above = rows[z, y - 1] if y else [0] * width
        behind, up, down = (
            rows[z - 1, at] if z else above for at in (y, max(y - 1, 0), min(y + 1, height - 1))
        )
        kind = stream.symbol(LABEL_ROW + kind)
        rows[z, y] = (behind, above)[kind] if kind < 2 else spell(stream, above, behind, up, down)
    stream.finish()
    return [label for row in rows.values() for label in row]


def spell(stream, above, behind, up, down):
    row = []
    for x in range(len(above)):
        before, after = max(x - 1, 0), min(x + 1, len(above) - 1)
        a, b, left = above[x], behind[x], row[-1] if x else above[x]
        equal = [left == a, left == above[before], a == above[after]]
        equal += [b == other for other in (left, a, behind[before], up[x], behind[after], down[x])]
        symbol = stream.symbol(LABEL + sum(bit << 8 - i for i, bit in enumerate(equal)))
        candidates = left, a, b, above[after], behind[after], down[x]
        row.append(candidates[symbol] if symbol < 6 else stream.number(LABEL_VALUE))
    return row
