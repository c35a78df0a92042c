"""YUV4MPEG2, read and written without ffmpeg, which does not notice when one is cut short."""

import itertools
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from io import BytesIO
from typing import BinaryIO

from tensorzip.core.dataset import Description, Slab, Source
from tensorzip.errors import InputError, OutputError
from tensorzip.formats.common.checks import check_stored
from tensorzip.formats.common.record import OpenedSource
from tensorzip.formats.common.sinks import attachment_bytes
from tensorzip.formats.video import Y4M_MAGIC, frames, pixels
from tensorzip.formats.video.clip import FORMAT, Clip
from tensorzip.formats.video.properties import Properties, fits_ffmpeg, known_tags, ratio

MAX_PIXELS = 1 << 28
_MARKER = b"FRAME\n"
MARKERS = "frames"
"""The attachment that holds the line before each frame, if any frame has parameters."""
_LINE_BYTES = 1 << 16

_SITINGS = {"420mpeg2": "", "420jpeg": "center", "420paldv": "topleft", "420": "center"}
_PIXEL_FORMATS = {
    **dict.fromkeys(_SITINGS, "yuv420p"),
    **{chroma: f"yuv{chroma}p" for chroma in ("411", "422", "444")},
    **{
        f"{chroma}p{bits}": f"yuv{chroma}p{bits}le"
        for chroma in ("420", "422", "444")
        for bits in (9, 10, 12, 14, 16)
    },
    **{f"mono{bits}": f"gray{bits}le" for bits in (9, 10, 12, 16)},
    "mono": "gray",
    "444alpha": "yuva444p",
}
PIXEL_FORMATS = frozenset(_PIXEL_FORMATS.values())
_FIELDS = {"t": "tff", "b": "bff"}
_RANGES = {"XCOLORRANGE=FULL": "pc", "XCOLORRANGE=LIMITED": "tv"}


class Y4mSource(OpenedSource):
    def __init__(self, stream: BinaryIO, size: int = 0) -> None:
        """`stream` is just past the magic bytes. `size` is that of the file, or 0 for a pipe."""
        self.cleanup = ExitStack()
        self._stream = stream
        line = _read_line(stream)
        self._layout, height, width, properties = _parse_header(line)
        self._markers: list[str] = []
        self._first_frame = stream.tell() if size else None
        self._is_fresh = True
        variable = self._layout.variable(height, width)
        self.description = Description(FORMAT, (variable,), properties.metadata(), size=size)
        # The header is metadata, as a decoder on a pipe needs it before any attachment.
        if line != _usual_header(Clip.of(self.description)):
            metadata = {**properties.metadata(), "y4m": line}
            self.description = replace(self.description, metadata=metadata)
        frame_bytes = replace(variable, shape=(1, height, width)).nbytes + len(_MARKER)
        self.frames_hint = (size - (self._first_frame or 0)) // frame_bytes

    def slabs(self, index: int) -> Iterator[Slab]:
        if self._first_frame is not None:
            self._stream.seek(self._first_frame)
        elif not self._is_fresh:
            raise InputError("a pipe can be read only once: save the video to a file first")
        self._is_fresh, self._markers = False, []
        variable, is_empty = self.description.variables[index], True
        most = frames.PIPED_FRAMES if self._first_frame is None else 0
        for slab in frames.read_slabs(self._stream, self._layout, variable, self._next_frame, most):
            is_empty = False
            yield slab
        if is_empty:
            raise InputError("the video has no frames: export it again")

    def attachments(self) -> Mapping[str, BinaryIO]:
        # A file can be scanned for its markers. Scanning a pipe would use up its frames.
        if self._is_fresh and self._first_frame is not None:
            deque(self.slabs(0), maxlen=0)
        has_parameters = set(self._markers) - {_MARKER.decode(), ""}
        return (
            {MARKERS: BytesIO("".join(self._markers).encode("latin-1"))} if has_parameters else {}
        )

    def _next_frame(self) -> bool:
        line = _read_line(self._stream)
        if line and not line.startswith("FRAME"):
            raise InputError("a Y4M frame lacks its marker: export the video again")
        self._markers.append(sys.intern(line))
        return bool(line)


