"""Decoding one block of an output: a task that needs nothing but its arguments."""

from dataclasses import dataclass

import numpy as np

from tensorzip.codec.brick import Ranges, cell_counts, decode_brick, preview_brick
from tensorzip.codec.holes import find_holes, storable_fills
from tensorzip.codec.model_record import StoredModel
from tensorzip.codec.rounding import to_samples
from tensorzip.container.records import Place
from tensorzip.dataset import Box, Planes, Variable, box_shape
from tensorzip.errors import DamagedError
from tensorzip.grid import shifted


@dataclass(frozen=True)
class Cell:
    """What one brick's samples come from."""

    box: Box
    record: Place | None
    model: StoredModel | None = None
    tile: Box = ()
    """The box of the model."""


@dataclass(frozen=True)
class Block:
    variable: Variable
    window: Ranges
    """In the first plane. With every step 1 it lies inside one brick."""
    cells: list[Cell]
    salvage: bool

    def decode(self, outs: Planes | None = None) -> tuple[Planes, list[tuple[Box, str]]]:
        """The planes, in `outs` if given, and when salvaging the bricks that are lost and why."""
        variable, windows = self.variable, plane_windows(self.variable, self.window)
        outs = outs or tuple(np.empty(tuple(map(len, each)), variable.dtype) for each in windows)
        means = _Means(variable, windows) if any(part.step > 1 for part in self.window) else None
        lost = []
        for cell in self.cells:
            try:
                # Only the numbers of a hostile file can overflow, and then nothing is at stake.
                with np.errstate(all="ignore"):
                    means.add(cell) if means else _decode_cell(variable, cell, windows, outs)
            except DamagedError as error:
                lost.append((cell.box, str(error)))
                for out in outs:
                    out[...] = blank(variable)
                if not self.salvage:
                    return outs, lost
        if means:
            with np.errstate(all="ignore"):
                means.write(outs)
        return outs, lost


def blank(variable: Variable) -> float:
    """What stands for a lost sample."""
    fills = storable_fills(variable.fill_values, variable.dtype)
    return np.nan if variable.dtype.kind == "f" else fills[0] if len(fills) else 0


def plane_windows(variable: Variable, window: Ranges) -> tuple[Ranges, ...]:
    boxes = variable.plane_boxes(tuple(slice(part.start, part.stop) for part in window))
    return tuple(
        tuple(
            range(side.start, side.stop, part.step) for side, part in zip(box, window, strict=True)
        )
        for box in boxes
    )


def _relative(variable: Variable, windows: tuple[Ranges, ...], origin: Box) -> tuple[Ranges, ...]:
    return tuple(
        tuple(
            range(part.start - side.start, part.stop - side.start, part.step)
            for part, side in zip(window, box, strict=True)
        )
        for window, box in zip(windows, variable.plane_boxes(origin), strict=True)
    )


def _decode_cell(variable: Variable, cell: Cell, windows: tuple[Ranges, ...], outs: Planes) -> None:
    model = cell.model
    inside = _relative(variable, windows, cell.box)
    planes = model.planes(variable, shifted(cell.box, cell.tile), inside) if model else None
    if model and planes and not model.mended:
        fills = storable_fills(variable.fill_values, variable.dtype)
        for values, ends, out in zip(planes, model.ends, outs, strict=True):
            to_samples(values, ends, fills, out)
    elif cell.record is None or (cell.tile and not model):
        raise DamagedError("a record is missing or damaged")
    else:
        shapes = tuple(map(box_shape, variable.plane_boxes(cell.box)))
        decode_brick(cell.record.read(), variable, shapes, inside, outs, planes)


class _Means:
    """The means of the valid samples in the cells of a preview, gathered brick by brick."""

    def __init__(self, variable: Variable, windows: tuple[Ranges, ...]) -> None:
        self._variable, self._windows = variable, windows
        self._fills = storable_fills(variable.fill_values, variable.dtype)
        shapes = [tuple(map(len, window)) for window in windows]
        self._sums, self._counts = ([np.zeros(shape) for shape in shapes] for _ in range(2))
        self._holes = [np.full(shape, blank(variable), variable.dtype) for shape in shapes]
        self._ends: list[list[np.ndarray]] = [[] for _ in shapes]

    def add(self, cell: Cell) -> None:
        variable = self._variable
        places, windows = zip(
            *map(_overlap, self._windows, variable.plane_boxes(cell.box)), strict=True
        )
        inside = _relative(variable, windows, cell.box)
        if found := self._from_factors(cell, inside):
            for index, (sums, marks) in enumerate(zip(*found, strict=True)):
                self._sums[index][places[index]] += sums
                self._counts[index][places[index]] += cell_counts(inside[index])
                self._ends[index].append(marks[:2])
            return
        boxes = variable.plane_boxes(cell.box)
        planes = tuple(np.empty(box_shape(box), variable.dtype) for box in boxes)
        _decode_cell(
            variable,
            cell,
            tuple(tuple(range(s.start, s.stop) for s in box) for box in boxes),
            planes,
        )
        for index, plane in enumerate(planes):
            self._add_samples(index, places[index], plane, inside[index])

    def write(self, outs: Planes) -> None:
        for out, sums, counts, holes, ends in zip(
            outs, self._sums, self._counts, self._holes, self._ends, strict=True
        ):
            means = sums / np.maximum(counts, 1)
            if out.dtype.kind == "b":
                out[...] = means >= 0.5
            elif ends:
                to_samples(means, np.array([np.min(ends), np.max(ends)]), self._fills, out)
            np.copyto(out, holes, where=counts == 0)

    def _from_factors(
        self, cell: Cell, inside: tuple[Ranges, ...]
    ) -> tuple[list[np.ndarray], np.ndarray] | None:
        variable = self._variable
        if cell.model and not cell.model.mended:
            return cell.model.planes(
                variable, shifted(cell.box, cell.tile), inside
            ), cell.model.ends
        if cell.record is None or cell.tile:
            return None
        shapes = tuple(map(box_shape, variable.plane_boxes(cell.box)))
        return preview_brick(cell.record.read(), variable, shapes, inside)

    def _add_samples(self, index: int, place: Box, plane: np.ndarray, window: Ranges) -> None:
        plane = plane[tuple(slice(max(part.start, 0), part.stop) for part in window)]
        starts = [np.maximum(part, 0) - max(part.start, 0) for part in window]
        holes, ends = find_holes(plane, self._fills)
        sums = np.where(False if holes is None else holes, 0, plane).astype(np.float64)
        counts = np.ones(plane.shape) if holes is None else (~holes).astype(np.float64)
        for axis, first in enumerate(starts):
            sums, counts = np.add.reduceat(sums, first, axis), np.add.reduceat(counts, first, axis)
        self._sums[index][place] += sums
        self._counts[index][place] += counts
        if counts.any():
            self._ends[index].append(ends)
        if holes is not None:
            np.copyto(self._holes[index][place], plane[np.ix_(*starts)], where=counts == 0)


def _overlap(window: Ranges, box: Box) -> tuple[Box, Ranges]:
    """The cells of `window` that touch `box`: their place, and their ranges, cut off at its end."""
    place = tuple(
        slice(
            max(side.start - part.start, 0) // part.step,
            -((part.start - min(side.stop, part.stop)) // part.step),
        )
        for part, side in zip(window, box, strict=True)
    )
    return place, tuple(
        range(part[cells.start], min(side.stop, part.stop), part.step)
        for part, cells, side in zip(window, place, box, strict=True)
    )
