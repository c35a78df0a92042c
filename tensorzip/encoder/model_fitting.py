"""A model's box as a tensor in slabs, and the decomposition of it that the settings ask for."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tensorzip import tensor
from tensorzip.codec.brick.samples import CodingParameters
from tensorzip.codec.holes import fill_smoothly, find_holes
from tensorzip.codec.model.record import tensor_shape
from tensorzip.codec.rounding import work_dtype
from tensorzip.core.dataset import Planes, read_box
from tensorzip.core.regions import Box, Grid, Shape, box_shape, shifted
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.parallel.workers import LazyBox, Workers
from tensorzip.storage.spool import Spool
from tensorzip.tensor.slabs import LazySlab

HELD_SAMPLES = 1 << 24
"""A model's box up to this size is read once, and stays in memory through all its passes."""
SLAB_SAMPLES = 1 << 22
"""Each worker holds one slab of a larger box."""
MANY_TASKS = 64
"""A task holds the GIL for about the same time at any size, so beyond this many, tasks grow."""


@dataclass(frozen=True)
class HoleFilling:
    """Holes get values that cost a model little, each from its own slab."""

    parameters: CodingParameters
    extrema: tuple[float, float]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(work_dtype(np.array(self.extrema).astype(self.parameters.variable.dtype)))

    def load(self, slab: LazyBox) -> Planes:
        return tuple(map(self._filled, slab.load()))

    def _filled(self, plane: np.ndarray) -> np.ndarray:
        holes = find_holes(plane, self.parameters.fills, self.parameters.variable)[0]
        with np.errstate(invalid="ignore"):
            values: np.ndarray = np.array(plane, self.dtype, order="C")
        if holes is not None:
            fill_smoothly(values, holes)
            if holes.all():
                values += sum(self.extrema) / 2
        return values


@contextmanager
def operand_of(
    source: BrickSet,
    box: Box,
    filling: HoleFilling | None,
    workers: Workers,
    progress: Callable[[float], None] | None = None,
) -> Iterator[tensor.Operand]:
    """The tensor that the model of `box` is fitted to."""
    variable, shape, threads = source.variable, box_shape(box), workers.local()
    steps = variable.plane_steps if variable.colour else ()
    operand = partial(
        tensor.Operand,
        tensor_shape(variable, shape),
        steps=steps,
        map=threads.map,
        progress=progress,
    )
    load = filling.load if filling else _samples
    if math.prod(shape) <= HELD_SAMPLES or shape[0] == 1:
        held = load(LazyBox(variable, source.readers, box))
        yield operand(lambda: [held], one_slab=True)
        return
    frame = math.prod(shape[1:])
    slab = min(max(math.prod(shape) // (2 * MANY_TASKS), SLAB_SAMPLES), 2 * SLAB_SAMPLES)
    grid = Grid(shape, (max(1, slab // frame), *shape[1:]))
    places = [shifted(each, box, 1) for each in grid.boxes()]
    # To send a slab would cost more than to multiply it here.
    workers = workers if workers.can_read(variable, source.readers, places[0]) else threads
    workers = workers.for_large_tasks() if frame > HELD_SAMPLES // 2 else workers
    loads = [partial(load, each) for each in workers.lazy_boxes(variable, source.readers, places)]
    with ExitStack() as cleanup:
        if filling and workers.shares_memory:
            filled = replace(variable, shape=shape, dtype=filling.dtype)
            spool = cleanup.enter_context(closing(Spool(filled, grid.edges)))
            list(workers.map(lambda place, load: spool.put(place, load()), grid.boxes(), loads))
            loads = [partial(read_box, filled, spool.readers(), each) for each in grid.boxes()]
        slabs = list(map(LazySlab, np.diff(grid.edges[0]).tolist(), loads))
        many_slabs = len(slabs) >= MANY_TASKS and frame <= slab
        yield operand(lambda: slabs, workers=workers, many_slabs=many_slabs)


def _samples(slab: LazyBox) -> Planes:
    return tuple(map(np.ascontiguousarray, slab.load()))


def fit(operand: tensor.Operand, ranks: Shape, settings: Settings) -> tensor.Model:
    if settings.model == "hosvd":
        return tensor.hosvd(operand, ranks)
    changed = settings.changed()
    options = {
        name: changed[name] for name in ("init", "max_iter", "tol", "seed") if name in changed
    }
    # A model at the edge of the array may have fewer ranks than there are blocks.
    blocks = min(settings.blocks, max(ranks[: operand.plane_axes]))
    if settings.model == "cp":
        return tensor.incremental_cp(operand, ranks[0], blocks, **options)
    return tensor.incremental_hooi(operand, ranks, blocks, **options)
