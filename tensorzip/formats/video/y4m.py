"""YUV4MPEG2, read and written without ffmpeg, which does not notice when one is cut short."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from typing import BinaryIO

from tensorzip.core.dataset import Description, Slab, Source
from tensorzip.errors import InputError, OutputError
from tensorzip.formats.common.record import OpenedSource
from tensorzip.formats.video import Y4M_MAGIC, frames, pixels
from tensorzip.formats.video.clip import FORMAT, Clip
from tensorzip.formats.video.properties import Properties, fits_ffmpeg, known_tags, ratio

MAX_PIXELS = 1 << 28
_MARKER = b"FRAME\n"
_LINE_BYTES = 4096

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
        self._layout, height, width, properties = _parse_header(_read_line(stream))
        self._first_frame = stream.tell() if size else None
        self._is_fresh = True
        variable = self._layout.variable(height, width)
        self.description = Description(FORMAT, (variable,), properties.metadata(), size=size)
        frame_bytes = replace(variable, shape=(1, height, width)).nbytes + len(_MARKER)
        self.frames_hint = (size - (self._first_frame or 0)) // frame_bytes

    def slabs(self, index: int) -> Iterator[Slab]:
        if self._first_frame is not None:
            self._stream.seek(self._first_frame)
        elif not self._is_fresh:
            raise InputError("a pipe can be read only once: save the video to a file first")
        self._is_fresh = False
        variable, is_empty = self.description.variables[index], True
        most = frames.PIPED_FRAMES if self._first_frame is None else 0
        for slab in frames.read_slabs(self._stream, self._layout, variable, self._next_frame, most):
            is_empty = False
            yield slab
        if is_empty:
            raise InputError("the video has no frames: export it again")

    def _next_frame(self) -> bool:
        line = _read_line(self._stream)
        if line and not line.startswith("FRAME"):
            raise InputError("a Y4M frame lacks its marker: export the video again")
        return bool(line)


def write(source: Source, stream: BinaryIO) -> None:
    clip = Clip.of(source.description)
    if clip.layout.name not in PIXEL_FORMATS:
        raise OutputError(f"Y4M cannot hold {clip.layout.name} samples: write a .mkv file instead")
    stream.write(_header(clip))
    for slab in source.slabs(0):
        frames.write_frames(stream, clip.layout, slab.planes, _MARKER)
        stream.flush()


def _read_line(stream: BinaryIO) -> str:
    line = stream.readline(_LINE_BYTES)
    if line and not line.endswith(b"\n") and len(line) < _LINE_BYTES:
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


def _header(clip: Clip) -> bytes:
    properties = clip.properties
    names = [name for name, held in _PIXEL_FORMATS.items() if held == clip.layout.name]
    chroma = next((name for name in names if _SITINGS.get(name) == properties.siting), names[0])
    words = [
        f"W{clip.width} H{clip.height} F{ratio(properties.rate, ':')}",
        f"I{properties.fields[:1] or 'p'}",
        f"A{ratio(properties.aspect, ':') if properties.aspect else '0:0'} C{chroma}",
        *(word for word, value in _RANGES.items() if value == properties.range),
    ]
    return Y4M_MAGIC + " ".join(words).encode() + b"\n"


def _integer(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else 0


def _fraction(text: str) -> Fraction:
    """A ratio such as 30000:1001, or 0 if it is unknown or unusable."""
    top, _, bottom = map(_integer, text.partition(":"))
    return Fraction(top, bottom) if bottom and fits_ffmpeg(Fraction(top, bottom)) else Fraction(0)
