"""Video files and Y4M streams. Each function imports what it needs, to keep start-up short."""

from pathlib import Path
from typing import BinaryIO

from tensorzip.core.dataset import Description, Source
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.record import OpenedSource

Y4M_MAGIC = b"YUV4MPEG2 "


def read(path: Path, options: ReadOptions) -> OpenedSource:
    """Open a video file. Its slabs may be read repeatedly."""
    from tensorzip.formats.video import reader

    return reader.read(path, options)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    """Write the kind of video that the suffix names, and return notes for the user."""
    from tensorzip.formats.video import writer

    return writer.write(source, path, options)


def write_stream(source: Source, stream: BinaryIO) -> list[str]:
    """Write Y4M as the slabs arrive, and return notes for the user."""
    from tensorzip.formats.video import y4m

    y4m.write(source, stream)
    lost = " and ".join(name for name in source.attachments() if name != y4m.MARKERS)
    return [f"Y4M has no place for this video's {lost}: a .mp4 file has"] if lost else []


def default_suffix(description: Description, options: WriteOptions) -> str:
    """The source's own suffix where that container loses nothing, else one that does not."""
    from tensorzip.formats.video import containers

    return containers.default_suffix(description, options)


def to_rgb(source: Source) -> Source:
    """A video as a player shows it: upright, full range, and RGB instead of YUV."""
    from tensorzip.formats.video import rgb

    return rgb.to_rgb(source)
