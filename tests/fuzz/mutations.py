"""Hostile files made from valid ones. Nearly all have valid checksums."""

import copy
import json
import math
import random
import re
from contextlib import suppress
from dataclasses import replace

from container.parts import replaced
from fuzz.seeds import format_seeds, golden_seeds

from tensorzip.container import attachments, records
from tensorzip.container.header import DTYPES
from tensorzip.core import binary
from tensorzip.core.dataset import COLOURS
from tensorzip.errors import DamagedError

NUMBERS = [0, 1, 2, 3, 4, 5, 7, 8, 16, 17, 64, 255, 256, 257, 4096, 65536]
NUMBERS += [2**21, 2**31 - 1, 2**31, 2**32, 2**42, 2**63, 2**64]
REALS = [0.0, -0.0, 1.0, -1.0, 50.0, 5e-324, 1e-300, 1e39, 1.7e308, -1.7e308, math.inf, math.nan]
TEXTS = ["", ".", "../up", "a/b", "-i", "%d%s", "a\nb: c", "\x1b[2J", "\0", "\udc80", "x" * 300]
VALUES = [None, True, -1, 0, 3, 2**70, 0.5, math.nan, "1/0", [], [[]], [1, 2], {}, {"a": 1}, *TEXTS]
FORMATS = ["array", "npy", "npz", "raw", "images", "tiff", "nifti", "nrrd", "hdf5", "netcdf"]
FORMATS += ["zarr", "zarr-group", "ome-zarr", "video", "mrc", "mgh", "pair", "opaque", "later"]
FACTORS = [0, -1, 2, 1000, 30_000, 10**6, 2**31]


def with_hostile_metadata(rng: random.Random):
    """A file whose samples are sound, so that it gets as far as a writer."""
    parts = rng.choice(format_seeds())
    changes = [change_attachment] * 8 + [change_metadata, change_variable]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        parts = rng.choice(changes)(rng, parts)
    return parts.pack()


def mutated(rng: random.Random, parts):
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        changes = [change_payload] * 8 + [change_shape] * 3 + [change_variable, change_records]
        if parts.header.description.format != "array":
            changes += [change_metadata, change_attachment] * 3
        parts = rng.choice(changes)(rng, parts)
    header, trailer, unindexed, raw = (rng.random() < share for share in (0.05, 0.03, 0.08, 0.03))
    data = parts.pack(
        lambda payload: changed_bytes(rng, payload) if header else payload,
        lambda payload: changed_bytes(rng, payload) if trailer else payload,
        indexed=not unindexed,
    )
    return changed_bytes(rng, data) if raw else data


def changed_bytes(rng, data):
    # A payload's fields come first, and its coded stream after them.
    at = rng.randrange(min(len(data), rng.choice([8, 48, 1 << 30, 1 << 30])) or 1)
    head, tail = data[:at], data[at:]
    match rng.randrange(9):
        case 0 | 1 | 2 if tail:
            return head + bytes([tail[0] ^ 1 << rng.randrange(8)]) + tail[1:]
        case 3:
            return head + binary.varint(rng.choice(NUMBERS)) + tail[1:]
        case 4:
            return head + binary.real(rng.choice(REALS)) + tail[8:]
        case 5:
            return head + rng.choice([b"\0", b"\xff"]) * len(tail)
        case 6:
            return head + rng.randbytes(len(tail))
        case 7:
            return head + tail[rng.choice([1, 2, len(tail)]) :]
    return head + rng.choice(rng.choice(golden_seeds()).body)[2][rng.choice([0, at]) :]


def change_payload(rng, parts):
    if not parts.body:
        return parts
    index = rng.randrange(len(parts.body))
    return parts.with_payload(changed_bytes(rng, parts.body[index][2]), index)


def change_shape(rng, parts):
    """Mostly so that the number of records still fits, and the kernels get a shape not theirs."""
    index = rng.randrange(len(parts.header.partitions))
    partition, shape = (
        parts.header.partitions[index],
        parts.header.description.variables[index].shape,
    )
    sizes = [list(shape), list(partition.brick), list(partition.model)]
    axis, side = rng.randrange(len(shape)), rng.choice([rng.randrange(1, 40), rng.choice(NUMBERS)])
    how = rng.choice(["all", "all", "all", "one", "one", "insert", "remove"])
    for each in filter(None, [rng.choice(sizes)] if how == "one" else sizes):
        if how == "remove" and len(each) > 1:
            del each[axis]
        else:
            each[axis : axis + (how != "insert")] = [side]
    shape, brick, tile = map(tuple, sizes)
    changed = parts.with_variable(index, shape=shape)
    if how in ("insert", "remove"):
        changed = changed.with_variable(index, axes=())
    return changed.with_partition(index, brick=brick, model=tile)


