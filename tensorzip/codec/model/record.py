"""A model record: one Tucker or CP model of all the planes in the model's box, as bytes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorzip.codec.model.quantisers import (
    QUANTISERS,
    Auto,
    Block,
    Quantiser,
    factor_shapes,
    inverse_dct,
)
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser, require
from tensorzip.core.caching import cached_property
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Box, Shape, box_shape
from tensorzip.core.versions import Version
from tensorzip.tensor.arrays import Precision, cast
from tensorzip.tensor.models import CPModel, Model, TuckerModel
from tensorzip.tensor.repeats import averaged

CP, DOUBLE, HAS_BRICKS = 1, 2, 4


@dataclass(frozen=True)
class StoredModel:
    model: Model
    """The model is in stored order and units, with colour as a last axis."""
    extrema: np.ndarray
    """Each plane has a row with the source's minimum and maximum."""
    has_bricks: bool
    """This says whether brick records add holes or corrections to the model."""

    @cached_property
    def _normalised(self) -> tuple[Model, float]:
        """Return the model as floats of its precision, and the scale that restores it."""
        model, core = self.model, core_of(self.model)
        scale = float(np.abs(core).max())
        if scale == 0 or 1e-10 < scale < 1e15 or model.precision == "float64":
            scale = 1.0
        factors = tuple(cast(factor, model.precision) for factor in model.factors)
        core = cast(core if scale == 1 else core / scale, model.precision)
        return with_core(replace(model, factors=factors), core), scale

    def planes(self, variable: Variable, box: Box) -> list[np.ndarray]:
        """Return each plane's values inside `box`, which is relative to the model's box."""
        (model, scale), result = self._normalised, []
        boxes = variable.plane_boxes(box)
        for index, (steps, sides) in enumerate(zip(variable.plane_steps, boxes, strict=True)):
            rows = list(map(averaged, model.factors, steps, sides))
            colour = [model.factors[-1][index : index + 1]] if variable.colour else []
            values = model.expand(rows + colour, model.precision).reshape(box_shape(sides))
            result.append(values if scale == 1 else values * np.float64(scale))
        return result

    def with_factors(self, change: Callable[[np.ndarray], np.ndarray]) -> "StoredModel":
        model = replace(self.model, factors=tuple(map(change, self.model.factors)))
        return replace(self, model=model)

    def preview(self, ranks: Shape | None, blocks: int | None) -> "StoredModel":
        """Keep only the first `blocks` blocks, or only the corner of the core within `ranks`."""
        model = self.model.first(min(blocks, len(self.model.blocks))) if blocks else self.model
        if ranks:
            core = core_of(model)[tuple(map(slice, ranks[: core_of(model).ndim]))]
            widths = [width for _, width in factor_shapes(model.shape, core.shape)]
            factors = tuple(f[:, :width] for f, width in zip(model.factors, widths, strict=True))
            model = with_core(replace(model, factors=factors), core)
        return replace(self, model=model)


def core_of(model: Model) -> np.ndarray:
    return model.weights if isinstance(model, CPModel) else model.core


def with_core(model: Model, core: np.ndarray) -> Model:
    return replace(model, weights=core) if isinstance(model, CPModel) else replace(model, core=core)


def tensor_shape(variable: Variable, shape: Shape) -> Shape:
    return (*shape, len(variable.colour)) if variable.colour else shape


def check_size(shape: Shape, core_shape: Shape) -> None:
    fix = "lower the ranks, or add --tile"
    limits.check(
        len(core_shape),
        limits.TUCKER_AXES[-1],
        "axes of a core, with colour",
        "use a quality target",
    )
    limits.check(max(shape), limits.MODEL_SIDE, "samples along an axis of a model", "add --tile")
    limits.check(max(core_shape), limits.RANK, "a rank", fix)
    elements = math.prod(core_shape) + sum(map(math.prod, factor_shapes(shape, core_shape)))
    limits.check(elements, limits.MODEL_ELEMENTS, "numbers in a model", fix)


