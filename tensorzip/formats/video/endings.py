"""Signs that a file is cut short, where ffmpeg itself reports success."""

import re
from pathlib import Path

_TS_SYNC = b"\x47"
# Packet sizes of a transport stream, each with the place of its sync byte.
_TS_PACKETS = ((188, 0), (192, 4), (204, 0))
_GIF_TRAILER = b"\x00;"
_RIFF_UNKNOWN_SIZE = 0xFFFFFFFF
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_END_BYTES = 1024


def log_says_cut(messages: str) -> bool:
    return bool(re.search("ended prematurely|partial file|truncat|moov atom", messages, re.I))


def file_is_cut(path: Path, demuxer: str) -> bool:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_END_BYTES)
        file.seek(max(0, size - _END_BYTES))
        tail = file.read()
    if demuxer == "mpegts":
        # The last packets are whole if their sync bytes lie at whole steps from the end.
        return not any(
            set(tail[len(tail) % step + place :: step]) == set(_TS_SYNC)
            for step, place in _TS_PACKETS
        )
    if demuxer == "gif":
        return _GIF_TRAILER not in tail[-64:] and not tail.endswith(b";")
    if demuxer == "avi":
        declared = int.from_bytes(head[4:8], "little")
        return declared != _RIFF_UNKNOWN_SIZE and declared > size
    return demuxer == "matroska" and _segment_end(head) > size


def _segment_end(head: bytes) -> int:
    """Where a Matroska file says that it ends, or 0 if it was written as a live stream."""
    before, marker, rest = head.partition(_MATROSKA_SEGMENT)
    if not rest or not rest[0]:
        return 0
    # The size's leading zero bits give its length in bytes, and all ones mean "unknown".
    length = 9 - rest[0].bit_length()
    ones = (1 << 7 * length) - 1
    size = int.from_bytes(rest[:length], "big") & ones
    return 0 if size == ones else len(before + marker) + length + size
