"""Where a variable's error lies: frame by frame, by size, and in the worst frame.

A frame spans the last two axes. In a variable of only two axes, the rows stand in for frames.
"""

import math

import numpy as np

from tensorzip.analysis.pairing import Piece, SlabPair
from tensorzip.codec.holes import find_holes, storable_fills
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.regions import Box, box_shape

BINS_A_SIDE = 50
PICTURE_SIDE = 1024


class FrameErrors:
    """The measures that `stats --plot` draws. Errors are in stored units."""

    def __init__(self, variable: Variable, summary: Summary) -> None:
        self.variable, self.peak = variable, summary.peak
        self._fills = storable_fills((*variable.fill_values, *summary.sentinels), variable.dtype)
        self._by_row = len(variable.shape) == 2
        self._frame_grid = variable.shape[: 1 if self._by_row else -2]
        self._unit = min(summary.max_error, 1e300) or 1.0
        self._squares, self._counts = np.zeros((2, math.prod(self._frame_grid)))
        is_integer = variable.dtype.kind != "f"
        # A bin of integers holds an odd number of values, so that one is centred on zero.
        width = self._unit / BINS_A_SIDE
        width = math.ceil(width) | 1 if is_integer else width
        reach = math.ceil(self._unit / width)
        self.edges = np.arange(-reach - 0.5, reach + 1) * float(width)
        self.histogram = np.zeros(len(self.edges) - 1)
        self.worst = 0
        self._worst_mse = -1.0
        self._worst_frames: list[Planes] = []
        self._thinned_rows: list[np.ndarray] = []

    def add(self, piece: Piece) -> None:
        frames = self._frames_in(piece.box)
        errors = np.divide(piece.errors, self._unit, dtype=np.float64)
        valid = errors if piece.holes is None else errors[~piece.holes]
        limits = tuple(self.edges[[0, -1]] / self._unit)
        self.histogram += np.histogram(valid, len(self.histogram), limits)[0]
        errors = errors.reshape(frames.stop - frames.start, -1)
        self._squares[frames] += np.vecdot(errors, errors)
        self._counts[frames] += errors.shape[1]
        if piece.holes is not None:
            self._counts[frames] -= piece.holes.reshape(errors.shape).sum(axis=1)

    def keep_pictures(self, pair: SlabPair) -> None:
        """Copy what may be drawn of a pair of slabs, once all its pieces have been added."""
        frames = self._frames_in(pair.box)
        mses = self._squares[frames] / np.maximum(self._counts[frames], 1)
        # A frame of holes alone is the worst only until there is any other.
        mses[self._counts[frames] == 0] = -0.5
        index = int(mses.argmax())
        if mses[index] > self._worst_mse:
            self.worst, self._worst_mse = frames.start + index, mses[index]
            place = np.unravel_index(index, box_shape(pair.box)[: len(self._frame_grid)])
            self._worst_frames = [
                tuple(plane[place][None].copy() for plane in planes)
                for planes in (pair.original, pair.decoded)
            ]
        if self._by_row:
            row_step, column_step = (-(-side // PICTURE_SIDE) for side in self.variable.shape)
            thinned = np.s_[-frames.start % row_step :: row_step, ::column_step]
            rows = [[each[thinned] for each in planes] for planes in (pair.original, pair.decoded)]
            self._thinned_rows.append(np.array(rows))

    @property
    def pictures(self) -> list[Planes]:
        """The original and the decoded worst frame, each with a first axis of length 1.

        A variable of two axes is shown whole instead, thinned to the size of a picture.
        """
        if self._by_row:
            return [tuple(planes[:, None]) for planes in np.concatenate(self._thinned_rows, axis=2)]
        return self._worst_frames

    @property
    def psnr(self) -> np.ndarray:
        """The PSNR of each frame is infinite without error, and NaN without valid samples."""
        return self._decibels(self._squares, self._counts)

    @property
    def worst_psnr(self) -> float:
        return math.inf if self.exact else float(self.psnr[self.worst])

    @property
    def overall_psnr(self) -> float:
        return float(self._decibels(self._squares.sum(), self._counts.sum()))

    @property
    def exact(self) -> bool:
        return not self._squares.any()

    @property
    def noun(self) -> str:
        return "row" if self._by_row else "frame" if self.variable.video else "slice"

    @property
    def worst_name(self) -> str:
        """The name gives the index along each axis too, where several axes number the frames."""
        name = f"{self.noun} {self.worst}"
        if len(self._frame_grid) == 1:
            return name
        names = self.variable.listed(self.variable.axis_names)
        place = zip(names, np.unravel_index(self.worst, self._frame_grid), strict=False)
        return f"{name} ({', '.join(f'{axis} {index}' for axis, index in place)})"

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

    def _decibels(self, squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            peak = np.log10(self.peak or 1) - np.log10(self._unit)
            return 20 * peak - 10 * np.log10(squares / counts)

    def _frames_in(self, box: Box) -> slice:
        """The frames that a slab or a piece touches are consecutive, so a slice numbers them."""
        sides = box[: len(self._frame_grid)]
        first = int(np.ravel_multi_index([side.start for side in sides], self._frame_grid))
        return slice(first, first + math.prod(box_shape(sides)))
