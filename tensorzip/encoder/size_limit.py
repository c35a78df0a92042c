"""A size target: its bytes, how variables share them, and the nearest target that can be met."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context

from tensorzip.codec.brick.samples import CodedBrick
from tensorzip.container import records
from tensorzip.container.records import Key
from tensorzip.container.trailer import Summary
from tensorzip.container.writer import stored_size
from tensorzip.core import binary
from tensorzip.core.settings import Settings
from tensorzip.encoder.rate_control import Budget
from tensorzip.encoder.targets import TargetEncoder
from tensorzip.errors import TargetError

LEAST_SIZE = 0.982
"""A file reaches at least this share of its size target."""
_FOUR_DIGITS = Context(4, ROUND_FLOOR)


def size_limit(settings: Settings, raw: int, tracks: int) -> int:
    """`--size` counts the whole file, and `--ratio` all but its audio and subtitle tracks."""
    return settings.size or math.floor(min(raw / (settings.ratio or 1), 1e18)) + tracks


def shared_budgets(
    encoders: Mapping[int, TargetEncoder],
    finished: Callable[[Mapping[int, Summary]], int],
    limit: int,
) -> Iterator[tuple[int, Budget]]:
    """Each variable's budget, once those before it are written.

    The bytes beyond the smallest possible file are shared out by valid samples.
    """
    waiting = dict(encoders)
    for index, encoder in encoders.items():
        share = encoder.statistics.valid / (sum(e.statistics.valid for e in waiting.values()) or 1)
        room = math.floor((limit - least_size(waiting, finished)) * share)
        del waiting[index]
        yield index, _budget(index, [brick.flat_size for brick in encoder.statistics.bricks], room)


def least_size(
    waiting: Mapping[int, TargetEncoder], finished: Callable[[Mapping[int, Summary]], int]
) -> int:
    """The file's size if the waiting variables get flat bricks.

    `finished` gives the size of what is written already, with a trailer that has their summaries.
    """
    summaries, size = {}, 0
    for index, encoder in waiting.items():
        summary, bricks = encoder.ledger.summary(in_full=True), encoder.statistics.bricks
        summaries[index] = replace(summary, holes=summary.holes - encoder.statistics.valid)
        size += sum(_stored(index, n, brick.flat_size) for n, brick in enumerate(bricks))
        # Beside the run's own fields, the trailer's length and its count of runs may each grow.
        size += len(binary.varints((records.BRICK, index, len(bricks), 5 * len(bricks), 1)))
    return finished(summaries) + size


def _budget(index: int, flat_sizes: Sequence[int], room: int) -> Budget:
    """The bricks of a variable may add `room` to the size of their flat forms."""
    least = [_stored(index, number, size) for number, size in enumerate(flat_sizes)]

    def cost(number: int, coded: CodedBrick) -> float:
        return max(_stored(index, number, len(coded.data)) - least[number], 0)

    return Budget(LEAST_SIZE * (room + sum(least)) - sum(least), room, cost, is_size=True)


def _stored(index: int, number: int, size: int) -> int:
    return stored_size(Key(records.BRICK, index, number), size)


def too_small(settings: Settings, smallest: int, raw: int, tracks: int) -> TargetError:
    """A file holds its settings as text, so a target with more digits needs more room."""
    size = smallest
    while True:
        if settings.size:
            nearest = Settings(size=size)
        else:
            nearest = Settings(ratio=float(_FOUR_DIGITS.divide(raw, size - tracks)))
        longer = len(str(replace(settings, **nearest.changed()))) - len(str(settings))
        # The lengths of that text and of the header may grow too.
        if size_limit(nearest, raw, tracks) >= smallest + (longer + 2 if longer > 0 else 0):
            return TargetError(
                f"no file can be that small; the nearest target that can be met is {nearest}"
            )
        size += 1
