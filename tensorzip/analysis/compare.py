"""Measuring a .tzp afresh against its original."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorzip.codec.holes import find_holes, storable_fills
from tensorzip.codec.rounding import Distortion, measure, total_distortion, work_dtype
from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Planes, Slab, Source, Variable
from tensorzip.core.metrics import peak_of
from tensorzip.decoder.archive import Archive
from tensorzip.encoder.targets import summarise
from tensorzip.errors import InputError
from tensorzip.parallel.workers import Workers

PIECE_SAMPLES = 1 << 20


def compare(container: Container, original: Source, workers: Workers) -> Report:
    with Archive(container, workers) as archive:
        archive.check_other_records()
        summaries = tuple(
            _measured(variable, summary, paired(original, archive, index))
            for index, (variable, summary) in enumerate(
                zip(container.description.variables, container.summaries, strict=True)
            )
        )
    description = replace(container.description, size=original.description.size)
    return replace(Report.of(container), description=description, summaries=summaries)


def paired(original: Source, decoded: Source, index: int) -> Iterator[tuple[Planes, Planes]]:
    """Equal runs of a variable's samples, flattened: whole frames, where both come that way."""
    variable = decoded.description.variables[index]
    streams = [_flat(original.slabs(_counterpart(original, variable))), _flat(decoded.slabs(index))]
    held = [next(stream, None) for stream in streams]
    while held[0] is not None and held[1] is not None:
        counts = [min(len(a), len(b)) for a, b in zip(held[0], held[1], strict=True)]
        first, second = (
            tuple(p[:n] for p, n in zip(planes or (), counts, strict=True)) for planes in held
        )
        yield first, second
        held = [tuple(p[n:] for p, n in zip(planes or (), counts, strict=True)) for planes in held]
        held = [
            planes if planes and len(planes[0]) else next(stream, None)
            for planes, stream in zip(held, streams, strict=True)
        ]
    if held != [None, None]:
        raise InputError(
            "the original has another number of frames; give the file that was encoded"
        )


def _flat(slabs: Iterator[Slab]) -> Iterator[Planes]:
    return (tuple(plane.reshape(-1) for plane in slab.planes) for slab in slabs)


def _counterpart(original: Source, variable: Variable) -> int:
    candidates = original.description.variables
    for index, other in enumerate(candidates):
        other = other.with_length(other.shape[0] or variable.shape[0])
        named = other.name == variable.name or len(candidates) == 1
        if named and (other.plane_shapes, other.dtype, other.transposed) == (
            variable.plane_shapes,
            variable.dtype,
            variable.transposed,
        ):
            return index
    shape = "×".join(map(str, variable.listed(variable.shape)))
    raise InputError(
        f"the original has no {variable.dtype} array of {shape} in the same layout; "
        "give the file that was encoded"
    )


def _measured(
    variable: Variable, stored: Summary, pairs: Iterator[tuple[Planes, Planes]]
) -> Summary:
    fills = storable_fills((*variable.fill_values, *stored.sentinels), variable.dtype)
    unit, low, high, error = stored.peak or 1.0, math.inf, -math.inf, Distortion()
    for originals, decodeds in pairs:
        for whole, decoded in zip(originals, decodeds, strict=True):
            for start in range(0, len(whole), PIECE_SAMPLES):
                plane, ours = (
                    whole[start : start + PIECE_SAMPLES],
                    decoded[start : start + PIECE_SAMPLES],
                )
                holes, extrema = find_holes(plane, fills)
                if holes is not None and not np.array_equal(
                    plane[holes], ours[holes], equal_nan=True
                ):
                    raise InputError(
                        "the original has other missing values; give the file that was encoded"
                    )
                if holes is None or not holes.all():
                    low, high = min(low, float(extrema[0])), max(high, float(extrema[1]))
                error = total_distortion(
                    (
                        error,
                        measure(plane, ours, holes, unit, work_dtype(extrema)),
                    )
                )
    if not math.isfinite(error.squares):
        raise InputError("the original has other missing values; give the file that was encoded")
    peak = peak_of(variable, min(max(high - low, 0.0), 1.7e308))
    return replace(
        summarise(stored.length, error, unit, peak, variable.samples, stored.sentinels),
        ranks=stored.ranks,
    )