def pack_model(stored: StoredModel, quantiser: Quantiser) -> tuple[bytes, StoredModel]:
    """Return the record and the model that it holds. With Auto, factors are in DCT coordinates."""
    model, writer = stored.model, new_writer()
    blocks = _split(model)
    flags = CP * isinstance(model, CPModel) | DOUBLE * (model.precision == "float64")
    kind = list(QUANTISERS.values()).index(type(quantiser))
    fields = [
        binary.varints((flags | HAS_BRICKS * stored.has_bricks, kind, len(blocks))),
        binary.samples(stored.extrema),
    ]
    fields += [binary.varints(block.core.shape) for block in blocks]
    parameters: list[bytes] = []
    decoded = [quantiser.write(block, parameters, writer) for block in blocks]
    data = b"".join(fields) + binary.blob(b"".join(parameters)) + writer.finish()
    return data, replace(stored, model=_joined(decoded, model.precision))


def parse_model(
    data: bytes, variable: Variable, model_shape: Shape, version: Version
) -> StoredModel:
    parser, shape = Parser(data), tensor_shape(variable, model_shape)
    flags = parser.varint(2 * HAS_BRICKS - 1)
    quantiser = list(QUANTISERS.values())[parser.varint(len(QUANTISERS) - 1)]
    count, planes = parser.varint(limits.RANK, 1), len(variable.plane_steps)
    extrema = parser.samples(variable.dtype, 2 * planes).reshape(planes, 2)
    is_range = np.isfinite(extrema).all() and (extrema[:, 0] <= extrema[:, 1]).all()
    require(variable.dtype.kind != "b" and is_range, "a model's range")
    most = (limits.RANK,) if flags & CP else shape
    core_shapes = [tuple(parser.varint(side, 1) for side in most) for _ in range(count)]
    check_size(shape, tuple(map(sum, zip(*core_shapes, strict=True))))
    parameters, reader = Parser(parser.blob()), new_reader(parser.rest(), version)
    with np.errstate(all="ignore"):
        blocks = [quantiser.read(shape, each, parameters, reader) for each in core_shapes]
    reader.finish()
    stored = StoredModel(
        _joined(blocks, "float64" if flags & DOUBLE else "float32"),
        extrema,
        bool(flags & HAS_BRICKS),
    )
    with np.errstate(all="ignore"):
        stored = stored.with_factors(inverse_dct) if quantiser is Auto else stored
    numbers = (core_of(stored.model), *stored.model.factors)
    require(all(np.isfinite(each).all() for each in numbers), "a model overflows")
    return stored


def _block_boxes(shapes: Sequence[Shape]) -> list[tuple[slice, ...]]:
    """Return where each block lies along the diagonal."""
    stops = np.cumsum(shapes, axis=0)
    return [
        tuple(map(slice, stop - shape, stop)) for stop, shape in zip(stops, shapes, strict=True)
    ]


def _split(model: Model) -> list[Block]:
    core = core_of(model)
    blocks = []
    for box in _block_boxes([tuple(np.atleast_1d(each)) for each in model.blocks or (core.shape,)]):
        parts = box * len(model.factors) if core.ndim == 1 else box
        blocks.append(
            Block(core[box], [f[:, p] for f, p in zip(model.factors, parts, strict=True)])
        )
    return blocks


def _joined(blocks: list[Block], precision: Precision) -> Model:
    shapes = tuple(block.core.shape for block in blocks)
    factors = tuple(map(np.hstack, zip(*(block.factors for block in blocks), strict=True)))
    core = np.zeros(np.sum(shapes, axis=0))
    for box, block in zip(_block_boxes(shapes), blocks, strict=True):
        core[box] = block.core
    if core.ndim == 1:
        return CPModel(core, factors, (), precision, tuple(shape[0] for shape in shapes))
    return TuckerModel(core, factors, (), precision, shapes)
