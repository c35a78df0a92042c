"""Video files and Y4M streams. Each function imports what it needs, to keep start-up short."""

from pathlib import Path
from typing import BinaryIO

from tensorzip.core.dataset import Description, Source
from tensorzip.formats.options import ReadOptions, WriteOptions

SUFFIXES = (
    ".264", ".265", ".3g2", ".3gp", ".apng", ".asf", ".avi", ".dv", ".flv", ".gif", ".h264",
    ".h265", ".hevc", ".ivf", ".m2ts", ".m2v", ".m4v", ".mj2", ".mjpeg", ".mjpg", ".mkv", ".mov",
    ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".ts", ".vob", ".webm", ".wmv",
    ".y4m",
)  # fmt: skip


def read(path: Path, options: ReadOptions) -> Source:
    """Open a video file. The source has a `frames_hint`, and its slabs may be read repeatedly."""
    from tensorzip.formats.video import reader

    return reader.read(path, options)


def read_stream(stream: BinaryIO, options: ReadOptions) -> Source:
    """Open a video on a pipe. Y4M streams, and is read once; anything else is spooled first."""
    from tensorzip.formats.video import reader

    return reader.read_stream(stream, options)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    """Write the kind of video that the suffix names, and return notes for the user."""
    from tensorzip.formats.video import writer

    return writer.write(source, path, options)


def write_stream(source: Source, stream: BinaryIO) -> None:
    """Write Y4M as the slabs arrive."""
    from tensorzip.formats.video import y4m

    y4m.write(source, stream)


def default_suffix(description: Description, options: WriteOptions) -> str:
    """The source's own suffix where that container loses nothing, else one that does not."""
    from tensorzip.formats.video import containers

    return containers.default_suffix(description, options)


def to_rgb(source: Source) -> Source:
    """A video as a player shows it: upright, full range, and RGB instead of YUV."""
    from tensorzip.formats.video import rgb

    return rgb.to_rgb(source)
