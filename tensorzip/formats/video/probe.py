"""What ffmpeg's log says about an input. The bundled program comes without ffprobe."""

import re
from array import array
from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from tensorzip.errors import InputError
from tensorzip.formats.video.properties import Properties, known_tags

FILTER = "showinfo=checksum=0"

# Threads share the log, so each pattern matches the text of a single logging call.
_FRAME = re.compile(
    r"n: *\d+ pts: *(?P<time>\S+) pts_time:\S+ +duration: *(?P<duration>\S+) .*?"
    r"fmt:(?P<format>\w+) (?:cl:(?P<siting>\w+) )?sar:(?P<aspect>\d+/\d+) "
    r"s:(?P<width>\d+)x(?P<height>\d+) i:(?P<fields>\w)"
)
_CLOCK = re.compile(r"config in time_base: (\d+/\d+), frame_rate: (\d+/\d+)")
_STREAM = re.compile(r"^ +Stream #0:(\d+)\S*: (\w+): (\w+).*\n(?:    .*\n)*", re.MULTILINE)
_END_OF_HEADER = "Stream mapping:\n"

# Tags that describe the container rather than what was filmed.
_TECHNICAL_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "software"}
_SIDE_DATA = {
    "HDR mastering and light levels": "mastering display|content light level",
    "dynamic HDR metadata": "dovi|dolby vision|smpte2094",
    "closed captions": "closed captions",
    "the ICC profile": "icc profile",
    "the 3-D or spherical layout": "stereo ?3d|spherical",
    "the container's cropping": "frame cropping",
}


class MediaStream(NamedTuple):
    number: int
    kind: str
    """It is Video, Audio, Subtitle, Data or Attachment."""
    codec: str
    text: str


@dataclass(frozen=True)
class Probe:
    """What ffmpeg has said about a video by the time that its first frame is out."""

    demuxer: str
    seconds: float
    video: MediaStream
    others: tuple[MediaStream, ...]
    pixel_format: str
    height: int
    width: int
    tick: Fraction
    properties: Properties
    has_display_matrix: bool
    extras: tuple[str, ...]
    """Names for what the file holds besides samples, properties and streams."""


def read_probe(path: Path) -> Probe:
    with _open(path) as lines:
        header = "".join(takewhile(_END_OF_HEADER.__ne__, lines))
        first = lines.read(1 << 16)
    frame, clock = _FRAME.search(first), _CLOCK.search(first)
    demuxer = re.search(r"^Input #0, (\w+)", header, re.MULTILINE)
    streams = [MediaStream(int(m[1]), m[2], m[3], m[0]) for m in _STREAM.finditer(header)]
    video = next((s for s in streams if s.kind == "Video" and "(attached pic)" not in s.text), None)
    if not (frame and clock and demuxer and video):
        raise InputError("ffmpeg's description of the video is not understood: use ffmpeg 7 to 9")
    picture = video.text + first
    rotation = re.search(r"rotation of (-?[\d.]+) degrees", picture)
    tick = _fraction(clock[1])
    properties = Properties(
        rate=_true_rate(_fraction(clock[2])) or Properties.rate,
        start=_number(frame["time"]) * tick,
        aspect=_fraction(frame["aspect"]),
        rotation=_degrees(rotation[1]) if rotation else 0,
        **known_tags(
            range=_tag("color_range", first),
            matrix=_tag("color_space", first),
            primaries=_tag("color_primaries", first),
            transfer=_tag("color_trc", first),
            siting=frame["siting"],
            fields={"T": "tff", "B": "bff"}.get(frame["fields"], ""),
        ),
    )
    return Probe(
        demuxer[1],
        _seconds(header),
        video,
        tuple(stream for stream in streams if stream is not video),
        frame["format"],
        int(frame["height"]),
        int(frame["width"]),
        tick,
        properties,
        rotation is not None,
        _extras(header, picture),
    )


def read_frames(path: Path) -> tuple[np.ndarray, bool]:
    """Each frame's start and the last one's end, and whether size or format ever changes."""
    edges, kinds, duration = array("q"), set(), 0
    with _open(path) as lines:
        for _ in takewhile(_END_OF_HEADER.__ne__, lines):
            pass
        for frame in filter(None, (_FRAME.search(line) for line in lines if " pts:" in line)):
            is_timed = frame["time"] != "NOPTS" or not edges
            edges.append(_number(frame["time"]) if is_timed else edges[-1] + duration)
            duration = _number(frame["duration"])
            kinds.add(frame.group("format", "width", "height"))
    return np.r_[edges, edges[-1] + duration], len(kinds) > 1


def _open(path: Path) -> TextIO:
    return path.open(encoding="utf-8", errors="replace")


def _number(text: str) -> int:
    return 0 if text == "NOPTS" else int(text)


def _fraction(text: str) -> Fraction:
    return Fraction(0) if text.endswith("/0") else Fraction(text)


def _degrees(text: str) -> float:
    degrees = float(text)
    return int(degrees) if degrees.is_integer() else degrees


def _true_rate(rate: Fraction) -> Fraction:
    """Matroska stores a period in nanoseconds, which ffmpeg reads as 19001/317 for 60000/1001."""
    ntsc = Fraction(round(rate) * 1000, 1001)
    return ntsc if abs(rate - ntsc) < rate / 10**7 else rate


def _tag(name: str, text: str) -> str:
    match = re.search(rf"{name}:([\w-]+)", text)
    return match[1] if match else ""


def _seconds(header: str) -> float:
    match = re.search(r"^  Duration: (\d+):(\d+):([\d.]+)", header, re.MULTILINE)
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else 0


def _extras(header: str, picture: str) -> tuple[str, ...]:
    side_data = picture.lower()
    extras = [name for name, pattern in _SIDE_DATA.items() if re.search(pattern, side_data)]
    if "\n  Chapters:" in header:
        extras.append("chapters")
    opening = header.partition("\n  Duration:")[0]
    tags = re.findall(r"^    ([\w.-]+) *: (?!1970-01-01T00:00:00)", opening, re.M | re.ASCII)
    if names := sorted({tag.lower() for tag in tags} - _TECHNICAL_TAGS):
        extras.append(f"tags ({', '.join(names)})")
    return tuple(extras)
