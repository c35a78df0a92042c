"""Measuring a .tzp afresh against its original, in one pass that serves the report and the plot.

Each error is computed once, in `pairing.pieces`. A measure is a class whose `add` takes the pieces.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensorzip.analysis.frame_errors import FrameErrors
from tensorzip.analysis.pairing import Piece, SlabPair, paired, pieces, wrong_original
from tensorzip.codec.distortion import add_to, error_table
from tensorzip.codec.holes import storable_fills
from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Source, Variable
from tensorzip.decoder.archive import Archive
from tensorzip.encoder.ledger import Ledger
from tensorzip.parallel.workers import Workers

WORST_VARIABLES = 3
"""The errors by frame are kept for only this many variables, since each holds two pictures."""
LARGEST_RANGE = 1.7e308


class Comparison(NamedTuple):
    report: Report
    worst: list[FrameErrors]
    """These are the variables with the worst frames, the very worst first."""
    ranked: int
    """They were chosen among this many variables."""


def compare(
    container: Container, original: Source, workers: Workers, by_frame: bool = False
) -> Comparison:
    """Measure every variable. Only with `by_frame` are they also ranked by their worst frames."""
    variables = container.description.variables
    ranked = _worth_ranking(variables) if by_frame else set()
    summaries = []
    worst: list[FrameErrors] = []
    with Archive(container, workers) as archive:
        archive.check_other_records()
        for index, (variable, stored) in enumerate(
            zip(variables, container.summaries, strict=True)
        ):
            frames = FrameErrors(variable, stored) if index in ranked else None
            summaries.append(_measure(variable, stored, paired(original, archive, index), frames))
            if frames:
                worst = sorted([*worst, frames], key=lambda each: each.worst_psnr)[:WORST_VARIABLES]
    description = replace(container.description, size=original.description.size)
    report = replace(Report.of(container), description=description, summaries=tuple(summaries))
    return Comparison(report, worst, len(ranked))


def _worth_ranking(variables: Sequence[Variable]) -> set[int]:
    """Variables that are always kept exactly count only where there are no others."""
    pictures = {index for index, each in enumerate(variables) if len(each.shape) > 1}
    return {index for index in pictures if not variables[index].exact} or pictures


def _measure(
    variable: Variable, stored: Summary, pairs: Iterator[SlabPair], frames: FrameErrors | None
) -> Summary:
    fills = storable_fills((*variable.fill_values, *stored.sentinels), variable.dtype)
    totals = _Totals(variable, stored)
    for pair in pairs:
        for piece in pieces(pair, variable, fills):
            totals.add(piece)
            if frames:
                frames.add(piece)
        if frames:
            frames.keep_pictures(pair)
    return totals.summary()


class _Totals:
    """The distortion and the extrema of a whole variable."""

    def __init__(self, variable: Variable, stored: Summary) -> None:
        self._stored, self._ledger = stored, Ledger(variable)
        self._ledger.unit, self._ledger.sentinels = stored.peak or 1.0, stored.sentinels
        self._ledger.begin_layer(stored.length)

    def add(self, piece: Piece) -> None:
        table = error_table(piece.errors, piece.holes, self._ledger.unit)
        if not np.isfinite(table).all():
            raise wrong_original("other missing values")
        add_to(self._ledger.tables[piece.plane], table)
        if piece.extrema is not None:
            self._ledger.widen(*map(float, piece.extrema))

    def summary(self) -> Summary:
        return replace(self._ledger.summary(), ranks=self._stored.ranks)