def change_variable(rng, parts):
    if not parts.header.partitions:
        return parts
    index = rng.randrange(len(parts.header.partitions))
    options = {
        "dtype": DTYPES,
        "colour": COLOURS,
        "subsampling": [(1, 1), (2, 2), (4, 1), (4, 4), (3, 0)],
        "bits": [0, 1, 8, 10, 16],
        "fill_values": [tuple(rng.sample(REALS, 3))],
        "name": TEXTS,
        "axes": [tuple(rng.choices([*TEXTS, "x"], k=len(parts.header.partitions[index].brick)))],
        **dict.fromkeys(["scale", "offset"], REALS),
        **dict.fromkeys(["transposed", "fastest_first", "exact"], (False, True)),
    }
    name = rng.choice(list(options))
    changed = parts.with_variable(index, **{name: rng.choice(options[name])})
    return changed.described(format=rng.choice(FORMATS)) if rng.random() < 0.3 else changed


def change_records(rng, parts):
    body, at = list(parts.body), rng.randrange(len(parts.body) + 1)
    match rng.randrange(4):
        case 0:
            del body[at : at + 1]
        case 1:
            rng.shuffle(body)
        case 2:
            body[at : at + rng.randrange(2)] = [rng.choice(rng.choice(golden_seeds()).body)]
        case 3:
            kind = rng.choice([*range(7), records.OPTIONAL])
            body.insert(at, (kind, rng.randrange(3), binary.varint(rng.choice(NUMBERS))))
    return replace(parts, body=tuple(body))


def changed_json(rng, value):
    if isinstance(value, str) and value.startswith(("{", "[")) and rng.random() < 0.9:
        return changed_content(rng, value.encode("utf-8", "replace")).decode("latin-1")
    if type(value) is int and rng.random() < 0.7:
        return rng.choice([value + 1, value - 1, (value or 1) * rng.choice(FACTORS), *NUMBERS[::4]])
    if isinstance(value, list) and value and rng.random() < 0.25:
        return changed_list(rng, value)
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.05:
        return rng.choice(VALUES)
    value = copy.copy(value)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = changed_json(rng, value[key])
    return value


def changed_list(rng, values):
    """Entries that serve many times, or sizes that are all at an extreme."""
    if not all(type(each) is int for each in values):
        return values + [rng.choice(values)] * rng.choice([1, 100])
    return [rng.choice([1, 1, each, rng.choice(FACTORS)]) for each in values]


def changed_content(rng, content):
    """Inside its JSON, where it or one of its lines is that."""
    lines = content.split(b"\n")
    found = [number for number, line in enumerate(lines) if line.startswith((b"{", b"["))]
    with suppress(ValueError):
        return json.dumps(changed_json(rng, json.loads(content))).encode()
    if found and rng.random() < 0.4:
        with suppress(ValueError):
            number = rng.choice(found)
            line = json.dumps(changed_json(rng, json.loads(lines[number]))).encode()
            return b"\n".join(replaced(lines, number, line))
    return changed_field(rng, content) if rng.random() < 0.7 else changed_bytes(rng, content)


def changed_field(rng, content):
    """A number in a header, as text or binary, is replaced where it stands."""
    digits = list(re.finditer(rb"\d+", content))
    if digits and rng.random() < 0.2:
        start, end = rng.choice(digits).span()
        return content[:start] + b"%d" % rng.choice(NUMBERS) + content[end:]
    at, width = rng.randrange(len(content) or 1), rng.choice([1, 2, 4, 4])
    number = min(rng.choice(NUMBERS), 256**width - 1).to_bytes(width, rng.choice(["little", "big"]))
    return content[:at] + number + content[at + width :]


def change_metadata(rng, parts):
    donor = rng.choice([parts, parts, rng.choice(golden_seeds())])
    metadata = donor.header.description.metadata
    return parts.described(metadata=changed_json(rng, metadata) if metadata else {})


def change_attachment(rng, parts):
    """Inside its deflated stream."""
    found = [i for i, record in enumerate(parts.body) if record[0] == records.ATTACHMENT]
    if not found:
        return change_payload(rng, parts)
    index = rng.choice(found)
    kind, owner, chunk = parts.body[index]
    try:
        with attachments.joined([chunk]) as stream:
            stream.seek(0)
            content = stream.read()
    except DamagedError:
        return parts
    content = changed_content(rng, content)
    chunk = binary.text(attachments.name_in(chunk)) + bytes([attachments.LAST]) + content
    return replace(parts, body=replaced(parts.body, index, (kind, owner, chunk)))
