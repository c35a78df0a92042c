"""The trailer: what the encoder measured, and the index of the records before it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tensorzip.container.header import MOST_FILL_VALUES
from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser
from tensorzip.core.regions import Shape
from tensorzip.core.versions import CURRENT, Version

POINTER_BYTES = 4
"""A file ends with the size of its trailer record."""
MOST_CHANNELS = 16


class Channel(NamedTuple):
    """The errors of a whole variable, of one of its planes, or of one index of an axis."""

    rmse: float = 0.0
    max_error: float = 0.0
    bias: float = 0.0
    """The mean of decoded − original."""
    noise: float = math.nan
    """The noise that was found in the original, or NaN."""
    over_noise: float = math.nan
    """The RMSE as a multiple of the noise, at the level where that is highest, or NaN."""


@dataclass(frozen=True)
class Summary:
    """One variable as it decodes. Errors and the peak are in stored units."""

    length: int
    """Of the first axis."""
    rmse: float = 0.0
    max_error: float = 0.0
    peak: float = 0.0
    holes: int = 0
    """How many samples the errors leave out."""
    ranks: Shape = ()
    """Of the first model, in stored order, with any colour rank last."""
    sentinels: tuple[float, ...] = ()
    """Values that were treated as fill values although the source does not declare them."""
    channels: tuple[Channel, ...] = ()
    """The whole variable and then its channels, if it has several. Version 1 has none of them."""
    channel_axis: int | None = None
    """The axis that the channels lie along, in stored order, or None if they are the planes."""


class Run(NamedTuple):
    """Consecutive records of one kind and owner."""

    kind: int
    owner: int
    sizes: list[int]

    def pack(self) -> bytes:
        return binary.varints((self.kind, self.owner, len(self.sizes), *self.sizes))


def pack_trailer(summaries: list[Summary], runs: list[Run], version: Version = CURRENT) -> bytes:
    parts = [pack_summary(summary, version) for summary in summaries]
    parts.append(binary.varint(len(runs)))
    return b"".join(parts + [run.pack() for run in runs])


def pack_summary(summary: Summary, version: Version = CURRENT) -> bytes:
    parts = [
        binary.varints((summary.length, summary.holes, len(summary.ranks), *summary.ranks)),
        binary.varint(len(summary.sentinels)),
        *map(binary.real, (*summary.sentinels, summary.rmse, summary.max_error, summary.peak)),
        _pack_channels(summary) if version.keeps_noise else b"",
    ]
    return b"".join(parts)


def parse_trailer(data: bytes, variables: int, version: Version) -> tuple[list[Summary], list[Run]]:
    parser, summaries, runs = Parser(data), [], []
    for _ in range(variables):
        length, holes = parser.varint(least=1), parser.varint()
        ranks = tuple(parser.varint() for _ in range(parser.varint(limits.TUCKER_AXES[-1] + 1)))
        sentinels = tuple(parser.real() for _ in range(parser.varint(MOST_FILL_VALUES)))
        rmse, max_error, peak = (abs(parser.finite()) for _ in range(3))
        summary = Summary(length, rmse, max_error, peak, holes, ranks, sentinels)
        summaries.append(_with_channels(summary, parser) if version.keeps_noise else summary)
    for _ in range(parser.varint()):
        kind, owner, count = parser.varint(), parser.varint(), parser.varint()
        runs.append(Run(kind, owner, [parser.varint(least=10) for _ in range(count)]))
    return summaries, runs


def _pack_channels(summary: Summary) -> bytes:
    """The first row leaves out the two fields that the summary has already."""
    if not summary.channels:
        return binary.varint(0)
    with np.errstate(all="ignore"):
        table = (np.array(summary.channels) / _units(summary)).astype(np.float32)
    axis = 0 if summary.channel_axis is None else summary.channel_axis + 1
    return binary.varints((len(table), axis)) + binary.samples(table.reshape(-1)[2:])


def _with_channels(summary: Summary, parser: Parser) -> Summary:
    count, fields = parser.varint(1 + MOST_CHANNELS), len(Channel._fields)
    if not count:
        return summary
    axis = parser.varint(limits.AXES[-1])
    with np.errstate(all="ignore"):
        stored = np.concatenate([(0, 0), parser.samples(np.dtype(np.float32), count * fields - 2)])
        table = stored.reshape(count, fields) * _units(summary)
    table[0, :2] = summary.rmse, summary.max_error
    channels = tuple(map(Channel._make, table.tolist()))
    return replace(summary, channels=channels, channel_axis=axis - 1 if axis else None)


def _units(summary: Summary) -> np.ndarray:
    """Errors are stored as shares of the peak, so that float32 holds them."""
    return np.array([summary.peak or 1.0] * 4 + [1.0])
