"""Where a variable's error lies: slice by slice, by size, and in the worst slice.

Each slice is judged against its own scale: its noise, or its standard deviation where it shows no
noise. The frames of a video for viewing share the scale of the screen, which is the peak.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorzip.analysis.pairing import Piece, SlabPair
from tensorzip.analysis.slicing import Slicing
from tensorzip.codec.holes import find_holes, storable_fills
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.noise import Noise
from tensorzip.core.regions import Box, Shape, box_shape

BINS_A_SIDE = 50
PICTURE_SIDE = 1024
MOST_HELD = 1 << 24
"""Slices that are interleaved are held together, thinned to at most about this many samples."""
CONSTANT = 1e-13
"""A variance below this share of the mean square is only rounding."""


class FrameErrors:
    """The measures that `stats --plot` draws. Errors are in stored units."""

    def __init__(self, variable: Variable, summary: Summary, noises: Sequence[Noise]) -> None:
        self.variable, self.peak = variable, summary.peak or 1.0
        self.slicing = Slicing.of(variable, noises)
        self._fills = storable_fills(variable.fill_values, variable.dtype)
        self._unit = min(summary.max_error, 1e300) or 1.0
        self._squares, self._counts, self._noise = np.zeros((3, *self.slicing.grid))
        self._moments = np.zeros((2, *self.slicing.grid))
        """The sum of each slice's samples and of their squares, as shares of the peak."""
        is_integer = variable.dtype.kind != "f"
        # A bin of integers holds an odd number of values, so that one is centred on zero.
        width = self._unit / BINS_A_SIDE
        width = math.ceil(width) | 1 if is_integer else width
        reach = math.ceil(self._unit / width)
        self.edges = np.arange(-reach - 0.5, reach + 1) * float(width)
        self.histogram = np.zeros(len(self.edges) - 1)
        self.worst: Shape = (0,) * len(self.slicing.grid)
        """Its place in the grid."""
        self._worst_ratio = -math.inf
        self.pictures: list[Planes] = []
        """The original and the decoded worst slice, with a first axis of length 1."""
        self._strides = _strides(self.slicing)
        self._held: list[list[np.ndarray]] = []

    def begin_layer(self, steps: slice, noises: Sequence[Noise]) -> None:
        layer = self._noise[steps if 0 in self.slicing.numbering else slice(None)]
        for plane, noise in enumerate(() if self.slicing.is_viewed else noises):
            layer[..., plane] = 1
            for axis, profile in ((noise.axis, noise.levels), *noise.dips.items()):
                if axis is not None and axis in self.slicing.numbering:
                    np.moveaxis(layer[..., plane], axis, -1)[...] *= profile
                else:
                    layer[..., plane] *= np.hypot.reduce(profile) / math.sqrt(len(profile))

    def add(self, piece: Piece) -> None:
        slices: Any = (*self._slices_in(piece.box), 0 if self.slicing.is_viewed else piece.plane)
        valid = np.ones(piece.errors.shape, bool) if piece.holes is None else ~piece.holes

        def sums(values: np.ndarray) -> np.ndarray:
            return values.sum(self.slicing.spanned, keepdims=True)

        errors = np.divide(piece.errors, self._unit, dtype=np.float64)
        limits = tuple(self.edges[[0, -1]] / self._unit)
        self.histogram += np.histogram(errors[valid], len(self.histogram), limits)[0]
        self._squares[slices] += sums(errors**2)
        self._counts[slices] += sums(valid)
        if not (self.slicing.is_viewed or self._noise[slices].all()):
            values = np.divide(np.where(valid, piece.original, 0), self.peak, dtype=np.float64)
            self._moments[:, *slices] += sums(values), sums(values**2)

    def keep_pictures(self, pair: SlabPair) -> None:
        """Copy what may be drawn of a pair of slabs, once all its pieces have been added."""
        self._hold(pair)
        first, shape = self.slicing.shown[0], self.variable.shape
        if any(side.stop < n for side, n in zip(pair.box[first:], shape[first:], strict=True)):
            return
        # A slice of holes alone is the worst only until there is any other.
        ratios = np.nan_to_num(self._ratios(pair.box[:first]), nan=-1)
        if ratios.max() > self._worst_ratio:
            place = np.unravel_index(ratios.argmax(), ratios.shape)
            starts = [side.start for side in pair.box[:first]] + [0] * (len(place) - first)
            self.worst, self._worst_ratio = tuple(np.add(place, starts).tolist()), ratios.max()
            index = [slice(None) if a in self.slicing.shown else n for a, n in enumerate(place)]
            planes = slice(None) if self.slicing.is_viewed else slice(place[-1], place[-1] + 1)
            self.pictures = [
                tuple(plane[*index[:-1]][None].copy() for plane in held[planes])
                for held in self._held
            ]
        self._held = []

    @property
    def ratios(self) -> np.ndarray:
        """The grid of each slice's RMSE over its scale, with NaN where no sample is valid."""
        return self._ratios(())

    @property
    def worst_scale(self) -> str:
        """What the worst slice was judged against."""
        if self._noise[self.worst]:
            return "its noise"
        return "its standard deviation" if self._deviations(())[self.worst] else "the peak"

    @property
    def overall_ratio(self) -> float:
        """The RMSE of the whole variable over its peak."""
        return math.sqrt(self._squares.sum() / self._counts.sum()) * self._unit / self.peak

    @property
    def exact(self) -> bool:
        return not self._squares.any()

    def measurements(self, samples: np.ndarray) -> np.ndarray:
        """Convert samples to floats, with NaN at the holes."""
        with np.errstate(invalid="ignore"):
            values = samples.astype(np.float64)
        if (holes := find_holes(samples, self._fills, self.variable)[0]) is not None:
            values[holes] = np.nan
        return values

    def difference(self, original: np.ndarray, decoded: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            return decoded - self.measurements(original)

    def _ratios(self, box: Box) -> np.ndarray:
        noise, deviations = self._noise[box], self._deviations(box)
        scales = np.where(noise > 0, noise, np.where(deviations > 0, deviations, self.peak))
        with np.errstate(invalid="ignore", over="ignore"):
            return np.sqrt(self._squares[box] / self._counts[box]) * self._unit / scales

    def _deviations(self, box: Box) -> np.ndarray:
        mean, square = self._moments[:, *box] / np.maximum(self._counts[box], 1)
        variance = square - mean**2
        return np.sqrt(np.where(variance > CONSTANT * square, variance, 0)) * self.peak

    def _slices_in(self, box: Box) -> Box:
        return tuple(slice(1) if a in self.slicing.spanned else side for a, side in enumerate(box))

    def _hold(self, pair: SlabPair) -> None:
        """Gather thinned samples until the slices are whole, which may take several slabs."""
        first, strides = self.slicing.shown[0], self._strides
        sides = list(zip(pair.box, strides, strict=True))
        taken = tuple(slice(-side.start % n, None, n) for side, n in sides)
        thinned = [[plane[taken] for plane in planes] for planes in (pair.original, pair.decoded)]
        if box_shape(pair.box)[first:] == self.variable.shape[first:]:
            self._held = thinned
            return
        if not self._held:
            lengths = (-(-side // n) for side, n in zip(self.variable.shape, strides, strict=True))
            shape = (1,) * first + tuple(lengths)[first:]
            self._held = [[np.empty(shape, plane.dtype) for plane in each] for each in thinned]
        place: Any = [slice(-(-side.start // n), -(-side.stop // n)) for side, n in sides[first:]]
        for held, planes in zip(self._held, thinned, strict=True):
            for target, plane in zip(held, planes, strict=True):
                target[..., *place] = plane


def _strides(slicing: Slicing) -> Shape:
    """How far each axis is thinned. A video's frame stays whole until its colours are converted."""
    shape, shown = slicing.variable.shape, slicing.shown
    interleaved = math.prod(
        shape[axis] for axis in range(shown[0], len(shape)) if axis not in shown
    )
    most = min(PICTURE_SIDE, math.isqrt(MOST_HELD // interleaved) or 1)
    thinned = () if slicing.is_viewed else shown
    return tuple(-(-length // most) if axis in thinned else 1 for axis, length in enumerate(shape))
