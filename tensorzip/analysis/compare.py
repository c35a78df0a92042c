"""Measuring a .tzp afresh against its original, in one pass that serves the report and the plot.

Each error is computed once, in `pairing.pieces`. The original's noise is found as the encoder finds
it, before its samples are paired.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from tensorzip.analysis.frame_errors import FrameErrors
from tensorzip.analysis.originals import Layer, Original
from tensorzip.analysis.pairing import Pairing, Piece, counterparts, pieces, wrong_original
from tensorzip.codec.distortion import add_to, error_table
from tensorzip.codec.holes import storable_fills
from tensorzip.container.reader import Container
from tensorzip.container.report import Report, severity
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Slab, Source, Variable
from tensorzip.decoder.archive import Archive
from tensorzip.encoder.ledger import Ledger
from tensorzip.formats import opaque
from tensorzip.formats.common.sinks import WRITE_BYTES
from tensorzip.parallel.workers import Workers

WORST_VARIABLES = 3
"""The errors by frame are kept for only this many variables, since each holds two pictures."""


class Comparison(NamedTuple):
    report: Report
    worst: list[FrameErrors]
    """These are the worst variables, the very worst first."""
    ranked: int
    """They were chosen among this many variables."""


def compare(
    container: Container, source: Source, workers: Workers, by_frame: bool = False
) -> Comparison:
    """Measure every variable. Only with `by_frame` are the frames of the worst ones measured."""
    ranked = _worth_ranking(container.description.variables) if by_frame else set()
    variables, summaries = [], []
    worst: list[tuple[tuple[float, ...], FrameErrors]] = []
    with Archive(container, workers) as archive:
        archive.check_other_records()
        if not container.summaries:  # Then its attachments are all that it holds.
            kept = source.attachments()
            for name, content in archive.attachments().items():
                _check_same(content, kept.get(name) or io.BytesIO())
        numbers = counterparts(source, container.description.variables)
        for index, stored in enumerate(container.summaries):
            variable = container.description.variables[index]
            number = numbers[index]
            found = source.description.variables[number]
            # A .tzp does not say whether it is for viewing, and one of version 1 has no units.
            variable = replace(
                variable, for_viewing=found.for_viewing, units=variable.units or found.units
            )
            partition = container.header.partitions[index]
            original = Original(source, number, variable, stored, partition, workers)
            summary, frames = _measure(original, stored, archive.slabs(index), index in ranked)
            variables.append(variable)
            summaries.append(summary)
            if frames:
                worst.append((severity(variable, summary), frames))
                worst = sorted(worst, key=lambda each: each[0], reverse=True)[:WORST_VARIABLES]
    description = replace(
        container.description, variables=tuple(variables), size=source.description.size
    )
    report = replace(Report.of(container), description=description, summaries=tuple(summaries))
    return Comparison(report, [frames for _, frames in worst], len(ranked))


def compare_carried(container: Container, original: BinaryIO, workers: Workers) -> Report:
    """A carried file has no errors to measure: it is its original, or it is not."""
    with Archive(container, workers) as archive:
        _check_same(opaque.content(archive), original)
    return Report.of(container)


def _check_same(content: BinaryIO, original: BinaryIO) -> None:
    while piece := original.read(WRITE_BYTES):
        if content.read(len(piece)) != piece:
            break
    if piece or content.read(1):
        raise wrong_original("other content")


def _worth_ranking(variables: Sequence[Variable]) -> set[int]:
    """Variables that are always kept exactly count only where there are no others."""
    return {i for i, each in enumerate(variables) if not each.exact} or set(range(len(variables)))


def _measure(
    original: Original, stored: Summary, decoded: Iterator[Slab], by_frame: bool
) -> tuple[Summary, FrameErrors | None]:
    variable, ledger, frames = original.variable, original.ledger, None
    fills = storable_fills(variable.fill_values, variable.dtype)
    pairing = Pairing(variable, decoded, original.depth)
    for layer in original.layers():
        if by_frame:
            frames = frames or FrameErrors(variable, stored, ledger.noises)
            frames.begin_layer(layer.steps, ledger.noises)
        for pair in pairing.pairs(layer.steps.start, layer.slabs):
            for piece in pieces(pair, variable, fills):
                _enter(piece, layer, ledger)
                if frames:
                    frames.add(piece)
            if frames:
                frames.keep_pictures(pair)
    return replace(ledger.summary(), ranks=stored.ranks, sentinels=stored.sentinels), frames


def _enter(piece: Piece, layer: Layer, ledger: Ledger) -> None:
    axis = ledger.noises[piece.plane].axis if ledger.noises else None
    table = error_table(piece.errors, piece.holes, ledger.unit, axis)
    if not np.isfinite(table).all():
        raise wrong_original("other missing values")
    first = 0 if axis is None else piece.box[axis].start - layer.steps.start * (axis == 0)
    add_to(ledger.tables[piece.plane][:, first : first + table.shape[1]], table)
    if piece.extrema is not None:
        ledger.widen(*map(float, piece.extrema))
