"""A size target: its bytes, how variables share them, and the nearest target that can be met."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context

import numpy as np

from tensorzip.codec.brick.samples import CodedBrick
from tensorzip.container import records
from tensorzip.container.records import Key
from tensorzip.container.trailer import pack_summary
from tensorzip.container.writer import stored_size
from tensorzip.core import binary
from tensorzip.core.settings import Settings
from tensorzip.encoder.budget import Budget
from tensorzip.encoder.targets import TargetEncoder
from tensorzip.errors import TargetError

LEAST_SIZE = 0.982
"""A file reaches at least this share of its size target."""
_FOUR_DIGITS = Context(4, ROUND_FLOOR)


def size_limit(settings: Settings, raw: int, tracks: int) -> int:
    """`--size` counts the whole file, and `--ratio` all but its audio and subtitle tracks."""
    return settings.size or math.floor(min(raw / (settings.ratio or 1), 1e18)) + tracks


class Shares:
    """The bytes beyond the smallest possible file are shared out by valid samples.

    `finished` gives the size of what is written already, with so many more bytes of summaries.
    """

    def __init__(
        self, encoders: Mapping[int, TargetEncoder], finished: Callable[[int], int]
    ) -> None:
        self._encoders, self._finished = encoders, finished
        self._needs = {index: _needs(index, encoder) for index, encoder in encoders.items()}
        self._waiting = np.sum([(0, 0, 0), *self._needs.values()], axis=0)

    def least_size(self) -> int:
        """The file's size if the waiting variables get flat bricks."""
        _, summary_bytes, brick_bytes = self._waiting.tolist()
        return self._finished(summary_bytes) + brick_bytes

    def budgets(self, limit: int) -> Iterator[tuple[int, Budget]]:
        """Each variable's budget, once those before it are written."""
        for index, encoder in self._encoders.items():
            share = encoder.statistics.valid / (int(self._waiting[0]) or 1)
            room = math.floor((limit - self.least_size()) * share)
            self._waiting -= self._needs[index]
            yield (
                index,
                _budget(index, [each.flat_size for each in encoder.statistics.bricks], room),
            )


def _needs(index: int, encoder: TargetEncoder) -> tuple[int, int, int]:
    """A variable's valid samples, and the bytes of its summary and of its flat bricks."""
    valid, bricks = encoder.statistics.valid, encoder.statistics.bricks
    summary = encoder.ledger.summary(in_full=True)
    size = sum(_stored(index, n, brick.flat_size) for n, brick in enumerate(bricks))
    # Beside the run's own fields, the trailer's length and its count of runs may each grow.
    size += len(binary.varints((records.BRICK, index, len(bricks), 5 * len(bricks), 1)))
    return valid, len(pack_summary(replace(summary, holes=summary.holes - valid))), size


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
