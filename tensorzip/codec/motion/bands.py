"""How the bands of a lifted brick are cut into cells for the tiles, and which share a stream."""

import math
from typing import NamedTuple

from tensorzip.codec.motion.lifting import high_band, low_band
from tensorzip.core.regions import Box, Shape, box_shape, grid_boxes

ALIGNMENT = 4
"""Cuts through a frame fall on multiples of this, so that chroma samples stay whole."""


class Cell(NamedTuple):
    band: int
    """0 is the low band. The high bands follow, from the coarsest level to the finest."""
    frames: slice
    """The frames of the brick that hold the band."""
    box: Box
    """The part of those frames, in samples of the first plane."""


def band_frames(levels: int) -> list[slice]:
    return [low_band(levels), *map(high_band, reversed(range(levels)))]


def streams_of_cells(shape: Shape, levels: int, most: int) -> list[list[Cell]]:
    """Each stream takes the next cells, as long as they have at most `most` samples together."""
    streams: list[list[Cell]] = []
    room = 0
    for band, frames in enumerate(band_frames(levels)):
        band_shape = (len(range(shape[0])[frames]), *shape[1:])
        for box in grid_boxes(band_shape, _cell_shape(band_shape, most, keeps_depth=not band)):
            samples = math.prod(box_shape(box))
            if samples > room:
                streams.append([])
                room = most
            streams[-1].append(Cell(band, frames, box))
            room -= samples
    return streams


def _cell_shape(shape: Shape, most: int, keeps_depth: bool) -> Shape:
    """What stands still is all in the low band, where it gains from every frame of a tile."""
    sides = list(shape)
    while math.prod(sides) > most:
        axis = 1 if sides[1] > sides[2] else 2
        if sides[axis] <= ALIGNMENT or (not keeps_depth and sides[0] > 1):
            sides[0] = -(-sides[0] // 2)
        else:
            sides[axis] = -(-sides[axis] // (2 * ALIGNMENT)) * ALIGNMENT
    return tuple(sides)
