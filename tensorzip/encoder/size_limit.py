"""The arithmetic of a size target: its bytes, and the nearest target that can be met."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context

from tensorzip.container.records import Key
from tensorzip.container.writer import stored_size
from tensorzip.core import binary
from tensorzip.core.settings import Settings
from tensorzip.errors import TargetError

_FOUR_DIGITS = Context(4, ROUND_FLOOR)


def size_limit(settings: Settings, raw: int, tracks: int) -> int:
    """`--size` counts the whole file, and `--ratio` all but its audio and subtitle tracks."""
    return settings.size or math.floor(min(raw / (settings.ratio or 1), 1e18)) + tracks


def run_size(kind: int, owner: int, payloads: Sequence[int]) -> int:
    """The most that a run of records adds to a file."""
    records = sum(stored_size(Key(kind, owner, n), size) for n, size in enumerate(payloads))
    # Beside the run's own fields, the trailer's length and its count of runs may each grow.
    return records + len(binary.varints((kind, owner, len(payloads), 5 * len(payloads), 1)))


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
