"""The bricks that one pass of the encoder works on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self, TypeVar

from tensorzip.container.header import Partition
from tensorzip.core.dataset import BoxReader, Variable
from tensorzip.core.regions import Box
from tensorzip.parallel.workers import LazyBox, Workers

T = TypeVar("T")

TINY_SAMPLES = 1 << 14
"""Handing a lone brick of this size to a worker costs a good share of coding it."""


@dataclass(frozen=True)
class BrickSet:
    """Bricks that can be read in any order: a whole variable, or one layer of a stream."""

    variable: Variable
    readers: tuple[BoxReader, ...]
    boxes: list[Box]
    may_move: bool = False
    """Whether they are the large bricks of a partition for motion."""
    on_coded: Callable[[int], None] = lambda count: None
    """It is told how many bricks are coded, since some may be held back before they are written."""

    @classmethod
    def of(cls, variable: Variable, readers: tuple[BoxReader, ...], partition: Partition) -> Self:
        return cls(variable, readers, partition.bricks(variable.shape).boxes(), partition.may_move)

    def lazy_boxes(self, workers: Workers, numbers: Iterable[int]) -> list[LazyBox]:
        return workers.lazy_boxes(self.variable, self.readers, [self.boxes[n] for n in numbers])

    def map(self, workers: Workers, task: Callable[..., T], *shared: Any) -> Iterator[T]:
        """Run `task(brick, *shared)` for each brick, and give the results in order."""
        if len(self.boxes) == 1 and self.variable.samples <= TINY_SAMPLES:
            workers = Workers(1)
        bricks = self.lazy_boxes(workers, range(len(self.boxes)))
        workers = workers.for_large_tasks() if self.may_move else workers
        return workers.map(task, bricks, *map(repeat, shared))
