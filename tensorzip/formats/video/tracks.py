"""Audio and subtitles: copied into the "tracks" attachment, and from it into a new video."""

import shutil
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tensorzip.errors import DamagedError
from tensorzip.formats.video import ffmpeg
from tensorzip.formats.video.containers import MediaContainer
from tensorzip.formats.video.probe import MediaStream

ATTACHMENT = "tracks"
KINDS = ("Audio", "Subtitle")
_MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
# A whole number of these units makes one sample at the usual audio rates, so starts are exact.
MOVIE_TIMESCALE = ("-movie_timescale", "7056000")
_KEEP_TIMES = {
    "mp4": MOVIE_TIMESCALE,
    "mov": MOVIE_TIMESCALE,
    "matroska": ("-avoid_negative_ts", "disabled"),
}
_DAMAGED = "the stored audio and subtitles cannot be read: restore a backup"


class TimeRange(NamedTuple):
    """Both are seconds on the stored clock. `start` becomes zero, and only a `stop` cuts."""

    start: Fraction
    stop: Fraction | None = None


class Tracks(NamedTuple):
    """ffmpeg's arguments that add the tracks, as its second input, to a video."""

    input: Sequence[str] = ()
    output: Sequence[str] = ()
    notes: Sequence[str] = ()


def extract(
    source: Sequence[str], demuxer: str, streams: Sequence[MediaStream], path: Path
) -> list[MediaStream]:
    """Copy `streams` of ffmpeg's input `source` to `path`. Returns those that it cannot."""
    # The source's own family keeps edit lists and subtitles that Matroska has no place for.
    muxers = ("mp4", "mov", "matroska") if demuxer == "mov" else ("matroska", "mov")

    def copy(chosen: Sequence[MediaStream]) -> bool:
        maps = [word for stream in chosen for word in ("-map", f"0:{stream.number}")]
        return bool(chosen) and any(_copy([*source, *maps], muxer, path) for muxer in muxers)

    if copy(streams):
        return []
    kept: list[MediaStream] = []
    for stream in streams:
        if copy([*kept, stream]):
            kept.append(stream)
    return [stream for stream in streams if stream not in kept] if copy(kept) else list(streams)


def prepare(
    attachment: BinaryIO, time_range: TimeRange | None, container: MediaContainer, folder: Path
) -> Tracks:
    """Fit the tracks to a container, and to the `time_range` of a video that is moved or cut."""
    if not container.audio:
        return Tracks(notes=["audio and subtitles are left out: use .mkv to keep them"])
    path = folder / "tracks"
    with path.open("wb") as file:
        shutil.copyfileobj(attachment, file)
    source = [*(_trim(time_range) if time_range else ()), *_input(path)]
    for audio, subtitles, note in _ways(container):
        if _accepts(container, [*source, *_mapping(0, audio, subtitles)], folder / "trial"):
            return Tracks(source, _mapping(1, audio, subtitles), [note] if note else [])
    if not ffmpeg.succeeds([*source, *_mapping(0, "copy", "copy"), "-t", "0", "-f", "null", "-"]):
        raise DamagedError(_DAMAGED)
    return Tracks(notes=["the tracks do not fit this container: use .mkv or .mp4 to keep them"])


def _copy(arguments: Sequence[str], muxer: str, path: Path) -> bool:
    plain = ("-c", "copy", "-map_metadata:g", "-1", "-map_chapters", "-1", *ffmpeg.BITEXACT)
    return ffmpeg.succeeds([*arguments, *plain, *_KEEP_TIMES[muxer], "-f", muxer, ffmpeg.url(path)])


def _input(path: Path) -> list[str]:
    # Left to guess, ffmpeg would follow a playlist that a hostile file stores here.
    with path.open("rb") as file:
        demuxer = "matroska" if file.read(4) == _MATROSKA_MAGIC else "mov"
    return ["-protocol_whitelist", "file", "-f", demuxer, "-i", ffmpeg.url(path)]


def _trim(time_range: TimeRange) -> list[str]:
    """Input options that move the packets, and keep those which start within `time_range`."""
    shift = ["-itsoffset", f"{-float(time_range.start):.6f}"]
    if time_range.stop is None:
        return shift
    # A bitstream filter drops the rest, because seeking keeps whatever follows the previous cue.
    length = f"{float(time_range.stop - time_range.start):.6f}"
    return [*shift, "-bsf", f"noise=amount=0:drop=lt(pts*tb\\,0)+gte(pts*tb\\,{length})"]


def _mapping(index: int, audio: str, subtitles: str) -> list[str]:
    words = ["-map", f"{index}:a?", "-c:a", audio]
    return [*words, "-map", f"{index}:s?", "-c:s", subtitles] if subtitles else words


def _ways(container: MediaContainer) -> Iterator[tuple[str, str, str]]:
    """Codecs for audio and subtitles, with a note on the loss, from best to worst."""
    subtitle_ways = {
        "copy": "",
        container.subtitles: f"subtitles are converted to {container.subtitles}",
        "": "subtitles are left out",
    }
    for audio in ("copy", container.audio):
        for subtitles, subtitle_note in subtitle_ways.items():
            audio_note = "" if audio == "copy" else f"audio is converted to {audio}"
            losses = " and ".join(filter(None, (audio_note, subtitle_note)))
            yield audio, subtitles, losses and f"{losses}, to fit this container"


def _accepts(container: MediaContainer, arguments: Sequence[str], trial: Path) -> bool:
    """Whether the muxer takes these tracks. It says so only when it writes a header."""
    output = ["-t", "0", "-f", container.muxer, ffmpeg.url(trial)]
    with ffmpeg.Process(["-copyts", *arguments, *output], level="warning") as process:
        # A transport stream takes any codec, but as data that no player recognises.
        return process.finish() and "private data stream" not in process.messages()
