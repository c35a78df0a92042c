"""The brick method of Tucker tiles. The encoder plans them once, then codes them at any step."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick import flat, residual
from tensorzip.codec.brick.colour import decorrelated
from tensorzip.codec.brick.corrections import DRIFT
from tensorzip.codec.brick.forecast import (
    Forecast,
    brick_forecast,
    log_step_of,
    mean_squared_errors,
    step_at,
)
from tensorzip.codec.brick.header import BrickHeader, step_code
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.restoration import Restoration, fit_restoration, with_neighbours
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, subsample
from tensorzip.codec.effort import Effort
from tensorzip.codec.folding import folded_shape
from tensorzip.codec.kernels.entropy import Reader, Writer
from tensorzip.codec.kernels.fit import fit_tiles
from tensorzip.codec.kernels.search import choose_tiles
from tensorzip.codec.kernels.sizes import size_histogram
from tensorzip.codec.kernels.tile_coding import read_tiles, write_tiles
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core import limits
from tensorzip.core.binary import Parser, require
from tensorzip.core.caching import cached_property
from tensorzip.core.regions import Box, Shape, shifted, whole

METHOD = 1
QUANTISER_STEP = {True: 1.3, False: 0.9}
"""The trellis's step, and plain rounding's, for a nominal step of 1."""
# These three nominal steps are shares of a brick's amplitude.
FINEST_PLANNED = 2.0**-16
"""float32 resolves no finer step, so the search stops here and the cores need float64."""
FINEST_CODED = 2.0**-42
COARSEST = 2.0**12
PLAN_REACH = 2.5
"""A plan serves steps up to this factor from its own."""
LONGEST_TILE = 256
HISTOGRAM_STRIDE = 7
"""The forecast of a large brick looks at the coefficients that lie this far apart."""


class Tiles(NamedTuple):
    tree: bytes
    factors: np.ndarray
    cores: np.ndarray


class Coded(NamedTuple):
    planes: list[np.ndarray]
    """The approximation, in steps."""
    body: bytes = b""
    """What lies between the header and the brick's own stream."""
    writer: Writer | None = None
    """That stream, if the tiles are in it."""


def fitted(
    values: np.ndarray, largest: Shape, effort: Effort, leeway: np.ndarray | None = None
) -> Tiles:
    """Choose and fit the tiles of an array that is in steps. No tile is larger than `largest`."""
    single = values.astype(np.float32, copy=False).reshape(folded_shape(values.shape))
    tree, spectra = choose_tiles(single, largest, effort)
    cores, factors = fit_tiles(
        values.reshape(-1),
        single.shape,
        tree,
        effort.fibres_per_column,
        effort.relaxations,
        leeway,
        spectra if values.dtype == np.float32 else None,
    )
    return Tiles(tree, factors, cores)


class TilePlan:
    """A brick's tiles, factors and unquantised cores, chosen for one log step."""

    method = METHOD
    drift_factor = 1
    """How many times further than plain tiles the approximation may move on another machine."""
    error_bias = size_bias = 1.0
    """How many times its coefficients' forecast the brick's squared error is, and its size."""

    def __init__(self, samples: BrickSamples, log_step: float) -> None:
        parameters = samples.parameters
        self.samples, self.log_step = samples, log_step
        self.tiles: list[Tiles] = []
        if not samples.approximable:
            return
        finest = log_step_of(FINEST_PLANNED * samples.amplitude, parameters.unit)
        self.double = log_step < finest + (16 if samples.has_guarantee else 0)
        self.step = step_at(min(max(log_step, finest), finest + 100), parameters.unit)
        planes = [samples.in_steps(n, self.step, self.double) for n in range(len(samples.planes))]
        planes = decorrelated(planes, parameters.variable.colour)
        self.tiles = self.fit(planes)

    def fit(self, planes: list[np.ndarray]) -> list[Tiles]:
        """The planes are in steps, and may be overwritten."""
        parameters = self.samples.parameters
        side, axes = parameters.effort.largest_side, len(folded_shape(planes[0].shape))
        # What stands still in a video gains from every further frame that its tile spans.
        largest = (LONGEST_TILE if parameters.variable.video else side,) + (side,) * (axes - 1)
        return [
            fitted(values, largest, parameters.effort, self.leeway(n, values, whole(values.shape)))
            for n, values in enumerate(planes)
        ]

    def serves(self, log_step: float) -> bool:
        return abs(log_step - self.log_step) <= 4 * math.log2(PLAN_REACH)

    def code(self, header: BrickHeader) -> Coded:
        step, passes = header.step / self.step, self.samples.parameters.effort.trellis_passes
        writer = new_writer()
        shapes = [plane.shape for plane in self.samples.planes]
        planes = [
            write_tiles(writer, folded_shape(shape), *tiles, step, passes).reshape(shape)
            for shape, tiles in zip(shapes, self.tiles, strict=True)
        ]
        return Coded(planes, writer=writer)

    @cached_property
    def forecast(self) -> Forecast:
        if not self.tiles:
            return Forecast.nothing()
        samples, counts = self.samples, self.size_counts
        error, size = brick_forecast(
            samples.parameters, counts, self.step, samples.count, round(counts.sum())
        )
        return Forecast(error * self.error_bias, size * self.size_bias)

    def mean_squared_errors(self, steps: np.ndarray) -> np.ndarray:
        """The forecast of the mean squared error at these nominal steps, before any rounding."""
        quantiser = self.samples.parameters.effort.quantiser
        errors = mean_squared_errors(self.size_counts, steps / self.step, quantiser)
        return errors * (self.error_bias * self.step**2)

    @cached_property
    def size_counts(self) -> np.ndarray:
        samples = sum(plane.size for plane in self.samples.planes)
        stride = HISTOGRAM_STRIDE if samples > 1 << 16 else 1
        counts = reduce(np.add, (size_histogram(each.cores, stride) for each in self.tiles))
        counts[0] = max(samples - counts[1:].sum(), 0)  # A grid's idle lanes hold zeros too.
        return counts

    def leeway(self, index: int, values: np.ndarray, box: Box) -> np.ndarray | None:
        """Holes may take any value, and samples at the minimum or maximum any beyond it."""
        samples, parameters = self.samples, self.samples.parameters
        plane, extrema = samples.planes[index][box], samples.extrema[index]
        holes = None if (mask := samples.holes[index]) is None else mask[box]
        if not parameters.effort.relaxations or parameters.variable.colour.startswith("RGB"):
            return None
        some = subsample(plane)
        clamped = np.count_nonzero((some == extrema[0]) | (some == extrema[1]))
        if holes is None and clamped < 0.02 * some.size:
            return None
        leeway = np.stack([values, values])
        for bounds, extremum, beyond in zip(leeway, extrema, (-1e30, 1e30), strict=True):
            free = plane == extremum if holes is None else holes | (plane == extremum)
            np.copyto(bounds, beyond, where=free)
        return leeway


