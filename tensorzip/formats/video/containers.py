"""What each kind of video file can hold, and by which codec."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import PurePath

from tensorzip.core.dataset import Description
from tensorzip.errors import OutputError
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.video import y4m
from tensorzip.formats.video.clip import Clip

EXACT_SUFFIX = ".mkv"
PLAYER_SUFFIX = ".mp4"
_MAX_SIDE = 8192


def _formats(families: str, *depths: int) -> frozenset[str]:
    """Pixel formats of 8 bits and of the other `depths`."""
    endings = ["", *(f"{bits}le" for bits in depths)]
    return frozenset(family + ending for family in families.split() for ending in endings)


@dataclass(frozen=True)
class VideoCodec:
    arguments: str
    pixel_formats: Collection[str]
    """The layouts that it keeps exactly."""
    repacks: tuple[tuple[str, str], ...] = ()
    """Layouts that it takes only in another byte order."""
    tags: bool = False
    """Its own stream holds the colour tags."""
    whole_chroma: bool = False
    """The size must be a multiple of the subsampling, and at most _MAX_SIDE."""

    def holds(self, clip: Clip) -> bool:
        rows, columns = clip.layout.subsampling
        rows *= 2 if clip.properties.fields else 1
        is_whole = clip.height % rows == 0 and clip.width % columns == 0
        fits = is_whole and max(clip.height, clip.width) <= _MAX_SIDE
        return clip.layout.name in self.pixel_formats and (fits or not self.whole_chroma)


# Grey is left out, because decoders give it back as YUV.
H264 = VideoCodec(
    "-c:v libx264 -preset ultrafast -qp 0",
    _formats("yuv420p yuv422p yuv444p", 10),
    tags=True,
    whole_chroma=True,
)
H264_RGB = replace(
    H264,
    arguments="-c:v libx264rgb -preset ultrafast -qp 0",
    pixel_formats={"gbrp"},
    repacks=(("gbrp", "bgr0"),),
)
HUFFMAN = VideoCodec("-c:v ffvhuff", {"gray", "yuv420p", "yuv422p", "yuv444p"}, whole_chroma=True)
FFV1 = VideoCodec(
    "-c:v ffv1",
    _formats("gray gbrp gbrap yuv420p yuv422p yuv444p", 9, 10, 12, 14, 16) - {"gbrap9le"}
    | _formats("yuva420p yuva422p yuva444p", 9, 10, 16)
    | _formats("yuva422p yuva444p yuv440p", 10, 12)
    | {"yuv411p", "yuv410p", "ya8"},
    repacks=(("gbrp", "bgr0"), ("gbrap", "bgra")),
)
_PNG_FORMATS = {
    "gray": "gray", "gray16le": "gray16be", "ya8": "ya8", "ya16le": "ya16be",
    "gbrap": "rgba", "gbrp16le": "rgb48be", "gbrap16le": "rgba64be",
}  # fmt: skip
PNG = VideoCodec("-c:v png -compression_level 1", _PNG_FORMATS, repacks=tuple(_PNG_FORMATS.items()))
_VP9_SPEED = "-deadline realtime -cpu-used 8 -row-mt 1 -lag-in-frames 0"
VP9 = VideoCodec(
    f"-c:v libvpx-vp9 -lossless 1 {_VP9_SPEED}",
    _formats("yuv420p yuv422p yuv440p yuv444p gbrp", 10, 12),
)
# MP4 has no code for 4:4:0.
VP9_IN_MP4 = replace(VP9, pixel_formats=_formats("yuv420p yuv422p yuv444p gbrp", 10, 12))
GIF = VideoCodec("-c:v gif -gifflags 0 -global_palette 0", {"gray", "gbrp", "gbrap"})
RAW = VideoCodec("", y4m.PIXEL_FORMATS)


@dataclass(frozen=True)
class MediaContainer:
    muxer: str
    codecs: tuple[VideoCodec, ...]
    """Its lossless codecs are listed fastest first."""
    lossy: str = "-c:v libx264 -preset veryfast -crf {crf}"
    audio: str = "aac"
    subtitles: str = ""
    """The codecs for tracks that cannot be copied; nothing if it has no such tracks."""
    tick: Fraction | None = None
    """The unit of its timestamps, where that is fixed."""
    holds: tuple[str, ...] = ()
    """It stores these of _PROPERTIES itself."""
    arguments: str = ""

    def codec_for(self, clip: Clip) -> VideoCodec | None:
        return next((codec for codec in self.codecs if codec.holds(clip)), None)

    def losses(self, clip: Clip, codec: VideoCodec | None) -> list[str]:
        """Names for the properties that `clip` would lack, in `codec` or as a lossy copy."""
        p, order = clip.properties, clip.layout.order
        has_tags = codec.tags if codec else self.muxer != "gif"
        is_unusual_range = p.range not in ("", "tv" if "U" in order else "pc")
        if codec == PNG or (codec and "R" in order):
            # Decoders take these as full range, whatever the container says.
            keeps_range = False
        else:
            keeps_range = has_tags or "range" in self.holds
        keeps_tags = has_tags or "colour tags" in self.holds
        lost = {
            "colour tags": (p.matrix or p.primaries or p.transfer) and not keeps_tags,
            "range": is_unusual_range and not keeps_range,
            "rotation": (p.rotation or p.mirror) and "rotation" not in self.holds,
        }
        return [name for name, is_lost in lost.items() if is_lost]


_PROPERTIES = ("colour tags", "range", "rotation")
_ALL_CODECS = (H264, H264_RGB, FFV1, PNG)
_MILLISECOND = Fraction(1, 1000)
# ffmpeg 7 does not put FFV1 in MP4.
_MP4 = MediaContainer(
    "mp4", (H264, H264_RGB, VP9_IN_MP4, PNG), subtitles="mov_text", holds=_PROPERTIES
)
# Audio may start before zero, which would otherwise move every timestamp.
_MKV = MediaContainer(
    "matroska",
    _ALL_CODECS,
    subtitles="srt",
    tick=_MILLISECOND,
    holds=_PROPERTIES,
    arguments="-avoid_negative_ts disabled",
)
_TS = MediaContainer("mpegts", (H264, H264_RGB), tick=Fraction(1, 90000), arguments="-muxdelay 0")
CONTAINERS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    # QuickTime's colour box has no flag for the range.
    ".mov": replace(_MP4, muxer="mov", codecs=_ALL_CODECS, holds=("colour tags", "rotation")),
    ".mkv": _MKV,
    ".webm": replace(
        _MKV,
        muxer="webm",
        codecs=(VP9,),
        lossy=f"-c:v libvpx-vp9 -b:v 0 -crf {{crf}} {_VP9_SPEED}",
        audio="libopus",
        subtitles="webvtt",
    ),
    # AVI has no presentation times, so readers guess those of H.264 a frame late.
    ".avi": MediaContainer("avi", (HUFFMAN, FFV1, PNG), audio="ac3"),
    ".nut": MediaContainer("nut", _ALL_CODECS),
    ".flv": MediaContainer("flv", (H264,), tick=_MILLISECOND),
    ".ts": _TS,
    ".mts": _TS,
    ".m2ts": _TS,
    ".gif": MediaContainer("gif", (GIF,), lossy="-c:v gif", audio="", tick=Fraction(1, 100)),
    ".y4m": MediaContainer("yuv4mpegpipe", (RAW,), lossy="", audio="", holds=("range",)),
}


def choose(
    suffix: str, clip: Clip, options: WriteOptions
) -> tuple[MediaContainer, VideoCodec | None]:
    """The container for a suffix, and its lossless codec unless a lossy copy is asked for."""
    container = CONTAINERS.get(suffix)
    if container is None:
        raise OutputError(f"{suffix} files cannot be written: use {EXACT_SUFFIX} or .mp4")
    if options.crf is not None:
        if not container.lossy:
            raise OutputError(f"{suffix} is never lossy: leave out --crf, or use {PLAYER_SUFFIX}")
        return container, None
    if codec := container.codec_for(clip):
        return container, codec
    samples = f"{clip.width}×{clip.height} {clip.layout.name} samples"
    fix = EXACT_SUFFIX if _MKV.codec_for(clip) else ".npy"
    lossy = ", or add --crf" if container.lossy else ""
    raise OutputError(f"{suffix} cannot hold {samples} exactly: use {fix}{lossy}")


def default_suffix(description: Description, options: WriteOptions) -> str:
    clip = Clip.of(description)
    own = PurePath(description.name).suffix.lower()
    container = CONTAINERS.get(own)
    if options.crf is not None:
        suits = container and container.lossy and not container.losses(clip, None)
        return own if suits else PLAYER_SUFFIX
    codec = container.codec_for(clip) if container else None
    # Only the samples themselves tell whether they fit a GIF's palette, and lossy ones rarely do.
    suits_exactly = container and codec and codec != GIF and not container.losses(clip, codec)
    return own if suits_exactly else EXACT_SUFFIX if _MKV.codec_for(clip) else ".npy"
