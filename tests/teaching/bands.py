"""The motion page, sections 1 and 2: the bands of a brick, their cells, and their streams."""

import math

import numpy as np

from teaching.container import box_shape, grid, plane_box
from teaching.lifting import unlift
from teaching.motion import read_fields
from teaching.stream import LIFTED_PRIORS, PRIORS, Stream
from teaching.tiles import read_plane


def read_bands(fields, variable, shapes, trellis):
    """Each plane's values, in steps."""
    levels, most = fields.varints(2)
    weights = [2 ** (fields.signed() / 16) for _ in range(levels + 1)]
    planes = list(map(np.zeros, shapes))
    for number, cells in enumerate(streams_of_cells(shapes[0], levels, most)):
        stream = Stream(fields.blob(), LIFTED_PRIORS if levels else PRIORS)
        if number == 0:
            motion = [read_fields(stream, shapes[0], level) for level in range(levels)]
        for band, cell in cells:
            for plane, steps in zip(planes, variable.plane_steps, strict=True):
                part = plane[band_frames(band, levels)][plane_box(cell, steps)]
                part[...] = read_plane(stream, part.shape, trellis) / weights[band]
        stream.finish()
    for plane, steps in zip(planes, variable.plane_steps, strict=True):
        unlift(plane, shapes[0], steps, motion)
    return planes


def band_frames(band, levels):
    distance = 1 << (levels - band)
    return slice(distance, None, 2 * distance) if band else slice(0, None, distance)


def streams_of_cells(shape, levels, most):
    """For each stream, the band and the box of each of its cells."""
    streams, room = [], 0
    for band in range(levels + 1):
        whole = len(range(shape[0])[band_frames(band, levels)]), *shape[1:]
        for cell in grid(whole, cell_shape(*whole, band, most), whole):
            samples = math.prod(box_shape(cell))
            if samples > room:
                streams.append([])
                room = most
            streams[-1].append((band, cell))
            room -= samples
    return streams


def cell_shape(depth, height, width, band, most):
    while depth * height * width > most:
        if max(height, width) <= 4 or (band > 0 and depth > 1):
            depth = -(-depth // 2)
        elif height > width:
            height = 4 * -(-height // 8)
        else:
            width = 4 * -(-width // 8)
    return depth, height, width
