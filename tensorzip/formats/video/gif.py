"""Exact palettes for GIF frames. ffmpeg's own palette filters only approximate the colours."""

from typing import BinaryIO

import numpy as np

from tensorzip.core.dataset import Planes
from tensorzip.errors import OutputError

PIXEL_FORMAT = "pal8"
APPROXIMATE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
"""A filter graph for a lossy copy. A palette for each frame keeps it from holding the clip."""
_COLOURS = 256
_OPAQUE = np.uint32(0xFF000000)


def write_frames(stream: BinaryIO, planes: Planes) -> None:
    """Write grey, RGB or RGBA frames as indices, each followed by its palette."""
    for frame in zip(*(planes * 3 if len(planes) == 1 else planes), strict=True):
        red, green, blue, *alpha = (plane.astype(np.uint32) for plane in frame)
        argb = (alpha[0] << 24 if alpha else _OPAQUE) | red << 16 | green << 8 | blue
        colours = np.unique(argb)
        see_through = colours[colours < _OPAQUE]
        if len(colours) > _COLOURS or len(see_through) > 1 or (see_through >> 24).any():
            raise OutputError(
                "a GIF holds only 256 colours a frame, one of them fully transparent: "
                "use .mkv, or add --crf to approximate them"
            )
        palette = np.full(_COLOURS, _OPAQUE, "=u4")
        palette[: len(colours)] = colours
        stream.write(np.searchsorted(colours, argb).astype(np.uint8).tobytes() + palette.tobytes())
