"""Where a variable's error lies: frame by frame, by size, and in the worst frame.

A frame spans the last two axes. In a variable of only two axes, the rows stand in for frames.
"""

import math
from collections.abc import Iterable

import numpy as np

from tensorzip.analysis.compare import PIECE_SAMPLES
from tensorzip.codec.holes import find_holes, storable_fills
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Planes, Variable

BINS_A_SIDE = 50
PICTURE_SIDE = 1024


class FrameErrors:
    """From one pass over `compare.paired`. Errors are in stored units."""

    def __init__(
        self, variable: Variable, summary: Summary, pairs: Iterable[tuple[Planes, Planes]]
    ) -> None:
        self.variable, self.peak = variable, summary.peak
        self._fills = storable_fills((*variable.fill_values, *summary.sentinels), variable.dtype)
        self._by_row = len(variable.shape) == 2
        self._lead = variable.shape[: 1 if self._by_row else -2]
        self._unit = min(summary.max_error, 1e300) or 1.0
        self._squares, self._counts = np.zeros((2, math.prod(self._lead)))
        whole = variable.dtype.kind != "f"
        # A bin of integers holds an odd number of values, so that one is centred on zero.
        width = math.ceil(self._unit / BINS_A_SIDE) | 1 if whole else self._unit / BINS_A_SIDE
        reach = math.ceil(self._unit / width)
        self.edges = np.arange(-reach - 0.5, reach + 1) * float(width)
        self.histogram = np.zeros(len(self.edges) - 1)
        self.worst = 0
        self.pictures: list[Planes] = []
        """The original and the decoded worst frame, with a first axis of length 1."""
        self._scan(pairs)

    @property
    def psnr(self) -> np.ndarray:
        """For each frame: infinite without error, and NaN without valid samples."""
        return self._decibels(self._squares, self._counts)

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
        """With the index along each axis, where that is not simply the frame's number."""
        name = f"{self.noun} {self.worst}"
        if len(self._lead) == 1:
            return name
        names = self.variable.listed(self.variable.axis_names)
        place = zip(names, np.unravel_index(self.worst, self._lead), strict=False)
        return f"{name} ({', '.join(f'{axis} {index}' for axis, index in place)})"

    def measurements(self, samples: np.ndarray) -> np.ndarray:
        """As floats, with NaN where a sample is missing."""
        with np.errstate(invalid="ignore"):
            values = samples.astype(np.float64)
        if (holes := find_holes(samples, self._fills)[0]) is not None:
            values[holes] = np.nan
        return values

    def difference(self, original: np.ndarray, decoded: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            return decoded - self.measurements(original)

    def _decibels(self, squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            peak = np.log10(self.peak or 1) - np.log10(self._unit)
            return 20 * peak - 10 * np.log10(squares / counts)

    def _scan(self, pairs: Iterable[tuple[Planes, Planes]]) -> None:
        shapes = [shape[len(self._lead) :] for shape in self.variable.plane_shapes]
        done, highest = 0, -1.0
        row_step, column_step = (-(-side // PICTURE_SIDE) for side in self.variable.shape[-2:])
        rows: list[np.ndarray] = []
        for pair in pairs:
            originals, decodeds = (
                [plane.reshape(-1, *shape) for plane, shape in zip(planes, shapes, strict=True)]
                for planes in pair
            )
            for original, decoded in zip(originals, decodeds, strict=True):
                self._add(done, original, decoded)
            span = slice(done, done + len(originals[0]))
            means = self._squares[span] / np.maximum(self._counts[span], 1)
            means[self._counts[span] == 0] = -0.5
            if means.max() > highest:
                index = int(means.argmax())
                self.worst, highest = done + index, means[index]
                self.pictures = [
                    tuple(plane[index : index + 1].copy() for plane in planes)
                    for planes in (originals, decodeds)
                ]
            if self._by_row:
                thinned = np.s_[-done % row_step :: row_step, ::column_step]
                rows.append(np.stack([originals[0][thinned], decodeds[0][thinned]]))
            done = span.stop
        if rows:
            self.pictures = [(picture[None],) for picture in np.concatenate(rows, axis=1)]

    def _add(self, first: int, original: np.ndarray, decoded: np.ndarray) -> None:
        original, decoded = (plane.reshape(len(plane), -1) for plane in (original, decoded))
        count = max(PIECE_SAMPLES // original.shape[1], 1)
        for frame in range(0, len(original), count):
            for start in range(0, original.shape[1], PIECE_SAMPLES):
                piece = np.s_[frame : frame + count, start : start + PIECE_SAMPLES]
                errors = self.difference(original[piece], decoded[piece]) / self._unit
                valid = np.isfinite(errors)
                ends = self.edges[[0, -1]] / self._unit
                self.histogram += np.histogram(errors[valid], len(self.histogram), tuple(ends))[0]
                errors[~valid] = 0
                span = slice(first + frame, first + frame + len(errors))
                self._squares[span] += np.vecdot(errors, errors)
                self._counts[span] += valid.sum(axis=1)
