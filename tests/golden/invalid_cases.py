"""How each invalid golden file was made. Only the first few fail a checksum."""

import zlib
from dataclasses import replace

import numpy as np
from container.parts import Parts, spans
from encoder.clips import codings
from golden.files import golden

from tensorzip.codec.brick.restoration import TERMS, Restoration
from tensorzip.codec.brick.tiles import fitted
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.kernels.tile_coding import write_tiles
from tensorzip.codec.motion import lifting
from tensorzip.codec.streams import new_writer
from tensorzip.container import records
from tensorzip.core import binary
from tensorzip.core.versions import CURRENT, MAGIC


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


def with_field(shape, square):
    """One level, along a field of one block, and then the tiles of empty bands."""
    parts, at = Parts.of(golden("motion_blocks")), codings(golden("motion_blocks"))[0].layout_at
    fields, writer = lifting.new_fields(shape, 0), new_writer(lifted=True)
    fields[...] = square
    lifting.code_motion(writer, fields, shape[0], 0)
    for frames in lifting.low_band(1), lifting.high_band(0):
        band = np.zeros(shape, "f4")[frames]
        write_tiles(writer, band.shape, *fitted(band, (256,) * 3, EFFORTS["fast"]), 1.0, 1)
    body = binary.varints([1, 1 << 21, 0, 0]) + binary.blob(writer.finish())
    changed = parts.with_variable(shape=shape).with_partition(brick=shape)
    return changed.with_payload(parts.body[-1][2][:at] + body).pack()


def motion_cases():
    lifted, cells = Parts.of(golden("motion_blocks")), Parts.of(golden("motion_exact_cells"))

    def layout(name, offset, length, *numbers):
        at = codings(golden(name))[0].layout_at + offset
        return edited(name, lambda b: b[:at] + binary.varints(numbers) + b[at + length :])

    def nested(brick):
        """The inner method is spelled in two bytes."""
        parser = binary.Parser(brick[2:])
        parser.blob()
        return brick[:2] + binary.blob(b"\x84\0" + brick[1:]) + parser.rest()

    def resized(parts, shape):
        return parts.with_variable(shape=shape).with_partition(brick=shape)

    large = resized(Parts.of(golden("tiles_trellis")), (100, 200, 200)).with_partition(
        may_move=True
    )
    damaged = {
        "in_version_1": of_version(golden("motion_blocks"), 1),
        "four_axes": resized(lifted, (1, 19, 19, 75)).pack(),
        "brick_of_four_axes": resized(lifted, (1, 19, 19, 75))
        .with_partition(may_move=False)
        .pack(),
        "plain_tiles": replace(large, version=lifted.version).pack(),
        "seven_levels": layout("motion_six_levels", 0, 1, 7),
        "more_levels_than_frames": layout("motion_yuv422", 0, 1, 3),
        "tiny_cells": layout("motion_cells", 1, 2, 4095),
        "large_cells": layout("motion_cells", 1, 2, (1 << 21) + 1),
        "weight": layout("motion_cells", 3, 1, 257),
        "double": edited("motion_blocks", lambda brick: flipped(brick, 1, 2)),
        "long_vector": with_field((2, 1, 2), (64, 1, 8192, -8192, 0, 0)),
        "many_frames": with_field((1025, 1, 2), (64, 1, 0, 0, 0, 0)),
        "nested_logarithms": edited("motion_logarithms", nested),
        "exact_cut_chroma": edited("motion_exact_cells", lambda brick: flipped(brick, 2)),
        "exact_cell_missing": edited("motion_exact_cells", lambda brick: brick[:4]),
        "many_exact_cells": resized(cells, (6, 1300, 1200)).pack(),
    }
    return {f"motion_{name}": data for name, data in damaged.items()}


def with_header(name, edit=bytes, **changes):
    """A file of one brick with other fields in its header. `edit` then changes their bytes."""
    (coding,) = codings(golden(name))
    header = edit(replace(coding.header, **changes).pack())
    return edited(name, lambda brick: brick[:1] + header + brick[coding.layout_at :])


def with_filter(limit_code, weight_code, name="filter_volume", edit=bytes, **changes):
    restoration = Restoration(limit_code, (weight_code,) * TERMS)
    return with_header(name, edit, restorations=[restoration], **changes)


def filter_cases():
    flat = replace(Parts.of(golden("flat")), version=CURRENT)
    idle = Restoration(0, (0,) * TERMS).pack()
    damaged = {
        "in_version_1": with_filter(0, 0, "tiles_trellis"),
        "double": with_filter(0, 0, double=True),
        "scaled": with_filter(0, 0, "v2_noise_channels"),
        "flat": flat.with_payload(flipped(flat.body[-1][2], 1, 64) + b"\1" + idle).pack(),
        "present": with_filter(0, 0, edit=lambda data: data[: -TERMS - 2] + b"\2" + idle),
        "limit": with_filter(65, 0),
        "weight": with_filter(0, -8192),
        "next_flag": with_filter(0, 0, edit=lambda data: binary.varint(data[0] | 128) + data[1:]),
    }
    return {f"filter_{name}": data for name, data in damaged.items()}


def cases():
    """For each error class, the files by name."""
    data, model = golden("tiles_trellis"), Parts.of(golden("model_tucker_auto"))
    parts, constant = Parts.of(data), Parts.of(golden("exact_constant"))
    yuv, ends = Parts.of(golden("colour_yuv420")), np.array([0, 1], "<f4").tobytes()
    huge_ranks = b"\0\0\1" + ends + binary.varints([1000] * 3) + b"\0" + new_writer().finish()
    moving = Parts.of(golden("motion_far"))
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
            **motion_cases(),
            **filter_cases(),
        },
        "LimitError": {
            "axes": constant.with_variable(shape=(1,) * 6).with_partition(brick=(1,) * 6).pack(),
            "samples": constant.with_variable(shape=(1 << 40, 6, 7)).pack(),
            "brick": constant.with_partition(brick=(256, 256, 256)).pack(),
            "motion_brick": moving.with_partition(brick=(128, 400, 264)).pack(),
            "model": model.with_variable(shape=(1000, 1000, 1000))
            .with_partition(brick=(100, 100, 100), model=(1000, 1000, 1000))
            .with_payload(huge_ranks)
            .pack(),
        },
    }
