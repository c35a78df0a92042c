"""The trailer: what the encoder measured, and the index of the records before it."""

from dataclasses import dataclass
from typing import NamedTuple

from tensorzip.container.header import MOST_FILL_VALUES
from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser
from tensorzip.core.regions import Shape

POINTER_BYTES = 4
"""A file ends with the size of its trailer record."""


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


class Run(NamedTuple):
    """Consecutive records of one kind and owner."""

    kind: int
    owner: int
    sizes: list[int]


def pack_trailer(summaries: list[Summary], runs: list[Run]) -> bytes:
    parts = []
    for summary in summaries:
        parts += [
            binary.varints((summary.length, summary.holes, len(summary.ranks), *summary.ranks)),
            binary.varint(len(summary.sentinels)),
            *map(binary.real, (*summary.sentinels, summary.rmse, summary.max_error, summary.peak)),
        ]
    parts.append(binary.varint(len(runs)))
    parts += [binary.varints((run.kind, run.owner, len(run.sizes), *run.sizes)) for run in runs]
    return b"".join(parts)


def parse_trailer(data: bytes, variables: int) -> tuple[list[Summary], list[Run]]:
    parser, summaries, runs = Parser(data), [], []
    for _ in range(variables):
        length, holes = parser.varint(least=1), parser.varint()
        ranks = tuple(parser.varint() for _ in range(parser.varint(limits.AXES[-1] + 1)))
        sentinels = tuple(parser.real() for _ in range(parser.varint(MOST_FILL_VALUES)))
        rmse, max_error, peak = (abs(parser.finite()) for _ in range(3))
        summaries.append(Summary(length, rmse, max_error, peak, holes, ranks, sentinels))
    for _ in range(parser.varint()):
        kind, owner, count = parser.varint(), parser.varint(), parser.varint()
        runs.append(Run(kind, owner, [parser.varint(least=10) for _ in range(count)]))
    return summaries, runs
