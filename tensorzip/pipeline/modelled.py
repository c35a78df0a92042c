"""Encoding a variable as models of given ranks, one for each tile."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np

from tensorzip import tensor
from tensorzip.codec.brick_encoder import Coded, Recipe, Samples
from tensorzip.codec.corrections import DRIFT
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.holes import fill_smoothly, find_holes
from tensorzip.codec.model_encoder import Packed, fit_error, quantise
from tensorzip.codec.model_record import StoredModel, check_size, core_of, tensor_shape
from tensorzip.codec.rounding import (
    Error,
    largest_approximable,
    magnitude_of,
    measure,
    to_samples,
    total_error,
    work_dtype,
)
from tensorzip.container import records
from tensorzip.container.header import Cuts
from tensorzip.container.trailer import Summary
from tensorzip.dataset import Box, Planes, Shape, Variable, box_shape, grid_boxes, read_box
from tensorzip.errors import ArgumentError
from tensorzip.grid import shifted
from tensorzip.pipeline.model_fitting import fit
from tensorzip.pipeline.survey import Part, Questions, take_survey
from tensorzip.pipeline.tiled import stored_bound, summarise
from tensorzip.pipeline.workers import Piece, Workers
from tensorzip.report import axis_names, peak_of, stored_ranks
from tensorzip.settings import Settings
from tensorzip.spool import Spool
from tensorzip.tensor.operand import cut

ALLOWED_LOSS = 10 ** (0.05 / 10)
"""What quantisation may multiply the squared error by."""
GOOD_ENOUGH_DB = {True: 60, False: 100}
"""For 8-bit data and for other data."""
USED_ROOM = 0.97
GOOD_FORECAST = (0.96, 1.08)
"""Of the room, against the measured one. Clamping lowers the room, but the loss with it."""
ROUNDS = 8
SLAB_SAMPLES = 1 << 24


def tile_shape(variable: Variable, settings: Settings) -> Shape:
    sides = settings.tile or (0,)
    if len(sides) not in (1, len(variable.shape)):
        raise ArgumentError(
            f"--tile needs one size, or one for each of {','.join(axis_names(variable))}"
        )
    sides = variable.listed(sides * len(variable.shape) if len(sides) == 1 else sides)
    # A tile holds whole chroma samples.
    return tuple(
        min(-(-side // step) * step or length, length)
        for side, step, length in zip(sides, max(variable.plane_steps), variable.shape, strict=True)
    )


def usable_ranks(variable: Variable, tile: Shape, settings: Settings) -> tuple[Shape, Shape]:
    """The ranks that were asked for, and those that a tile can use."""
    assert settings.ranks is not None
    shape = tensor_shape(variable, tile)
    wanted = settings.ranks if settings.model == "cp" else stored_ranks(variable, settings.ranks)
    usable = (
        (tensor.cp_rank(shape, wanted),) if len(wanted) == 1 else tensor.usable_ranks(shape, wanted)
    )
    check_size(shape, usable)
    return wanted, usable


class ModelEncoder:
    def __init__(
        self,
        part: Part,
        cuts: Cuts,
        settings: Settings,
        workers: Workers,
        progress: Callable[[float], None],
    ) -> None:
        self._part, self._cuts, self._settings, self._workers = part, cuts, settings, workers
        self._progress = progress
        variable = part.variable
        recipe = Recipe(variable, EFFORTS["default"], bound=stored_bound(variable, settings))
        self._survey = take_survey(part, recipe, Questions(), workers)
        low, high = self._survey.ends
        if max(-low, high) > largest_approximable(variable.dtype):
            raise ArgumentError(
                "the values are too large for a model; use a quality target instead"
            )
        unit = self._survey.range or max(-low, high) or 1.0
        self._recipe = replace(recipe, unit=unit, sentinels=self._survey.sentinels)
        self._peak = peak_of(variable, self._survey.range)
        self._has_holes = self._survey.valid < variable.samples
        self._errors: list[Error] = []
        self._ranks: Shape = ()
        self.too_coarse = False
        """Whether even the quantiser's finest setting has cost more than is allowed."""

    def records(self) -> Iterator[tuple[int, bytes]]:
        """The kinds and payloads: a model for each tile, then any bricks that mend them."""
        variable = self._part.variable
        bricks, tiles = self._cuts.bricks(variable.shape), self._cuts.tiles(variable.shape)
        mending: list[tuple[int, Box, StoredModel]] = []
        for tile in tiles.boxes():
            numbers = list(bricks.touching(tile))
            packed, error = self._encode_tile(tile, numbers)
            self._ranks = self._ranks or core_of(packed.stored.model).shape
            yield records.MODEL, packed.data
            if not packed.stored.mended:
                self._errors.append(error)
                continue
            mending += [(number, tile, packed.stored) for number in numbers]
            # Bricks are numbered across tiles, so a layer of tiles is mended at once.
            if all(
                side.stop == length
                for side, length in zip(tile[1:], variable.shape[1:], strict=True)
            ):
                ordered, origins, models = zip(
                    *sorted(mending, key=lambda each: each[0]), strict=True
                )
                for coded in self._workers.map(
                    _mend, self._pieces(ordered), origins, models, repeat(self._recipe)
                ):
                    self._errors.append(coded.error)
                    yield records.BRICK, coded.data
                mending = []

    def summary(self) -> Summary:
        variable, recipe = self._part.variable, self._recipe
        error = total_error(self._errors)
        summary = summarise(
            variable.shape[0], error, recipe.unit, self._peak, variable.samples, recipe.sentinels
        )
        return replace(summary, ranks=self._ranks)

    def _pieces(self, numbers: Sequence[int]) -> list[Piece]:
        part = self._part
        return self._workers.pieces(part.variable, part.readers, [part.boxes[n] for n in numbers])

    def _encode_tile(self, tile: Box, numbers: list[int]) -> tuple[Packed, Error]:
        recipe, variable = self._recipe, self._part.variable
        ends = np.stack([self._survey.findings[number].ends for number in numbers])
        ends = np.stack([np.fmin.reduce(ends[..., 0]), np.fmax.reduce(ends[..., 1])], axis=-1)
        model = self._fit(tile)
        ends = np.nan_to_num(ends).astype(variable.dtype)
        # The decoder clamps in the model's precision, and float32 rounds wide integers outward.
        limit = min(50 * self._peak, math.inf if variable.dtype.kind == "f" else 2**24)
        if recipe.bound is not None or max(map(magnitude_of, ends)) > limit:
            model = replace(model, precision="float64")
        mended = self._has_holes or recipe.bound is not None
        return self._quantised(StoredModel(model, ends, mended), tile, numbers)

    def _quantised(
        self, stored: StoredModel, tile: Box, numbers: list[int]
    ) -> tuple[Packed, Error]:
        """The model as coarse as is allowed, and its error on the data."""
        settings, unit, pieces = self._settings, self._recipe.unit, self._pieces(numbers)
        widths = settings.core_bits, settings.factor_bits
        within = partial(quantise, stored, unit, settings.quantizer, *widths)

        def measures(candidate: StoredModel) -> list[Callable[[Piece], Error]]:
            return [partial(_measure, tile, candidate, self._recipe)] * len(pieces)

        # The search keeps only one thread busy, so it starts on a forecast while others measure.
        samples = sum(self._survey.findings[number].valid for number in numbers)
        forecast = self._room(fit_error(stored.model, unit), samples)
        budget = USED_ROOM * forecast
        packed, *errors = self._workers.map(
            operator.call, [within, *measures(stored)], [budget, *pieces]
        )
        before = total_error(errors)
        room = self._room(before.squares, before.count)
        if not GOOD_FORECAST[0] * room < forecast < GOOD_FORECAST[1] * room:
            budget = USED_ROOM * room or 1e-14 * before.count
            packed = within(budget)
        for rounds_left in reversed(range(ROUNDS)):
            error = total_error(self._workers.map(operator.call, measures(packed.stored), pieces))
            loss = error.squares - before.squares
            if loss <= room or any(widths):
                return packed, error
            if rounds_left:
                budget = min(packed.moved, budget) * max(0.9 * room / loss, 0.05)
                packed = within(budget)
        self.too_coarse |= room > 0
        return packed, error

    def _room(self, squares: float, count: int) -> float:
        """What quantisation may add to a model's squared error over `count` samples."""
        decibels = GOOD_ENOUGH_DB[self._part.variable.dtype.itemsize == 1]
        enough = (self._peak / self._recipe.unit) ** 2 * 10 ** (-decibels / 10)
        return float(max(ALLOWED_LOSS * squares, enough * count) - squares)

    def operand(self, tile: Box) -> tensor.Operand:
        """The tensor that a tile's model is fitted to."""
        variable = self._part.variable
        shape = tensor_shape(variable, box_shape(tile))
        steps = variable.plane_steps if variable.colour else ()
        slabs, count = self._slabs(tile)
        operand = tensor.Operand(shape, slabs, steps, progress=self._progress, one_slab=count == 1)
        return replace(operand, map=Workers(self._workers.threads).map)

    def _fit(self, tile: Box) -> tensor.Model:
        settings, variable, operand = self._settings, self._part.variable, self.operand(tile)
        ranks = usable_ranks(variable, box_shape(tile), settings)[1]
        return fit(operand, ranks, settings)

    def _slabs(self, tile: Box) -> tuple[Callable[[], Iterator[Planes]], int]:
        """What starts a pass over the tile, without holes, and how many slabs a pass has."""
        variable, readers, shape = self._part.variable, self._part.readers, box_shape(tile)
        cell = (max(1, SLAB_SAMPLES // math.prod(shape[1:])), *shape[1:])
        boxes = list(grid_boxes(shape, cell))
        if self._has_holes:
            variable = replace(variable, shape=shape, dtype=np.dtype(self._work))
            spool = Spool(variable)
            for box in boxes:
                planes = read_box(self._part.variable, readers, shifted(box, tile, 1))
                spool.append(tuple(map(self._filled, planes)))
            return lambda: (read_box(variable, spool.readers(), box) for box in boxes), len(boxes)
        if len(boxes) == 1:
            kept = tuple(map(np.ascontiguousarray, read_box(variable, readers, tile)))
            return lambda: iter([kept]), 1
        return lambda: (read_box(variable, readers, shifted(box, tile, 1)) for box in boxes), len(
            boxes
        )

    @property
    def _work(self) -> type:
        return work_dtype(self._part.variable.dtype, magnitude_of(np.array(self._survey.ends)))

    def _filled(self, plane: np.ndarray) -> np.ndarray:
        holes = find_holes(plane, self._recipe.fills)[0]
        with np.errstate(invalid="ignore"):
            values: np.ndarray = np.array(plane, self._work)
        if holes is not None:
            fill_smoothly(values, holes)
            if holes.all():
                values += sum(self._survey.ends) / 2
        return values


def _measure(tile: Box, stored: StoredModel, recipe: Recipe, piece: Piece) -> Error:
    errors = []
    for plane, values, ends in zip(
        piece.load(),
        stored.planes(piece.variable, shifted(piece.box, tile)),
        stored.ends,
        strict=True,
    ):
        work = work_dtype(plane.dtype, magnitude_of(ends))
        # In parts that stay in the cache through all their passes.
        for box in cut(values)[1]:
            holes = find_holes(plane[box], recipe.fills)[0] if stored.mended else None
            decoded = to_samples(values[box], ends, recipe.fills)
            errors.append(measure(plane[box], decoded, holes, recipe.unit, work))
    return total_error(errors)


def _mend(piece: Piece, tile: Box, stored: StoredModel, recipe: Recipe) -> Coded:
    drift = DRIFT[np.float64] * float(np.abs(core_of(stored.model)).sum())
    return Samples(piece.load(), recipe).on_model(
        stored.planes(piece.variable, shifted(piece.box, tile)), drift
    )
