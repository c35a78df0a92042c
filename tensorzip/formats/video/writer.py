"""A source as a video file."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tensorzip.core.dataset import Planes, Source
from tensorzip.errors import ArgumentError, OutputError
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.video import containers, ffmpeg, frames, gif, timeline, tracks, y4m
from tensorzip.formats.video.clip import FORMAT, Clip
from tensorzip.formats.video.containers import MediaContainer, VideoCodec
from tensorzip.formats.video.properties import MAX_TERM, Properties, ratio
from tensorzip.formats.video.timeline import Timeline

MAX_CRF = 51
LOSSLESS_NOTE = (
    "the video holds the decoded samples exactly, so it is large and some players refuse it; "
    "--crf 20 gives a small copy that plays anywhere"
)
# The muxer holds frames back while it waits for a sparse track: by default, ten seconds of them.
_INTERLEAVE_MICROSECONDS = 500_000
# A later start is a broadcast's clock, which players of other containers would sit through.
_LATEST_START_SECONDS = 60


class Timing(NamedTuple):
    times: Timeline | None
    """It is None where frames simply follow the rate from zero."""
    time_range: tracks.TimeRange | None = None
    notes: Sequence[str] = ()


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    if options.crf is not None and not 0 <= options.crf <= MAX_CRF:
        raise ArgumentError(f"--crf must be from 0 to {MAX_CRF}; 20 suits most clips")
    clip, suffix = Clip.of(source.description), path.suffix.lower()
    container, codec = containers.choose(suffix, clip, options)
    attachments = source.attachments() if source.description.format == FORMAT else {}
    timing = _timing(clip, attachments, container)
    notes = [*timing.notes]
    if lost := container.losses(clip, codec):
        fix = "" if suffix == containers.EXACT_SUFFIX else f": {containers.EXACT_SUFFIX} has"
        notes.append(f"{suffix} has no place for this video's {' and '.join(lost)}{fix}")
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        folder, sound = Path(name), tracks.Tracks()
        if tracks.ATTACHMENT in attachments:
            sound = tracks.prepare(
                attachments[tracks.ATTACHMENT], timing.time_range, container, folder
            )
        if codec is containers.RAW:
            with path.open("wb") as file:
                y4m.write(source, file)
        else:
            # The filters go in a file, since timestamps can outgrow a command line.
            script = folder / "filters"
            script.write_text(",".join(_filters(clip, timing.times, container, codec)))
            arguments = [
                *("-copyts", *_raw_input(clip, codec), *sound.input),
                *("-map", "0:v", "-/filter:v", str(script.absolute()), *sound.output),
                *_encoder(clip, container, codec, options),
                *_muxer(timing.times, container),
                ffmpeg.url(path),
            ]
            _run(arguments, source, _frame_writer(clip, codec))
    return [*notes, *sound.notes, *([LOSSLESS_NOTE] if codec and codec != containers.GIF else [])]


def _timing(clip: Clip, attachments: Mapping[str, BinaryIO], container: MediaContainer) -> Timing:
    region, count = clip.variable.region, clip.variable.full_shape[0]
    stored = attachments.get(timeline.ATTACHMENT)
    if container.muxer == "yuv4mpegpipe":
        return Timing(None, notes=["Y4M has no timestamps: .mp4 keeps them"] if stored else [])
    if stored:
        times = Timeline.from_stream(stored, clip.stored.start, count or None)
    elif region or clip.stored.start:
        # Of a stream that has not ended, the last run of frames goes on without limit.
        times = Timeline.steady(clip.stored, count or 1)
    else:
        return Timing(None)
    time_range = None
    if region:
        part = region[0]
        if part.stop - part.start < count:
            time_range = tracks.TimeRange(times.seconds(part.start), times.seconds(part.stop))
        times = times.select(part)
    first = times.seconds(0)
    # An MP4 hides the frames before zero.
    is_astray = first < 0 or (first > _LATEST_START_SECONDS and container.muxer != "mpegts")
    if time_range is None and is_astray:
        time_range = tracks.TimeRange(first)
    if time_range:
        times = Timeline(times.tick, times.edges - times.edges[0])
    # An AVI's clock is its frame rate.
    tick = 1 / clip.properties.rate if container.muxer == "avi" else container.tick
    if tick is None or (not stored and container.muxer != "avi"):
        return Timing(times, time_range)
    held = times.in_ticks_of(tick)
    if container.muxer == "avi" and held.edges[0]:
        return Timing(
            held, time_range, ["AVI shows the first frame from time zero: .mp4 keeps its time"]
        )
    if not stored or held.same_starts(times):
        return Timing(held, time_range)
    return Timing(
        held, time_range, [f"timestamps are rounded to {tick} s: .mp4 keeps them exactly"]
    )


def _raw_input(clip: Clip, codec: VideoCodec | None) -> list[str]:
    properties = clip.properties
    pixel_format = gif.PIXEL_FORMAT if codec is containers.GIF else clip.layout.name
    return [
        *("-f", "rawvideo", "-pixel_format", pixel_format),
        *("-video_size", f"{clip.width}x{clip.height}", "-framerate", ratio(properties.rate)),
        *(("-display_rotation", f"{properties.rotation:.2f}") if properties.rotation else ()),
        *(("-display_hflip",) if properties.mirror else ()),
        *("-noautorotate", "-i", "pipe:0"),
    ]


def _filters(
    clip: Clip, times: Timeline | None, container: MediaContainer, codec: VideoCodec | None
) -> list[str]:
    properties = clip.properties
    filters = [_tagging(properties, is_rgb="R" in clip.layout.order)]
    if times:
        filters += [f"settb={ratio(times.tick)}", f"setpts='{times.expression()}'"]
    if codec is None and container.muxer != "gif":
        filters += _for_players(clip)
    filters.append(f"setsar={ratio(properties.aspect)}:max={MAX_TERM}")
    if codec is None and container.muxer == "gif":
        filters.append(gif.APPROXIMATE)
    return filters


def _tagging(properties: Properties, is_rgb: bool) -> str:
    """A filter that only labels the frames. The output options would convert them."""
    tags = {
        "field_mode": properties.fields or "prog",
        "range": properties.range,
        "colorspace": "gbr" if is_rgb else properties.matrix,
        "color_primaries": properties.primaries,
        "color_trc": properties.transfer,
    }
    return "setparams=" + ":".join(f"{key}={value}" for key, value in tags.items() if value)


def _for_players(clip: Clip) -> list[str]:
    """Filters that give what every player takes: an even size, and limited-range 8-bit 4:2:0."""
    matrix = ":out_color_matrix=bt709" if "R" in clip.layout.order else ""
    height, width = (side + side % 2 for side in (clip.height, clip.width))
    return [f"scale={width}:{height}:out_range=tv{matrix}", "format=yuv420p"]


def _encoder(
    clip: Clip, container: MediaContainer, codec: VideoCodec | None, options: WriteOptions
) -> list[str]:
    if codec is None:
        return container.lossy.format(crf=options.crf).split()
    properties, words = clip.properties, codec.arguments.split()
    if codec is not containers.GIF:
        words += ["-pix_fmt", dict(codec.repacks).get(clip.layout.name, clip.layout.name)]
    if properties.range:
        # Unless told, ffmpeg 9 squeezes full-range samples into the limited range for FFV1.
        words += ["-color_range", properties.range]
    if properties.siting:
        words += ["-chroma_sample_location", properties.siting]
    if properties.fields and codec.whole_chroma:
        words += ["-flags:v", "+ildct"]
    return words


def _muxer(times: Timeline | None, container: MediaContainer) -> list[str]:
    words = ["-fps_mode", "passthrough", "-enc_time_base:v", "filter"]
    if times:
        last, end = times.edges[-2:]
        words += [
            "-bsf:v",
            f"setts=pts=PTS:duration=if(eq(PTS\\,{last})\\,{end - last}\\,DURATION)",
        ]
    if container.muxer in ("mp4", "mov"):
        words += tracks.MOVIE_TIMESCALE
    words += ["-max_interleave_delta", str(_INTERLEAVE_MICROSECONDS), "-map_chapters", "-1"]
    return [*words, *container.arguments.split(), *ffmpeg.BITEXACT, "-f", container.muxer]


def _frame_writer(clip: Clip, codec: VideoCodec | None) -> Callable[[BinaryIO, Planes], None]:
    if codec is containers.GIF:
        return gif.write_frames
    return lambda stream, planes: frames.write_frames(stream, clip.layout, planes)


def _run(arguments: list[str], source: Source, send: Callable[[BinaryIO, Planes], None]) -> None:
    with ffmpeg.Process(arguments) as process:
        is_sent = False
        # A broken pipe means that ffmpeg has failed, and its message says why.
        with suppress(BrokenPipeError):
            frames.write_behind(source.slabs(0), lambda p: send(process.input, p), process.kill)
            is_sent = True
        if not (process.finish() and is_sent):
            raise OutputError(
                f"ffmpeg cannot write the video ({process.cause()}): "
                "check the free space, or try .mkv"
            )
