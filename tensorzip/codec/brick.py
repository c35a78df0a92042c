"""A brick's bytes: its planes stored exactly, or as an approximation and what mends it."""

import math
from dataclasses import dataclass, field

import numpy as np

from tensorzip import binary
from tensorzip.binary import Parser, require
from tensorzip.codec.colour import decorrelated
from tensorzip.codec.corrections import correct
from tensorzip.codec.exact import decode_exact, encode_exact
from tensorzip.codec.holes import decode_holes, storable_fills
from tensorzip.codec.kernels.arrays import read_integers
from tensorzip.codec.kernels.entropy import Reader
from tensorzip.codec.kernels.tile_coding import read_tiles
from tensorzip.codec.rounding import magnitude_of, to_samples, work_dtype
from tensorzip.dataset import Planes, Shape, Variable
from tensorzip.errors import NewerVersionError

EXACT, TILES, FLAT, MODEL = range(4)
"""Methods. The last three approximate by tiles, by each plane's centre, or by a model record."""
TRELLIS, DOUBLE, HOLES, CORRECTED = 1, 2, 4, 8
STEPS_PER_OCTAVE = 512
LARGEST_STEP_CODE = 1020 * STEPS_PER_OCTAVE

Ranges = tuple[range, ...]
"""For each axis, a range of a plane's part of a brick; a step above 1 sums that many samples."""


@dataclass
class Layout:
    """All of an approximated brick but its coded stream."""

    method: int
    marks: np.ndarray
    """For each plane, in the source's dtype: its least, its greatest and its central value."""
    step_code: int = 0
    trellis: bool = False
    double: bool = False
    holes: list[bytes] = field(default_factory=list)
    """For each plane; empty where it has none."""
    allowed: float = 0.0
    """Half the step of the corrections, if there are any."""

    @property
    def step(self) -> float:
        return 2.0 ** (self.step_code / STEPS_PER_OCTAVE)

    @property
    def work(self) -> type:
        if self.double:
            return np.float64
        return work_dtype(self.marks.dtype, max(map(magnitude_of, self.marks)))

    def pack(self) -> bytes:
        flags = TRELLIS * self.trellis | DOUBLE * self.double | HOLES * any(self.holes)
        parts = [
            bytes([self.method, flags | CORRECTED * bool(self.allowed)]),
            binary.samples(self.marks),
        ]
        if self.method == TILES:
            parts.append(binary.signed(self.step_code))
        if any(self.holes):
            parts += map(binary.blob, self.holes)
        if self.allowed:
            parts.append(binary.real(self.allowed))
        return b"".join(parts)

    @classmethod
    def parse(cls, parser: Parser, method: int, planes: int, dtype: np.dtype) -> "Layout":
        flags = parser.varint(2 * CORRECTED - 1)
        marks = parser.samples(dtype, 3 * planes).reshape(planes, 3)
        require(np.isfinite(marks).all() and (marks[:, 0] <= marks[:, 1]).all(), "a brick's range")
        step_code = parser.signed(LARGEST_STEP_CODE) if method == TILES else 0
        holes = [parser.blob() for _ in marks] if flags & HOLES else []
        allowed = parser.finite() if flags & CORRECTED else 0.0
        return cls(
            method, marks, step_code, bool(flags & TRELLIS), bool(flags & DOUBLE), holes, allowed
        )

    def in_source_units(self, planes: list[np.ndarray], colour: str) -> list[np.ndarray]:
        """Undo what was done to the samples before they became tiles. `planes` are spent."""
        result = []
        for plane, marks in zip(
            decorrelated(planes, colour, inverse=True), self.marks, strict=True
        ):
            values: np.ndarray = plane.astype(self.work, copy=False)
            values *= self.step
            values += float(marks[2])
            result.append(values)
        return result


def step_code(step: float) -> int:
    code = round(math.log2(step) * STEPS_PER_OCTAVE)
    return max(-LARGEST_STEP_CODE, min(code, LARGEST_STEP_CODE))


def exact_brick(planes: Planes) -> bytes:
    return bytes([EXACT]) + b"".join(binary.blob(encode_exact(plane)) for plane in planes)


