"""How each invalid golden file was made. Only the first few fail a checksum."""

import zlib
from dataclasses import replace

import numpy as np
from container.parts import Parts, spans
from golden.files import golden

from tensorzip.codec.streams import new_writer
from tensorzip.container import records
from tensorzip.core import binary
from tensorzip.core.versions import MAGIC


def of_version(data, version):
    """With that version's checksums."""
    changed = bytearray(MAGIC + bytes([version]) + data[5:])
    for _, start, end in spans(data):
        checksum = zlib.crc32(changed[:5] + changed[start : end - 4])
        changed[end - 4 : end] = checksum.to_bytes(4, "little")
    return bytes(changed)


def flipped(data, at, mask=1):
    return data[:at] + bytes([data[at] ^ mask]) + data[at + 1 :]


def edited(name, edit):
    parts = Parts.of(golden(name))
    return parts.with_payload(edit(parts.body[-1][2])).pack()


def cases():
    """For each error class, the files by name."""
    data, model = golden("tiles_trellis"), Parts.of(golden("model_tucker_auto"))
    parts, constant = Parts.of(data), Parts.of(golden("exact_constant"))
    yuv, ends = Parts.of(golden("colour_yuv420")), np.array([0, 1], "<f4").tobytes()
    huge_ranks = b"\0\0\1" + ends + binary.varints([1000] * 3) + b"\0" + new_writer().finish()
    return {
        "NotTzpError": {"other_file": b"\x93NUMPY\1\0 is another kind of file"},
        "NewerVersionError": {
            "version_255": of_version(data, 255),
            "record_kind": parts.with_records((6, 0, b"")).pack(),
            "brick_method": parts.with_payload(b"\4").pack(),
        },
        "DamagedError": {
            "empty": b"",
            "flipped_magic": flipped(data, 1),
            "flipped_version": flipped(data, 4, 2),
            "flipped_header": flipped(data, 14),
            "flipped_brick": flipped(data, len(data) // 2),
            "cut": data[:-30],
            "appended": data + b"\0",
            "missing_brick": replace(yuv, body=yuv.body[:-1]).pack(),
            "vast_shape": constant.with_variable(shape=(500, 600, 700)).pack(),
            "one_axis": constant.with_variable(shape=(210,)).with_partition(brick=(210,)).pack(),
            "cut_chroma": yuv.with_partition(brick=(6, 7, 10)).pack(),
            "metadata_list": parts.described(metadata=[1]).pack(),
            "endless_attachment": parts.with_records((records.ATTACHMENT, 0, b"\1a\0")).pack(),
            "brick_flags": edited("tiles_trellis", lambda brick: flipped(brick, 1, 16)),
            "brick_range": edited("flat", lambda brick: brick[:2] + b"\xff" * 4 + brick[6:]),
            "long_stream": edited("tiles_trellis", lambda brick: brick + b"\0"),
            "short_stream": edited("tiles_trellis", lambda brick: brick[:-1]),
            "exact_method": constant.with_payload(b"\0\1\5").pack(),
            "brick_without_model": edited("flat", lambda brick: b"\3" + brick[1:]),
            "approximate_booleans": parts.with_variable(dtype=np.dtype(bool)).pack(),
            "quantiser": edited("model_tucker_auto", lambda record: flipped(record, 1, 3)),
            "rank_over_side": model.with_payload(huge_ranks).pack(),
        },
        "LimitError": {
            "axes": constant.with_variable(shape=(1,) * 6).with_partition(brick=(1,) * 6).pack(),
            "samples": constant.with_variable(shape=(1 << 40, 6, 7)).pack(),
            "brick": constant.with_partition(brick=(256, 256, 256)).pack(),
            "model": model.with_variable(shape=(1000, 1000, 1000))
            .with_partition(brick=(100, 100, 100), model=(1000, 1000, 1000))
            .with_payload(huge_ranks)
            .pack(),
        },
    }
