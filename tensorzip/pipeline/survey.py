"""A first pass over the bricks: the data's range, its holes, and a sample of its coefficients."""

import math
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tensorzip.codec.brick_encoder import Recipe, Samples, some_of
from tensorzip.codec.exact import run_statistics
from tensorzip.codec.sampling import Spectrum, sample_spectrum
from tensorzip.dataset import Box, BoxReader, Variable
from tensorzip.pipeline.workers import Piece, Workers

PIECES_AT_ONCE = 16
KNOWN_SENTINELS = (
    -999,
    -999.9,
    -999.99,
    -9999,
    -9999.9,
    -99999,
    9999,
    99999,
    -32767,
    -32768,
    32767,
    65535,
)
KNOWN_SENTINEL_GAP = 4
ANY_SENTINEL_GAP = 1000
"""How far from all other samples, in their range, a value must lie to be taken for a fill value."""
MOST_SENTINELS = 8


@dataclass(frozen=True)
class Part:
    """Bricks that can be read in any order: a variable, or one layer of a stream."""

    variable: Variable
    readers: tuple[BoxReader, ...]
    boxes: list[Box]

    def pieces(self, workers: Workers, numbers: range) -> list[Piece]:
        return workers.pieces(self.variable, self.readers, self.boxes[numbers.start : numbers.stop])

    def batches(self, size: int = PIECES_AT_ONCE) -> list[range]:
        """About equal runs of up to `size` bricks."""
        total = len(self.boxes)
        count = -(-total // size)
        return [range(total * i // count, total * (i + 1) // count) for i in range(count)]


class Questions(NamedTuple):
    """What to find out beyond the range, since each costs time."""

    spectrum: bool = False
    norm: bool = False
    runs: bool = False
    floor: bool = False


class Finding(NamedTuple):
    """About one brick."""

    ends: np.ndarray
    """For each plane, its least and greatest valid sample; NaN if it has none."""
    valid: int
    some: np.ndarray
    spectrum: Spectrum | None
    norm: float
    """Of the valid samples, in the units that users see."""
    runs: np.ndarray | int
    floor: int
    """The bytes of its smallest form."""


@dataclass(frozen=True)
class Survey:
    findings: list[Finding]
    sentinels: tuple[float, ...]

    @property
    def valid(self) -> int:
        return sum(finding.valid for finding in self.findings)

    @property
    def ends(self) -> tuple[float, float]:
        ends = np.concatenate([finding.ends for finding in self.findings])
        return (float(np.nanmin(ends)), float(np.nanmax(ends))) if self.valid else (0.0, 0.0)

    @property
    def range(self) -> float:
        low, high = self.ends
        return min(high - low, float(np.finfo(np.float64).max))

    @property
    def has_labels(self) -> bool:
        """Whether integers are piecewise constant, rather than steps of a smooth slope."""
        edges, lasting, by_one = sum(finding.runs for finding in self.findings) + np.zeros(3)
        distinct = len(np.union1d(self.ends, np.concatenate([f.some for f in self.findings])))
        few = self.range <= 3 or (distinct <= 2 and lasting < 0.05 * edges)
        return bool(few or (lasting >= 0.5 * edges and (distinct <= 16 or by_one < 0.8 * edges)))


def take_survey(part: Part, recipe: Recipe, questions: Questions, workers: Workers) -> Survey:
    """Survey the part, again if an extreme value turns out to be an undeclared fill value."""

    def once(sentinels: tuple[float, ...]) -> Survey:
        shared = repeat(replace(recipe, sentinels=sentinels)), repeat(questions)
        findings = [
            finding
            for batch in part.batches()
            for finding in workers.map(_survey_brick, part.pieces(workers, batch), *shared)
        ]
        return Survey(findings, sentinels)

    survey, variable = once(()), part.variable
    while (
        variable.dtype.itemsize > 1 and not variable.bits and len(survey.sentinels) < MOST_SENTINELS
    ):
        some = np.concatenate([finding.some for finding in survey.findings])
        low, high = survey.ends
        inner = some[(low < some) & (some < high)]
        inner = inner if inner.size else np.array([min(low, high, key=abs)])
        suspects = _sentinels(survey.ends, (inner.min(), inner.max()), variable.dtype)
        if not suspects:
            break
        # The sample may have missed values between the suspects and the rest.
        trial = once((*survey.sentinels, *suspects))
        confirmed = _sentinels(suspects, trial.ends, variable.dtype) if trial.valid else ()
        if not confirmed:
            break
        survey = trial if confirmed == suspects else once((*survey.sentinels, *confirmed))
    return survey


def _sentinels(
    values: tuple[float, ...], others: tuple[float, float], dtype: np.dtype
) -> tuple[float, ...]:
    low, high = map(float, others)
    # Beside a constant, only a value that is no measurement of anything stands out.
    spread = high - low or 1e6 * max(abs(high), 1)

    def stands_apart(value: float) -> bool:
        known = any(math.isclose(value, each, rel_tol=1e-6) for each in KNOWN_SENTINELS)
        general = ANY_SENTINEL_GAP if dtype.kind == "f" or abs(value) > 1e9 else math.inf
        return max(low - value, value - high) > spread * (KNOWN_SENTINEL_GAP if known else general)

    return tuple(filter(stands_apart, values))


def _survey_brick(piece: Piece, recipe: Recipe, questions: Questions) -> Finding:
    samples = Samples(piece.load(), recipe)
    first, holes = samples.planes[0], samples.holes[0]
    ends = samples.marks[:, :2].astype(np.float64)
    ends[[each is not None and each.all() for each in samples.holes]] = np.nan
    some = some_of(first, holes)
    return Finding(
        ends,
        samples.count,
        some[:: max(1, len(some) // 200)].astype(np.float64),
        sample_spectrum(samples) if questions.spectrum else None,
        _norm(samples) if questions.norm else 0.0,
        run_statistics(first) if questions.runs else 0,
        len(samples.flat().data) if questions.floor else 0,
    )


def _norm(samples: Samples) -> float:
    variable, norms = samples.recipe.variable, []
    for plane, holes, marks in zip(samples.planes, samples.holes, samples.marks, strict=True):
        ends = marks.astype(np.float64) * variable.scale + variable.offset
        largest = float(np.abs(ends).max()) or 1.0
        values = np.array(plane if holes is None else plane[~holes], np.float64).reshape(-1)
        values *= variable.scale
        values += variable.offset
        values /= largest
        norms.append(largest * math.sqrt(values @ values))
    return math.hypot(*norms)
