"""The brick method of Tucker tiles. The encoder plans them once, then codes them at any step."""

import math
from collections.abc import Sequence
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
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, subsample
from tensorzip.codec.folding import folded_shape
from tensorzip.codec.kernels.entropy import Reader
from tensorzip.codec.kernels.fit import fit_tiles
from tensorzip.codec.kernels.search import choose_tiles
from tensorzip.codec.kernels.sizes import size_histogram
from tensorzip.codec.kernels.tile_coding import read_tiles, write_tiles
from tensorzip.codec.streams import new_writer
from tensorzip.core.binary import Parser
from tensorzip.core.caching import cached_property
from tensorzip.core.regions import Box, Shape, whole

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


class _PlaneTiles(NamedTuple):
    tree: bytes
    factors: np.ndarray
    cores: np.ndarray


class TilePlan:
    """A brick's tiles, factors and unquantised cores, chosen for one log step."""

    def __init__(self, samples: BrickSamples, log_step: float) -> None:
        parameters, effort = samples.parameters, samples.parameters.effort
        self.samples, self.log_step = samples, log_step
        self.planes: list[_PlaneTiles] = []
        if not samples.approximable:
            return
        finest = log_step_of(FINEST_PLANNED * samples.amplitude, parameters.unit)
        self.double = log_step < finest + (16 if samples.has_guarantee else 0)
        self.step = step_at(min(max(log_step, finest), finest + 100), parameters.unit)
        planes = [samples.in_steps(n, self.step, self.double) for n in range(len(samples.planes))]
        for index, values in enumerate(decorrelated(planes, parameters.variable.colour)):
            single = values.astype(np.float32, copy=False).reshape(folded_shape(values.shape))
            tree, spectra = choose_tiles(single, self._largest_tile(single.ndim), effort)
            cores, factors = fit_tiles(
                values.reshape(-1),
                single.shape,
                tree,
                effort.fibres_per_column,
                effort.relaxations,
                self._leeway(index, values),
                None if self.double else spectra,
            )
            self.planes.append(_PlaneTiles(tree, factors, cores))

    @cached_property
    def forecast(self) -> Forecast:
        if not self.planes:
            return Forecast.nothing()
        samples, counts = self.samples, self._size_counts
        return brick_forecast(
            samples.parameters, counts, self.step, samples.count, round(counts.sum())
        )

    def mean_squared_errors(self, steps: np.ndarray) -> np.ndarray:
        """The forecast of the mean squared error at these nominal steps, before any rounding."""
        trellis = self.samples.parameters.effort.trellis_passes > 0
        return mean_squared_errors(self._size_counts, steps / self.step, trellis) * self.step**2

    @cached_property
    def _size_counts(self) -> np.ndarray:
        return np.sum([size_histogram(plane.cores) for plane in self.planes], axis=0)

    def _largest_tile(self, axes: int) -> tuple[int, ...]:
        parameters = self.samples.parameters
        variable, side = parameters.variable, parameters.effort.largest_side
        # What stands still in a video gains from every further frame that its tile spans.
        first = LONGEST_TILE if variable.video else side
        return (first,) + (side,) * (axes - 1)

    def _leeway(self, index: int, values: np.ndarray) -> np.ndarray | None:
        """Holes may take any value, and samples at the minimum or maximum any beyond it."""
        samples, parameters = self.samples, self.samples.parameters
        plane, holes, extrema = samples.planes[index], samples.holes[index], samples.extrema[index]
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
    if abs(log_step - plan.log_step) > 4 * math.log2(PLAN_REACH):
        return write(TilePlan(samples, log_step), log_step)
    passes, writer = parameters.effort.trellis_passes, new_writer()
    code = step_code(nominal * QUANTISER_STEP[passes > 0])
    header = BrickHeader(samples.extrema, samples.centres, code, passes > 0, plan.double)
    header.scalings = list(samples.scalings)
    planes = [
        write_tiles(
            writer, folded_shape(plane.shape), *tiles, header.step / plan.step, passes
        ).reshape(plane.shape)
        for plane, tiles in zip(samples.planes, plan.planes, strict=True)
    ]
    drift = 0.0
    if samples.has_guarantee:
        largest = float(max(max(plane.max(), -plane.min()) for plane in planes))
        drift = DRIFT[_precision(plan.double)] * header.step * largest
    boxes = [whole(plane.shape) for plane in planes]
    approximation = _in_source_units(planes, boxes, header, parameters.variable.colour)
    return residual.write(samples, METHOD, header, approximation, writer, drift)


def read(parser: Parser, request: BrickRequest) -> None:
    header = BrickHeader.parse(parser, request, has_step=True)
    reader = residual.open_stream(parser, header, request)
    planes = [
        _read_plane(reader, shape, box, header)
        for shape, box in zip(request.shapes, request.boxes, strict=True)
    ]
    approximation = _in_source_units(planes, request.boxes, header, request.variable.colour)
    residual.read(header, reader, approximation, request)


def _read_plane(reader: Reader | None, shape: Shape, box: Box, header: BrickHeader) -> np.ndarray:
    folded, coding = folded_shape(shape), (header.trellis, _precision(header.double))
    if folded == shape:
        return read_tiles(reader, shape, box, *coding)
    return read_tiles(reader, folded, whole(folded), *coding).reshape(shape)[box]


def _precision(double: bool) -> type:
    return np.float64 if double else np.float32


def _in_source_units(
    planes: list[np.ndarray], boxes: Sequence[Box], header: BrickHeader, colour: str
) -> list[np.ndarray]:
    planes = decorrelated(planes, colour, inverse=True)
    return list(map(header.to_source_units, range(len(planes)), planes, boxes))
