"""What the default and each PSNR would cost, without encoding at each of them."""

import io
import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from tensorzip.analysis.default_cost import default_cost
from tensorzip.analysis.needed_ranks import needed_ranks
from tensorzip.analysis.originals import whole_bricks
from tensorzip.analysis.size_curve import CurveMeter
from tensorzip.codec.brick.samples import CodingParameters
from tensorzip.codec.effort import EFFORTS
from tensorzip.container import records
from tensorzip.container.header import Header, Partition
from tensorzip.container.records import Key
from tensorzip.container.report import overall
from tensorzip.container.trailer import Summary, pack_summary
from tensorzip.container.writer import ContainerWriter, stored_size
from tensorzip.core import limits
from tensorzip.core.dataset import UNKNOWN_LENGTH, Description, Source, Variable
from tensorzip.core.metrics import peak_of, psnr_of
from tensorzip.core.regions import Shape
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.motion_probe import target_partition
from tensorzip.encoder.partitioning import VIDEO_DEPTH
from tensorzip.encoder.targets import ERROR_WINDOW, LOSSLESS_BY_DEFAULT, TargetEncoder
from tensorzip.errors import ArgumentError, InputError, listing
from tensorzip.parallel.workers import Workers, one_blas_thread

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


class Default(NamedTuple):
    """What an encode with no target would give."""

    psnr: float | None
    """It is None where the variable would be stored without loss."""
    rmse: float
    size: int
    over_noise: float | None
    choice: str


@dataclass(frozen=True)
class Sweep:
    source: str
    variable: Variable
    default: Default
    points: list[Point]
    noise_rmse: float
    noise_psnr: float | None
    """It is None where no noise shows."""
    least_noise: float
    """The noise of the quietest channel or level."""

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
            "least_noise": self.least_noise,
            "default": {
                **self._cost(self.default),
                "error_over_noise": self.default.over_noise,
                "choice": self.default.choice,
            },
            "points": [
                {**self._cost(point), "ranks": point.ranks and list(point.ranks)}
                for point in self.points
            ],
        }

    def _cost(self, point: Point | Default) -> dict[str, Any]:
        return {
            "psnr": point.psnr,
            "rmse": point.rmse,
            "bytes": point.size,
            "ratio": self.variable.nbytes / point.size,
            "bits_per_sample": 8 * point.size / self.variable.samples,
        }


def sweep(source: Source, workers: Workers, several: bool = False) -> list[Sweep]:
    """Sweep each variable that may have a loss. Only with `several` may there be more than one.

    Sizes are those of the default effort, without audio, coordinates or other attachments.
    """
    description, sweeps = source.description, []
    for index in _lossy_variables(description, several):
        with one_blas_thread(), whole_bricks(source, index) as bricks:
            sweeps.append(_sweep(source, index, bricks, workers))
    return sweeps


def _sweep(source: Source, index: int, bricks: BrickSet, workers: Workers) -> Sweep:
    description, variable = source.description, bricks.variable
    usual = _partition(description, index, bricks, Settings(), workers)
    usual_bricks = BrickSet.of(variable, bricks.readers, usual)
    encoder = TargetEncoder(variable, Settings(), workers)
    encoder.analyse(usual_bricks)
    statistics, it = encoder.statistics, variable.name or "it"
    if not statistics.range > 1e-280:
        raise InputError(f"{it} is constant, so it has no PSNR; encode it with no target")
    if max(map(abs, statistics.extrema)) > LARGEST_MAGNITUDE[variable.dtype.kind == "f"]:
        raise InputError(f"{it} has values too large to approximate; encode it with --lossless")
    peak = peak_of(variable, statistics.range)
    parameters = CodingParameters(
        variable, EFFORTS["default"], unit=peak, sentinels=statistics.sentinels
    )

    @cache
    def meter(partition: Partition) -> CurveMeter:
        return CurveMeter(BrickSet.of(variable, bricks.readers, partition), parameters, workers)

    psnrs = _ladder(variable, peak, meter(usual).largest_error / statistics.valid)
    # An encode lands in the middle of its window.
    errors = [statistics.valid * 10 ** (-psnr / 10) * sum(ERROR_WINDOW) / 2 for psnr in psnrs]
    # Whether an array's motion is followed depends on the target.
    partitions = [
        _partition(description, index, bricks, Settings(psnr=psnr), workers) for psnr in psnrs
    ]
    sizes = {}
    for partition in dict.fromkeys(partitions):
        own = [error for error, each in zip(errors, partitions, strict=True) if each == partition]
        curve = meter(partition).measure(own)
        for error in own:
            sizes[error] = _file_size(description, variable, partition, curve.size_at(error))
    rmses = [peak * 10 ** (-psnr / 20) for psnr in psnrs]
    has_model = len(variable.shape) in limits.TUCKER_AXES
    ranks = needed_ranks(bricks, rmses, workers) if has_model else [None for _ in rmses]
    scale, axes = abs(variable.scale), len(variable.shape)
    points = [
        Point(
            psnr,
            rmse * scale,
            sizes[error],
            rank and variable.listed(rank[:axes]) + rank[axes:],
        )
        for psnr, rmse, error, rank in zip(psnrs, rmses, errors, ranks, strict=True)
    ]
    if source.lossless_by_default:
        encoder.keep_exact()
    payload, rmse = default_cost(encoder, usual_bricks, meter(usual), peak)
    found = overall(encoder.ledger.summary())
    size = _file_size(description, variable, usual, payload)
    over_noise = found.over_noise if found.over_noise > 0 else None
    choice = LOSSLESS_BY_DEFAULT if source.lossless_by_default else encoder.choice
    default = Default(psnr_of(rmse, peak), rmse * scale, size, over_noise, choice)
    noise = found.noise if found.noise > 0 else 0.0
    levels = [level for each in encoder.ledger.noises for level in each.levels if level > 0]
    floor = noise * scale, psnr_of(noise, peak), float(min(levels, default=0)) * scale
    return Sweep(description.name, variable, default, points, *floor)


def _partition(
    description: Description, index: int, bricks: BrickSet, settings: Settings, workers: Workers
) -> Partition:
    variable = bricks.variable
    # An encode cuts a stream of integers when it has seen only the first layer.
    if description.variables[index].shape[0] == UNKNOWN_LENGTH and variable.dtype.kind != "f":
        variable = variable.with_length(min(variable.shape[0], VIDEO_DEPTH))
    is_alone = len(description.variables) == 1
    return target_partition(variable, settings, lambda: bricks.readers, is_alone, workers)


def _lossy_variables(description: Description, several: bool) -> list[int]:
    variables = description.variables
    lossy = [i for i, each in enumerate(variables) if not each.exact and each.dtype.kind in "iuf"]
    if not lossy:
        raise InputError("it has nothing to approximate; encode keeps it without loss")
    if len(lossy) > 1 and not several:
        names = listing(variables[index].name for index in lossy)
        raise ArgumentError(f"it has several variables; add --variable with any of {names}")
    return lossy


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


def _file_size(
    description: Description, variable: Variable, partition: Partition, payload: float
) -> int:
    count = partition.bricks(variable.shape).count
    header = Header(replace(description, variables=(variable,)), (partition,), "")
    summary = pack_summary(Summary(variable.shape[0]))
    empty = ContainerWriter(io.BytesIO(), header).size_when_finished(len(summary))
    return empty + count * stored_size(Key(records.BRICK, 0, count), round(payload / count))
