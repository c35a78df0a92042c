"""Sections 2 and 3: records, the header, the trailer, attachments and the grids."""

import itertools
import json
import zlib
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from teaching.fields import Fields

MAGIC = b"\x89TZP"
HEADER, BRICK, MODEL, LENGTH, ATTACHMENT, TRAILER = range(6)
TYPES = ["u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f2", "<f4", "<f8", "?"]
COLOURS = ["", "YA", "YUV", "YUVA", "RGB", "RGBA"]


def read_records(data):
    """The payloads by kind and owner, and the kind, owner and size of each record in turn."""
    fields, payloads, order = Fields(data), defaultdict(list), []
    start_bytes = fields.take(5)
    assert start_bytes in (MAGIC + b"\1", MAGIC + b"\2")
    while (TRAILER, 0) not in payloads:
        start = fields.at
        assert fields.take(2) == b"\xe7\x5a"
        kind, owner, number = fields.varints(3)
        assert number == len(payloads[kind, owner]) and not TRAILER < kind < 64
        payloads[kind, owner].append(fields.blob())
        checksum = zlib.crc32(start_bytes + data[start : fields.at])
        assert fields.take(4) == checksum.to_bytes(4, "little")
        order.append((kind, owner, fields.at - start))
    assert fields.rest() == order[-1][2].to_bytes(4, "little")
    return payloads, order


def read_header(payload):
    fields, header = Fields(payload), SimpleNamespace()
    header.format, header.name, header.settings = fields.text(), fields.text(), fields.text()
    header.size, metadata = fields.varint(), fields.blob()
    header.metadata = json.loads(zlib.decompress(metadata)) if metadata else {}
    header.variables = [read_variable(fields) for _ in range(fields.varint())]
    return header


def read_variable(fields):
    flags, type_code, bits, colour = fields.varints(4)
    v = SimpleNamespace(dtype=np.dtype(TYPES[type_code]), bits=bits, colour=COLOURS[colour])
    v.fastest_first, v.transposed, v.exact = bool(flags & 1), bool(flags & 2), bool(flags & 4)
    subsampling = fields.varints(2) if "U" in v.colour else [1, 1]
    axes = fields.varint()
    v.shape, v.brick = fields.varints(axes), fields.varints(axes)
    v.model_shape = fields.varints(axes) if flags & 32 else None
    v.name = fields.text()
    v.axes = [fields.text() for _ in range(axes)] if flags & 8 else []
    v.fill_values = fields.reals(fields.varint())
    v.scale, v.offset = fields.reals(2) if flags & 16 else (1.0, 0.0)
    v.units = fields.text() if flags & 128 else ""
    v.valid_range = fields.reals(2) if flags & 256 else None
    v.plane_steps = [
        [1] * (axes - 2) + subsampling if letter in "UV" else [1] * axes
        for letter in v.colour or "Y"
    ]
    return v


def read_trailer(payload, variables, version):
    """Complete the variables, and return the index as the kind, owner and size of each record."""
    fields, index = Fields(payload), []
    for v in variables:
        v.shape[0], v.holes = fields.varints(2)
        v.ranks = fields.varints(fields.varint())
        v.sentinels = fields.reals(fields.varint())
        v.rmse, v.max_error, v.peak = fields.reals(3)
        if version >= 2 and (rows := fields.varint()):
            v.channel_axis, v.channels = fields.varint(), fields.take(4 * (5 * rows - 2))
    for _ in range(fields.varint()):
        kind, owner, count = fields.varints(3)
        index += [(kind, owner, size) for size in fields.varints(count)]
    return index


def read_attachment(chunks):
    content = b""
    for fields in map(Fields, chunks):
        name, flags = fields.text(), fields.varint()
        content += zlib.decompress(fields.rest()) if flags & 1 else fields.rest()
    assert flags & 2
    return name, content


def grid(shape, cell, outer):
    """The boxes of the cells in C order. Cuts start anew at each multiple of `outer`."""
    sides = [
        [
            slice(start, min(start + side, first + big, length))
            for first in range(0, length, big)
            for start in range(first, min(first + big, length), side)
        ]
        for length, side, big in zip(shape, cell, outer, strict=True)
    ]
    return list(itertools.product(*sides))


def plane_box(box, steps):
    return tuple(slice(s.start // n, -(-s.stop // n)) for s, n in zip(box, steps, strict=True))


def box_shape(box):
    return tuple(side.stop - side.start for side in box)