def write(plan: TilePlan, log_step: float) -> CodedBrick:
    """The brick at any log step. At −inf it is exact, and at +inf flat."""
    samples, parameters = plan.samples, plan.samples.parameters
    nominal = step_at(log_step, parameters.unit)
    if not samples.approximable or nominal < FINEST_CODED * samples.amplitude:
        return samples.exact
    if nominal > COARSEST * samples.amplitude:
        return flat.write(samples)
    if not plan.serves(log_step):
        return write(type(plan)(samples, log_step), log_step)
    passes = parameters.effort.trellis_passes
    code = step_code(nominal * QUANTISER_STEP[passes > 0])
    header = BrickHeader(samples.extrema, samples.centres, code, passes > 0, plan.double)
    header.scalings = list(samples.scalings)
    planes, body, writer = plan.code(header)
    drift = 0.0
    if samples.has_guarantee:
        largest = float(max(max(plane.max(), -plane.min()) for plane in planes))
        drift = DRIFT[header.precision] * plan.drift_factor * header.step * largest
    planes = decorrelated(planes, parameters.variable.colour, inverse=True)
    # A filter would magnify what differs between machines, beyond any guarantee's margin.
    if parameters.effort.restores and not (samples.has_guarantee or plan.double):
        header.restorations = [_restoration(samples, header, *each) for each in enumerate(planes)]
    boxes = [whole(plane.shape) for plane in planes]
    approximation = _filtered(planes, header, boxes, boxes)
    return residual.write(samples, plan.method, header, approximation, writer, drift, body)


def read(parser: Parser, request: BrickRequest) -> None:
    require(math.prod(request.shapes[0]) <= limits.BRICK_SAMPLES, "plain tiles in a large brick")
    header = BrickHeader.parse(parser, request, has_step=True)
    reader = new_reader(parser.view(), request.version)
    needed = needed_boxes(header, request)
    planes = list(map(_read_plane, repeat(reader), request.shapes, needed, repeat(header)))
    finish_reading(planes, needed, header, reader, request)


def needed_boxes(header: BrickHeader, request: BrickRequest) -> Sequence[Box]:
    """The part of each plane whose tiles the requested samples depend on."""
    if not header.restorations:
        return request.boxes
    return list(map(with_neighbours, request.boxes, request.shapes))


def finish_reading(
    planes: list[np.ndarray],
    boxes: Sequence[Box],
    header: BrickHeader,
    reader: Reader | None,
    request: BrickRequest,
) -> None:
    """`planes` are in steps, and cover `boxes`, which include the needed ones."""
    planes = decorrelated(planes, request.variable.colour, inverse=True)
    residual.read(header, reader, _filtered(planes, header, boxes, request.boxes), request)


def _read_plane(reader: Reader, shape: Shape, box: Box, header: BrickHeader) -> np.ndarray:
    folded, coding = folded_shape(shape), (header.trellis, header.precision)
    if folded == shape:
        return read_tiles(reader, shape, box, *coding)
    return read_tiles(reader, folded, whole(folded), *coding).reshape(shape)[box]


def _restoration(
    samples: BrickSamples, header: BrickHeader, index: int, values: np.ndarray
) -> Restoration | None:
    original = samples.planes[index], samples.holes[index], float(header.centres[index])
    return fit_restoration(header.clamped_in_steps(index, values), *original, header.step)


def _filtered(
    planes: list[np.ndarray], header: BrickHeader, boxes: Sequence[Box], wanted: Sequence[Box]
) -> list[np.ndarray]:
    for index, restoration in enumerate(header.restorations):
        if restoration:
            planes[index] = restoration.applied(header.clamped_in_steps(index, planes[index]))
    if wanted is boxes:
        return planes
    return list(map(np.ndarray.__getitem__, planes, map(shifted, wanted, boxes)))
