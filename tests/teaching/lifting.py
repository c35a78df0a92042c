"""The motion page, section 4: from the bands back to the frames.

Each block works on a whole frame here, through a matrix for each axis. That is slow, and short.
"""

import numpy as np

from teaching.motion import AHEAD, BACK, BOTH


def unlift(plane, shape, steps, fields):
    """`shape` is the first plane's, and `steps` this one's subsampling on each axis."""
    for level, predicted in reversed(list(enumerate(fields))):
        links = list(links_of(predicted, 1 << level, plane.shape, shape, steps))
        sums, coverage = np.zeros_like(plane), np.zeros_like(plane)
        for frame, reference, share, (down, across), (y, x) in links:
            weights = share * np.outer(carried(down, y), carried(across, x))
            sums[reference] += weights * sampled(plane[frame], -y, -x)
            coverage[reference] += weights
        plane -= sums / (1 + coverage)
        for frame, reference, share, (down, across), (y, x) in links:
            plane[frame] += share * np.outer(down, across) * sampled(plane[reference], y, x)


def links_of(predicted, distance, plane_shape, shape, steps):
    """For each block and each frame that it looks at. Offsets are in sixteenths of a sample."""
    for frame, blocks in predicted.items():
        for x, y, side, (looks, back, ahead) in blocks:
            windows = [
                window(start, side, shape[axis], plane_shape[axis], steps[axis])
                for axis, start in ((1, y), (2, x))
            ]
            for bit, reference, vector in (BACK, -distance, back), (AHEAD, distance, ahead):
                if looks & bit:
                    offsets = vector[1] * 4 // steps[1], vector[0] * 4 // steps[2]
                    yield frame, frame + reference, 0.5 if looks == BOTH else 1, windows, offsets


def window(start, side, first_length, length, step):
    def rise(edge):
        share = ((np.arange(length) + 0.5) * step - edge + 4) / 8
        return np.sin(np.pi / 2 * np.clip(share, 0, 1)) ** 2

    rising = rise(start) if start else np.ones(length)
    return rising - rise(start + side) if start + side < first_length else rising


def carried(weights, offset):
    """The window at the nearest whole sample to where it points."""
    places = np.arange(len(weights)) - ((offset + 8) >> 4)
    inside = (places >= 0) & (places < len(weights))
    return np.where(inside, weights.take(places, mode="clip"), 0)


def sampled(frame, y, x):
    return interpolation(frame.shape[0], y) @ frame @ interpolation(frame.shape[1], x).T


def interpolation(length, offset):
    """The matrix that takes each sample from `offset` sixteenths further on."""
    reach, places = np.arange(-3, 5), np.arange(length)
    distances = reach - offset % 16 / 16
    taps = np.sinc(distances) * np.sinc(distances / 4)
    matrix = np.zeros((length, length))
    for k, tap in zip(reach, taps / taps.sum(), strict=True):
        matrix[places, np.clip(places + (offset >> 4) + k, 0, length - 1)] += tap
    return matrix
