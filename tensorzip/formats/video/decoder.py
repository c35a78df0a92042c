"""One run of ffmpeg over a video file: raw frames on a pipe, and a report on them."""

import re
import struct
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import BufferedReader
from pathlib import Path
from typing import cast

from tensorzip.core.dataset import Slab
from tensorzip.errors import InputError, UnsupportedError
from tensorzip.formats.video import endings, ffmpeg, frames, pixels, probe
from tensorzip.formats.video.properties import Properties
from tensorzip.storage.scratch import scratch_folder

_USUAL_DEMUXERS = "mov,matroska,avi,mpegts,mpeg,gif,flv,asf,nut,mxf,ogg,ivf,h264,hevc"
# These open other files that the input names, or draw text and arbitrary bytes as pictures.
_REFUSED_DEMUXERS = {
    "hls", "dash", "concat", "imf", "image2", "avisynth", "vapoursynth", "vobsub", "dvdvideo",
    "sdp", "rtp", "rtsp", "sap", "webm_dash_manifest", "svg_pipe", "tty", "bin", "xbin", "adf",
    "idf",
}  # fmt: skip
# ffmpeg's own decoders skip the alpha plane of these codecs.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_ALPHA_PALETTES = ("png", "apng", "gif")


class _UnlistedFormatError(UnsupportedError):
    """The file's format is not among the demuxers that were allowed."""


@dataclass(frozen=True)
class InputSettings:
    """How to read a file. The defaults suit most, so that those need only one run."""

    path: Path
    demuxers: str = _USUAL_DEMUXERS
    codec: str = ""
    pixel_format: str = ""

    @property
    def input(self) -> list[str]:
        # With -copyts, the picture and the tracks stay on one clock across separate runs.
        return [
            *("-copyts", "-protocol_whitelist", "file", "-format_whitelist", self.demuxers),
            *(("-c:v", self.codec) if self.codec else ()),
            *("-noautorotate", "-i", ffmpeg.url(self.path)),
        ]


class DecodingRun:
    """A run of ffmpeg that has started, and waits with its first frame."""

    def __init__(self, settings: InputSettings) -> None:
        self.settings = settings
        self._cleanup = ExitStack()
        self.report_path = self._cleanup.enter_context(scratch_folder()) / "report"
        arguments = [
            *("-xerror", *settings.input, "-map", "0:V:0", "-map_metadata", "-1"),
            # Renumbered after the report, because the output refuses times that fail to rise.
            *("-vf", f"{probe.FILTER},setpts=N", "-fps_mode", "passthrough"),
            *(("-pix_fmt", settings.pixel_format) if settings.pixel_format else ()),
            *("-enc_time_base", "filter", "-threads", "1", "-f", "rawvideo", "pipe:1"),
        ]
        self._process = ffmpeg.Process(arguments, report_in=self.report_path.parent)
        try:
            if not self._has_frame():
                self._process.finish()
                raise self._why_no_frame()
            self.probe = probe.read_probe(self.report_path)
        except BaseException:
            self.close()
            raise

    @property
    def layout(self) -> pixels.FrameLayout:
        name = self.probe.pixel_format
        if name == "pal8" and self.probe.video.codec not in _ALPHA_PALETTES:
            name = "rgb24"
        return pixels.exact_layout(name) or pixels.nearest_layout(name)

    def slabs(self) -> Generator[Slab, None, None]:
        variable = self.layout.variable(self.probe.height, self.probe.width)
        slabs = frames.read_slabs(self._process.output, self.layout, variable, self._has_frame)
        yield from frames.read_ahead(slabs, self._process.kill)
        if not self._process.finish() or endings.log_says_cut(self._process.messages()):
            raise self._damage()

    def complaint(self) -> str:
        """What ffmpeg objected to in a video that it read to the end, if anything."""
        return self._process.cause() if self._process.messages() else ""

    def close(self) -> None:
        self._process.close()
        self._cleanup.close()

    def _has_frame(self) -> bool:
        return bool(cast(BufferedReader, self._process.output).peek(1))

    def _damage(self) -> InputError:
        return InputError(
            f"the video is cut short or damaged ({self._process.cause()}): fetch or export it again"
        )

    def _why_no_frame(self) -> InputError:
        messages = self._process.messages()
        if "Format not on whitelist" in messages:
            return _UnlistedFormatError(
                "it is text, a playlist or a picture, not a self-contained video: "
                "convert it to .mkv first"
            )
        if endings.log_says_cut(messages):
            return self._damage()
        is_whole = "matches no streams" in messages
        cause = "it has no picture" if is_whole else self._process.cause()
        kind = UnsupportedError if is_whole else InputError
        return kind(f"ffmpeg finds no video in it ({cause}): check that the file plays")


def start(path: Path) -> DecodingRun:
    """Start decoding, and start again in the rare cases where the first frame calls for it."""
    try:
        decoder = DecodingRun(InputSettings(path))
    except _UnlistedFormatError:
        decoder = DecodingRun(
            InputSettings(path, ",".join(sorted(ffmpeg.demuxers() - _REFUSED_DEMUXERS)))
        )
    video = decoder.probe.video
    if video.codec in _ALPHA_DECODERS and re.search(r"alpha_mode *: 1", video.text, re.I):
        decoder.close()
        decoder = DecodingRun(replace(decoder.settings, codec=_ALPHA_DECODERS[video.codec]))
    if decoder.layout.name != decoder.probe.pixel_format:
        decoder.close()
        decoder = DecodingRun(replace(decoder.settings, pixel_format=decoder.layout.name))
    return decoder


def with_mirror(properties: Properties, source: Sequence[str], folder: Path) -> Properties:
    """Add the mirroring, which the log leaves out, from the matrix of a one-frame copy."""
    copy = folder / "matrix.mov"
    frame = ["-map", "0:V:0", "-frames:v", "1", "-s", "16x16", "-c:v", "png", "-map_metadata", "-1"]
    if not ffmpeg.succeeds([*source, *frame, ffmpeg.url(copy)]):
        return properties
    data = copy.read_bytes()
    box = data.rindex(b"tkhd") - 4
    # A track header ends with its matrix of nine numbers, then width and height.
    end = box + int.from_bytes(data[box : box + 4], "big")
    a, b, _, c, d = struct.unpack_from(">5i", data, end - 44)
    if a * d >= b * c:
        return properties
    return replace(properties, mirror=True, rotation=(180 - properties.rotation) % 360)
