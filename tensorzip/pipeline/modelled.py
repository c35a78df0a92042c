"""Encoding a variable as models of given ranks, one for each tile."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from tensorzip import extras, tensor
from tensorzip.codec.brick_encoder import Coded, Recipe, Samples
from tensorzip.codec.corrections import DRIFT
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.holes import fill_smoothly, find_holes
from tensorzip.codec.model_encoder import Packed, quantise
from tensorzip.codec.model_record import StoredModel, check_size, core_of, tensor_shape, with_core
from tensorzip.codec.rounding import (
    Error,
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
from tensorzip.pipeline.survey import Part, Questions, take_survey
from tensorzip.pipeline.tiled import stored_bound, summarise
from tensorzip.pipeline.workers import Piece, Workers
from tensorzip.report import axis_names, peak_of, stored_ranks
from tensorzip.settings import Settings
from tensorzip.spool import Spool

ALLOWED_LOSS = 10 ** (0.05 / 10)
"""What quantisation may multiply the squared error by."""
GOOD_ENOUGH_DB = {True: 60, False: 100}
"""For 8-bit data and for other data."""
ROUNDS = 8
SLAB_SAMPLES = 1 << 24
DEVICE_SLAB_SAMPLES = 1 << 28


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
        if max(-low, high) > (1e300 if variable.dtype.kind == "f" else 2**52):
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
        settings, recipe, variable = self._settings, self._recipe, self._part.variable
        ends = np.stack([self._survey.findings[number].ends for number in numbers])
        ends = np.stack([np.fmin.reduce(ends[..., 0]), np.fmax.reduce(ends[..., 1])], axis=-1)
        model = self._fit(tile)
        ends = np.nan_to_num(ends).astype(variable.dtype)
        # The decoder clamps in the model's precision, and float32 rounds wide integers outward.
        limit = min(50 * self._peak, math.inf if variable.dtype.kind == "f" else 2**24)
        if recipe.bound is not None or max(map(magnitude_of, ends)) > limit:
            model = replace(model, precision="float64")
        mended = self._has_holes or recipe.bound is not None
        stored = StoredModel(model, ends, mended)

        def error_of(candidate: StoredModel) -> Error:
            shared = repeat(tile), repeat(candidate), repeat(recipe)
            return total_error(self._workers.map(_measure, self._pieces(numbers), *shared))

        before = error_of(stored)
        enough = (self._peak / recipe.unit) ** 2 * 10 ** (
            -GOOD_ENOUGH_DB[variable.dtype.itemsize == 1] / 10
        )
        room = max(ALLOWED_LOSS * before.squares, enough * before.count) - before.squares
        budget = 0.97 * room or 1e-14 * before.count
        for _ in range(ROUNDS):
            widths = settings.core_bits, settings.factor_bits
            packed = quantise(stored, budget, recipe.unit, settings.quantizer, *widths)
            error = error_of(packed.stored)
            loss = error.squares - before.squares
            if loss <= room or any(widths):
                break
            budget = min(packed.moved, budget) * max(0.9 * room / loss, 0.05)
        else:
            self.too_coarse |= room > 0
        return packed, error

    def operand(self, tile: Box) -> tensor.Operand:
        """The tensor that a tile's model is fitted to."""
        variable, on_device = self._part.variable, self._settings.device == "cuda"
        shape = tensor_shape(variable, box_shape(tile))
        steps = variable.plane_steps if variable.colour else ()
        slabs, count = self._slabs(tile, DEVICE_SLAB_SAMPLES if on_device else SLAB_SAMPLES)
        operand = tensor.Operand(shape, slabs, steps, progress=self._progress, one_slab=count == 1)
        return operand if on_device else replace(operand, map=Workers(self._workers.threads).map)

    def _fit(self, tile: Box) -> tensor.Model:
        settings, variable, operand = self._settings, self._part.variable, self.operand(tile)
        ranks = usable_ranks(variable, box_shape(tile), settings)[1]
        if settings.device == "cuda":
            size = math.prod(operand.shape) * variable.dtype.itemsize
            return _fit_on_gpu(operand, ranks, settings, size)
        return _fit(operand, ranks, settings)

    def _slabs(self, tile: Box, samples: int) -> tuple[Callable[[], Iterator[Planes]], int]:
        """What starts a pass over the tile, without holes, and how many slabs a pass has."""
        variable, readers, shape = self._part.variable, self._part.readers, box_shape(tile)
        cell = (max(1, samples // math.prod(shape[1:])), *shape[1:])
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


def _fit(operand: tensor.Operand, ranks: Shape, settings: Settings) -> tensor.Model:
    if settings.model == "hosvd":
        return tensor.hosvd(operand, ranks)
    changed = settings.changed()
    options = {
        name: changed[name] for name in ("init", "max_iter", "tol", "seed") if name in changed
    }
    # A short last tile may have fewer ranks than there are blocks.
    blocks = min(settings.blocks, max(ranks[: operand.plane_axes]))
    if settings.model == "cp":
        return tensor.incremental_cp(operand, ranks[0], blocks, **options)
    return tensor.incremental_hooi(operand, ranks, blocks, **options)


def _fit_on_gpu(
    operand: tensor.Operand, ranks: Shape, settings: Settings, size: int
) -> tensor.Model:
    cupy = extras.require("cupy", "cuda", "--device cuda")
    try:
        free = cupy.cuda.Device().mem_info[0]
    except RuntimeError as error:
        raise ArgumentError(f"--device cuda found no usable GPU ({error}); leave it out") from error

    def uploaded() -> Iterator[Planes]:
        return (tuple(map(cupy.asarray, planes)) for planes in operand.slabs())

    # What fits on the GPU with room to work crosses the bus only once.
    resident = list(uploaded()) if size < free // 4 else None
    model = _fit(
        replace(operand, slabs=lambda: resident or uploaded(), like=cupy.empty(0)), ranks, settings
    )
    return with_core(
        replace(model, factors=tuple(map(cupy.asnumpy, model.factors))),
        cupy.asnumpy(core_of(model)),
    )


def _measure(piece: Piece, tile: Box, stored: StoredModel, recipe: Recipe) -> Error:
    errors = []
    for plane, values, ends in zip(
        piece.load(),
        stored.planes(piece.variable, shifted(piece.box, tile)),
        stored.ends,
        strict=True,
    ):
        holes = find_holes(plane, recipe.fills)[0] if stored.mended else None
        decoded = to_samples(values, ends, recipe.fills)
        errors.append(
            measure(plane, decoded, holes, recipe.unit, work_dtype(plane.dtype, magnitude_of(ends)))
        )
    return total_error(errors)


def _mend(piece: Piece, tile: Box, stored: StoredModel, recipe: Recipe) -> Coded:
    drift = DRIFT[np.float64] * float(np.abs(core_of(stored.model)).sum())
    return Samples(piece.load(), recipe).on_model(
        stored.planes(piece.variable, shifted(piece.box, tile)), drift
    )
