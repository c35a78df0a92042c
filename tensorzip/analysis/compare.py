"""Measuring a .tzp afresh against its original, in one pass that serves the report and the plot.

Each error is computed once, in `pairing.pieces`. A measure is a class whose `add` takes the pieces.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorzip.analysis.frame_errors import FrameErrors
from tensorzip.analysis.pairing import Piece, SlabPair, paired, pieces, wrong_original
from tensorzip.codec.holes import storable_fills
from tensorzip.codec.rounding import Distortion, distortion_of, total_distortion
from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.container.trailer import Summary
from tensorzip.core.dataset import Source, Variable
from tensorzip.core.metrics import peak_of
from tensorzip.decoder.archive import Archive
from tensorzip.encoder.targets import summarise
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
    return {i for i, each in enumerate(variables) if not each.exact} or set(range(len(variables)))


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
        self._variable, self._stored, self._unit = variable, stored, stored.peak or 1.0
        self._distortion = Distortion()
        self._minimum, self._maximum = math.inf, -math.inf

    def add(self, piece: Piece) -> None:
        distortion = distortion_of(piece.errors, piece.holes, self._unit)
        if not math.isfinite(distortion.squares):
            raise wrong_original("other missing values")
        self._distortion = total_distortion((self._distortion, distortion))
        if piece.extrema is not None:
            self._minimum = min(self._minimum, float(piece.extrema[0]))
            self._maximum = max(self._maximum, float(piece.extrema[1]))

    def summary(self) -> Summary:
        variable, stored = self._variable, self._stored
        peak = peak_of(variable, min(max(self._maximum - self._minimum, 0.0), LARGEST_RANGE))
        summary = summarise(
            stored.length, self._distortion, self._unit, peak, variable.samples, stored.sentinels
        )
        return replace(summary, ranks=stored.ranks)