def write(source: Source, stream: BinaryIO) -> None:
    clip = Clip.of(source.description)
    if clip.layout.name not in PIXEL_FORMATS:
        raise OutputError(f"Y4M cannot hold {clip.layout.name} samples: write a .mkv file instead")
    stream.write(Y4M_MAGIC + _header(clip, source.description).encode("latin-1"))
    markers = _stored_markers(source)
    for slab in source.slabs(0):
        frames.write_frames(stream, clip.layout, slab.planes, markers)
        stream.flush()


def _stored_markers(source: Source) -> Iterator[bytes]:
    """The line that starts each frame. Frames that are averaged have no parameters."""
    variable = source.description.variables[0]
    content = attachment_bytes(source, MARKERS) if source.description.format == FORMAT else None
    if not content or any(part.step > 1 for part in variable.region):
        return itertools.repeat(_MARKER)
    lines = BytesIO(content).readlines()
    is_valid = all(line.startswith(b"FRAME") and line.endswith(b"\n") for line in lines)
    check_stored(is_valid, "list of Y4M frames")
    first = variable.region[0].start if variable.region else 0
    return itertools.chain(lines[first:], itertools.repeat(_MARKER))


def _read_line(stream: BinaryIO) -> str:
    line = stream.readline(_LINE_BYTES)
    if len(line) == _LINE_BYTES:
        raise InputError("a Y4M header or frame marker has no end: export the video again")
    if line and not line.endswith(b"\n"):
        raise InputError(frames.CUT_SHORT)
    return line.decode("latin-1")


def _parse_header(line: str) -> tuple[pixels.FrameLayout, int, int, Properties]:
    words = line.split()
    values = {word[0]: word[1:] for word in words}
    chroma = values.get("C", "420")
    layout = pixels.named(_PIXEL_FORMATS.get(chroma, ""))
    if layout is None:
        raise InputError(f"the Y4M colour space {chroma[:20]!a} is unknown: export it as yuv420p")
    height, width = (_integer(values.get(key, "")) for key in "HW")
    if not 0 < height * width <= MAX_PIXELS:
        raise InputError("the Y4M header gives no usable frame size: export the video again")
    tags = known_tags(
        range=next((_RANGES[word] for word in words if word in _RANGES), ""),
        siting=_SITINGS.get(chroma, ""),
        fields=_FIELDS.get(values.get("I", ""), ""),
    )
    rate, aspect = (_fraction(values.get(key, "")) for key in "FA")
    return layout, height, width, Properties(rate or Properties.rate, aspect=aspect, **tags)


def _header(clip: Clip, description: Description) -> str:
    """The source's own line, or for a part of the video a new one with the source's X tags."""
    line = description.metadata.get("y4m") if description.format == FORMAT else None
    if line is None:
        return _usual_header(clip)
    layout, *sizes, _ = _parse_header(line)
    is_true = (layout, *sizes) == (clip.layout, *clip.variable.full_shape[1:])
    check_stored(is_true and line.index("\n") == len(line) - 1, "Y4M header")
    if not clip.variable.region:
        return line
    tags = (word for word in line.split() if word.startswith("X") and word not in _RANGES)
    return " ".join([*_usual_header(clip).split(), *tags]) + "\n"


def _usual_header(clip: Clip) -> str:
    properties = clip.properties
    names = [name for name, held in _PIXEL_FORMATS.items() if held == clip.layout.name]
    chroma = next((name for name in names if _SITINGS.get(name) == properties.siting), names[0])
    words = [
        f"W{clip.width} H{clip.height} F{ratio(properties.rate, ':')}",
        f"I{properties.fields[:1] or 'p'}",
        f"A{ratio(properties.aspect, ':') if properties.aspect else '0:0'} C{chroma}",
        *(word for word, value in _RANGES.items() if value == properties.range),
    ]
    return " ".join(words) + "\n"


def _integer(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else 0


def _fraction(text: str) -> Fraction:
    """A ratio such as 30000:1001, or 0 if it is unknown or unusable."""
    top, _, bottom = map(_integer, text.partition(":"))
    return Fraction(top, bottom) if bottom and fits_ffmpeg(Fraction(top, bottom)) else Fraction(0)