def decode_brick(
    data: bytes,
    variable: Variable,
    shapes: tuple[Shape, ...],
    windows: tuple[Ranges, ...],
    outs: Planes,
    model: list[np.ndarray] | None = None,
) -> None:
    """Write each plane's window, of step 1, to `outs`. `model` is what a model gives there."""
    parser = Parser(data)
    boxes = [tuple(slice(part.start, part.stop) for part in window) for window in windows]
    layout = _parse_layout(parser, variable)
    if layout is None:
        for shape, box, out in zip(shapes, boxes, outs, strict=True):
            out[...] = decode_exact(parser.blob(), shape, variable.dtype)[box]
        return
    reader = Reader(parser.rest()) if layout.method == TILES or layout.allowed else None
    planes = _approximation(layout, reader, variable, shapes, windows, model)
    fills = storable_fills(variable.fill_values, variable.dtype)
    for index, (values, shape, box, out) in enumerate(
        zip(planes, shapes, boxes, outs, strict=True)
    ):
        ends = layout.marks[index, :2]
        if layout.allowed:
            correct(values, read_integers(reader, shape, "correction")[box], ends, layout.allowed)
        to_samples(values, ends, fills, out)
        if layout.holes and layout.holes[index]:
            holes, codes = decode_holes(layout.holes[index], shape, variable.dtype)
            np.copyto(out, codes[box], where=holes[box])
    if reader:
        reader.finish()


def preview_brick(
    data: bytes, variable: Variable, shapes: tuple[Shape, ...], windows: tuple[Ranges, ...]
) -> tuple[list[np.ndarray], np.ndarray] | None:
    """Each plane's sums over the window's cells, straight from the factors, and its marks.

    None if the brick has no tiles, or has holes, so that it must be decoded and summed instead.
    """
    parser = Parser(data)
    layout = _parse_layout(parser, variable)
    if layout is None or layout.method != TILES or layout.holes:
        return None
    reader = Reader(parser.rest())
    planes = decorrelated(_read_planes(layout, reader, shapes, windows), variable.colour, True)
    if not layout.allowed:
        reader.finish()
    return [
        plane.astype(np.float64) * layout.step + float(marks[2]) * cell_counts(window)
        for plane, marks, window in zip(planes, layout.marks, windows, strict=True)
    ], layout.marks


def cell_counts(window: Ranges) -> np.ndarray:
    """How many samples of the brick each cell has."""
    counts = np.ones(())
    for part in window:
        counts = np.multiply.outer(counts, np.diff(np.maximum([*part, part.stop], 0)))
    return counts


def _parse_layout(parser: Parser, variable: Variable) -> Layout | None:
    method = parser.varint()
    if method > MODEL:
        raise NewerVersionError("a brick uses a method of a later release: upgrade tensorzip")
    if method == EXACT:
        return None
    require(variable.dtype.kind != "b", "an approximation of booleans")
    return Layout.parse(parser, method, len(variable.plane_steps), variable.dtype)


def _read_planes(
    layout: Layout, reader: Reader, shapes: tuple[Shape, ...], windows: tuple[Ranges, ...]
) -> list[np.ndarray]:
    precision = np.float64 if layout.double else np.float32
    return [
        read_tiles(reader, shape, window, layout.trellis, precision)
        for shape, window in zip(shapes, windows, strict=True)
    ]


def _approximation(
    layout: Layout,
    reader: Reader | None,
    variable: Variable,
    shapes: tuple[Shape, ...],
    windows: tuple[Ranges, ...],
    model: list[np.ndarray] | None,
) -> list[np.ndarray]:
    if reader and layout.method == TILES:
        return layout.in_source_units(
            _read_planes(layout, reader, shapes, windows), variable.colour
        )
    if layout.method == MODEL:
        require(model is not None, "a brick needs a model that the file does not have")
        return [plane.astype(layout.work) for plane in model or ()]
    return [
        np.full(tuple(map(len, window)), marks[2], layout.work)
        for window, marks in zip(windows, layout.marks, strict=True)
    ]
