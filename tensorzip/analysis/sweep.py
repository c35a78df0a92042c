"""What each PSNR would cost, without encoding at each of them."""

import io
import math
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensorzip.analysis.needed_ranks import needed_ranks
from tensorzip.analysis.noise import noise_rmse
from tensorzip.analysis.size_curve import CurveMeter
from tensorzip.codec.brick.samples import CodingParameters
from tensorzip.codec.effort import EFFORTS
from tensorzip.container import records
from tensorzip.container.header import Header
from tensorzip.container.records import Key
from tensorzip.container.trailer import Summary
from tensorzip.container.writer import ContainerWriter, stored_size
from tensorzip.core import limits
from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.metrics import peak_of, psnr_of
from tensorzip.core.regions import Shape
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.partitioning import choose_partition
from tensorzip.encoder.statistics import Wanted, gather_statistics
from tensorzip.encoder.targets import ERROR_WINDOW
from tensorzip.errors import ArgumentError, InputError
from tensorzip.parallel.workers import Workers, one_blas_thread
from tensorzip.storage.spool import Spool

STRIDE = 5
PICTURE_PSNRS, OTHER_PSNRS = range(25, 55, STRIDE), range(35, 85, STRIDE)
HEADROOM = 3
"""The first PSNR is at least this many dB above that of a file with no coefficients."""
LEAST_WHOLE_RMSE = 0.5
"""Below this error, integers are better stored without loss."""
LARGEST_MAGNITUDE = {True: 1e290, False: 2.0**52}
"""Larger values cannot be approximated. The key says whether the samples are floats."""


class Point(NamedTuple):
    psnr: float
    rmse: float
    """The RMSE is in the units that users see."""
    size: int
    ranks: Shape | None
    """The ranks are in the order of `--ranks`, or None where they would be too large to use."""


@dataclass(frozen=True)
class Sweep:
    source: str
    variable: Variable
    points: list[Point]
    noise_rmse: float
    noise_psnr: float | None
    """It is None where no noise shows."""

    @property
    def rank_axes(self) -> tuple[str, ...]:
        return self.variable.axis_names + ("colour",) * bool(self.variable.colour)

    def as_dict(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "variable": self.variable.name,
            "axes": list(self.rank_axes),
            "raw_bytes": self.variable.nbytes,
            "noise_rmse": self.noise_rmse,
            "noise_psnr": self.noise_psnr,
            "points": [
                {
                    "psnr": point.psnr,
                    "rmse": point.rmse,
                    "bytes": point.size,
                    "ratio": self.variable.nbytes / point.size,
                    "bits_per_sample": 8 * point.size / self.variable.samples,
                    "ranks": point.ranks and list(point.ranks),
                }
                for point in self.points
            ],
        }


def sweep(source: Source, workers: Workers) -> Sweep:
    """Sizes are those of the default effort, without audio, coordinates or other attachments."""
    with one_blas_thread(), ExitStack() as cleanup:
        bricks = _bricks(source, _only_variable(source.description), cleanup)
        variable = bricks.variable
        parameters = CodingParameters(variable, EFFORTS["default"])
        statistics = gather_statistics(bricks, parameters, Wanted(), workers)
        if not statistics.range > 1e-280:
            raise InputError("it is constant, so it has no PSNR; encode it with no target")
        if max(map(abs, statistics.extrema)) > LARGEST_MAGNITUDE[variable.dtype.kind == "f"]:
            raise InputError("its values are too large to approximate; encode it with --lossless")
        peak = peak_of(variable, statistics.range)
        parameters = replace(parameters, unit=peak, sentinels=statistics.sentinels)
        meter = CurveMeter(bricks, parameters, workers)
        psnrs = _ladder(variable, peak, meter.largest_error / statistics.valid)
        # An encode lands in the middle of its window.
        errors = [statistics.valid * 10 ** (-psnr / 10) * sum(ERROR_WINDOW) / 2 for psnr in psnrs]
        curve = meter.measure(errors[-1], errors[0])
        rmses = [peak * 10 ** (-psnr / 20) for psnr in psnrs]
        has_model = len(variable.shape) in limits.TUCKER_AXES
        ranks = needed_ranks(bricks, rmses, workers) if has_model else [None for _ in rmses]
        noise = peak * noise_rmse(bricks, parameters, workers)
    scale, axes = abs(variable.scale), len(variable.shape)
    points = [
        Point(
            psnr,
            rmse * scale,
            _file_size(source.description, bricks, curve.size_at(error)),
            rank and variable.listed(rank[:axes]) + rank[axes:],
        )
        for psnr, rmse, error, rank in zip(psnrs, rmses, errors, ranks, strict=True)
    ]
    return Sweep(source.description.name, variable, points, noise * scale, psnr_of(noise, peak))


def _only_variable(description: Description) -> int:
    variables = description.variables
    lossy = [i for i, each in enumerate(variables) if not each.exact and each.dtype.kind in "iuf"]
    if not lossy:
        raise InputError("it has nothing to approximate; encode keeps it without loss")
    if len(lossy) > 1:
        names = ", ".join(variables[index].name for index in lossy[:8])
        raise ArgumentError(f"a sweep is of one variable; add --variable with one of {names}")
    return lossy[0]


def _bricks(source: Source, index: int, cleanup: ExitStack) -> BrickSet:
    variable, readers = source.description.variables[index], source.readers(index)
    limits.check_variable(variable)
    if readers is None:
        spool = cleanup.enter_context(closing(Spool.of(variable, source.slabs(index))))
        if not spool.length:
            raise InputError("it holds no frames")
        variable, readers = variable.with_length(spool.length), spool.readers()
    return BrickSet(variable, readers, choose_partition(variable).bricks(variable.shape).boxes())


def _ladder(variable: Variable, peak: float, largest_error: float) -> list[int]:
    """List the usual PSNRs for this kind of data, shifted into the range that this data spans."""
    usual = PICTURE_PSNRS if variable.video or variable.dtype.itemsize == 1 else OTHER_PSNRS
    free = HEADROOM - 10 * math.log10(max(largest_error, 1e-12))
    lowest = STRIDE * math.ceil(free / STRIDE)
    last = max(lowest, usual[0]) + usual[-1] - usual[0]
    if variable.dtype.kind != "f":
        last = min(last, STRIDE * math.floor(20 * math.log10(peak / LEAST_WHOLE_RMSE) / STRIDE))
    first = min(max(lowest, last - usual[-1] + usual[0], STRIDE), last)
    return list(range(first, last + 1, STRIDE))


def _file_size(description: Description, bricks: BrickSet, payload: float) -> int:
    variable, count = bricks.variable, len(bricks.boxes)
    header = Header(replace(description, variables=(variable,)), (choose_partition(variable),), "")
    empty = ContainerWriter(io.BytesIO(), header).size_when_finished([Summary(variable.shape[0])])
    return empty + count * stored_size(Key(records.BRICK, 0, count), round(payload / count))
