"""Bricks that are held back until the total is known, and coded again if it misses its window."""

import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import repeat
from typing import IO, NamedTuple

import numpy as np

from tensorzip.codec.brick import tiles
from tensorzip.codec.brick.forecast import LOG_STEPS
from tensorzip.codec.brick.plans import plan_brick
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, CodingParameters
from tensorzip.codec.distortion import Distortion
from tensorzip.core.caching import cached_property
from tensorzip.encoder.balance import Balance
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.budget import Budget
from tensorzip.parallel.workers import LazyBox, Workers

HELD_BYTES = 48 << 20
"""So much is held in memory. Any more waits in a file."""


class Coder(NamedTuple):
    bricks: BrickSet
    parameters: CodingParameters
    workers: Workers

    def code(
        self, numbers: Sequence[int], log_steps: Iterable[float], lag: int = 0
    ) -> Iterator[CodedBrick]:
        boxes = self.bricks.lazy_boxes(self.workers, numbers)
        workers = self.workers.for_large_tasks() if self.bricks.may_move else self.workers
        workers = workers.with_lag(lag or len(numbers))
        return workers.map(at_step, boxes, repeat(self.parameters), log_steps)


def at_step(lazy_box: LazyBox, parameters: CodingParameters, log_step: float) -> CodedBrick:
    planned = min(max(log_step, 0.0), float(LOG_STEPS[-1]))
    return tiles.write(plan_brick(BrickSamples(lazy_box.load(), parameters), planned), log_step)


class Held(NamedTuple):
    distortion: Distortion
    cost: float
    read: Callable[[], bytes]


class Store(ExitStack):
    """Keeps coded bricks in memory, and beyond HELD_BYTES in a temporary file."""

    def __init__(self) -> None:
        super().__init__()
        self._room = HELD_BYTES

    def hold(self, coded: CodedBrick, cost: float) -> Held:
        self._room -= len(coded.data)
        if self._room >= 0:
            return Held(coded.distortion, cost, lambda: coded.data)
        start = self._file.seek(0, io.SEEK_END)
        size = self._file.write(coded.data)
        return Held(coded.distortion, cost, partial(self._read, start, size))

    @cached_property
    def _file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile())

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


class Tail(Balance[Held]):
    """The last bricks, whose bytes wait in `store`. `curves` are those of all the bricks."""

    def __init__(
        self, coder: Coder, budget: Budget, curves: np.ndarray, held: list[Held], store: Store
    ) -> None:
        self._first, self._coder, self._store = len(curves) - len(held), coder, store
        super().__init__(budget, curves[self._first :], held)
        self._costs[:] = [each.cost for each in held]

    def settled(self, log_steps: Sequence[float], spent: float) -> Iterator[CodedBrick]:
        """The bricks, once they and what was `spent` before them add up to the budget."""
        budget, usual = self._budget, float(np.median(log_steps))
        self._offsets = np.array(log_steps) - usual
        aim = budget.aim(self._coder.parameters.effort.closeness)
        self.adjust(self._all, usual, budget.low - spent, budget.high - spent, aim - spent)
        return (CodedBrick(each.read(), each.distortion) for each in self.coded)

    def _code(self, chosen: Sequence[int], log_step: float) -> None:
        numbers = [self._first + index for index in chosen]
        steps = log_step + self._offsets[list(chosen)]
        for index, coded in zip(chosen, self._coder.code(numbers, steps.tolist()), strict=True):
            self._costs[index] = cost = self._budget.cost(self._first + index, coded)
            self.coded[index] = self._store.hold(coded, cost)
