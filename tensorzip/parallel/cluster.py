"""Workers on a Dask cluster.

Every input of a task is either a file that all workers see or part of the task itself, never
scattered data. So the scheduler can run any task again when a worker dies.
"""

import copy
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import Any, Self, TypeVar, cast

import dask
import distributed
import numpy as np

from tensorzip.core.dataset import BoxReader, BoxWriter, Planes, SharedWriter, Variable, read_box
from tensorzip.core.regions import Box
from tensorzip.parallel.parcels import Packer, Parcel
from tensorzip.parallel.scheduler import Scheduler, connect
from tensorzip.parallel.shared_folder import asking
from tensorzip.parallel.shared_outputs import answer, run_writing
from tensorzip.parallel.shared_readers import SharedReaders
from tensorzip.parallel.workers import LazyBox, ReadsLocalFiles, Workers, WritingMap

T = TypeVar("T")

CHEAP_UNPACKINGS, MOST_UNPACKINGS = 4, 16
"""Where workers would unpack each chunk of a file more often in a pass, the client reads it."""
FETCHED_TOGETHER = 8
"""Results wait on the workers, and only this many are here at once. Each fetch is a round trip."""


@contextmanager
def cluster_workers(address: Any, threads: int | None = None) -> Iterator["ClusterWorkers"]:
    """`address` is a scheduler's, or a `distributed.Client`, which is left open.

    `threads` is for the work that stays in this process.
    """
    with ExitStack() as cleanup:
        # Bricks travel inside their tasks on purpose.
        limit = {"distributed.admin.large-graph-warning-threshold": "1GB"}
        cleanup.enter_context(dask.config.set(limit))
        client = address
        if not isinstance(address, distributed.Client):
            client = cleanup.enter_context(connect(address))
        yield ClusterWorkers(client, threads)


class ClusterWorkers(Workers):
    shares_memory = False

    def __init__(self, client: distributed.Client, threads: int | None = None) -> None:
        super().__init__(threads)
        self.scheduler, self._fetched = Scheduler(client), FETCHED_TOGETHER
        self._last: tuple[Sequence[BoxReader], SharedReaders | None] = (), None

    def for_large_tasks(self) -> Self:
        narrowed = copy.copy(self)
        narrowed._fetched = 1
        return narrowed

    def local(self) -> Workers:
        return Workers(self.threads)

    def can_read(self, variable: Variable, readers: Sequence[BoxReader], box: Box) -> bool:
        if isinstance(readers[0], ClusterArray):
            return True
        shared = self._shared(variable, readers)
        return shared is not None and shared.unpackings(box) <= CHEAP_UNPACKINGS

    def lazy_boxes(
        self, variable: Variable, readers: Sequence[BoxReader], boxes: Sequence[Box]
    ) -> list[LazyBox]:
        if isinstance(readers[0], ClusterArray):
            return [_ClusterBox(variable, readers, box) for box in boxes]
        shared = self._shared(variable, readers)
        if shared and boxes and min(map(shared.unpackings, boxes)) <= MOST_UNPACKINGS:
            return [_SharedBox(variable, (), box, shared) for box in boxes]
        return super().lazy_boxes(variable, readers, boxes)

    def map(self, function: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]:
        return self._in_order(self.feed(function, *arguments), deque())

    @contextmanager
    def writing(self, writer: SharedWriter) -> Iterator[WritingMap | None]:
        running: deque[distributed.Future] = deque()

        def run(function: Callable[[Any, BoxWriter], T], tasks: Iterable[Any]) -> Iterator[T]:
            futures = self.feed(partial(run_writing, function, writer, proof), tasks)
            for result, delivery in self.for_large_tasks()._in_order(futures, running):
                delivery.finish(writer, proof)
                yield result

        with asking(writer.folder) as proof:
            answers = self.scheduler.on_each_worker(answer, pickle.dumps(writer), proof)
            if not answers or not all(map(proof.accepts, answers)):
                yield None
                return
            writer.begin()
            try:
                yield run
            finally:
                # After a failure the output is removed, which must not race with its writers.
                proof.close()
                self.scheduler.settle(running)

    def feed(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> Iterator[Any]:
        packer = Packer(self._share)
        for task in zip(*arguments, strict=False):
            yield self.scheduler.submit(packer.pack((function, *map(_sendable, task))))

    def keep(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        return list(self.feed(function, *arguments))

    def nearby(self, function: Callable[[T], Any], kept: list[T]) -> list[Any]:
        return list(self.map(function, kept))

    def _in_order(
        self, futures: Iterator[distributed.Future], running: deque[distributed.Future]
    ) -> Iterator[Any]:
        """Dask cancels a task when its future is dropped, so they are held in `running`."""
        for future in futures:
            running.append(future)
            while len(running) >= min(2 * len(self.scheduler.threads()) + 2, self._lag):
                yield from self._first_results(running)
        while running:
            yield from self._first_results(running)

    def _first_results(self, running: deque[distributed.Future]) -> list[Any]:
        """Take the oldest task's result, and those after it that are ready."""
        ready = takewhile(lambda each: each.status == "finished", islice(running, 1, self._fetched))
        results = self.scheduler.results([running[0], *ready])
        for _ in results:
            running.popleft()
        return results

    def _share(self, array: np.ndarray) -> distributed.Future:
        return self.scheduler.submit(Parcel(pickle.dumps((np.asarray, array), 5), [], 0))

    def _shared(self, variable: Variable, readers: Sequence[BoxReader]) -> SharedReaders | None:
        """The readers for the workers, if every one of them finds the same samples there."""
        if readers is not self._last[0]:
            shared = SharedReaders.of(variable, readers)
            seen = shared and set(self.scheduler.on_each_worker(shared.is_seen)) == {True}
            self._last = readers, shared if seen else None
        return self._last[1]


class ClusterArray:
    """A Dask array whose chunks are computed once and stay on the workers."""

    def __init__(self, scheduler: Scheduler, array: Any) -> None:
        self._scheduler, self._array = scheduler, scheduler.client.persist(array)

    def future(self, box: Box) -> distributed.Future:
        return self._scheduler.client.compute(self._array[box])

    def __getitem__(self, box: Box) -> np.ndarray:
        return self._scheduler.results([self.future(box)])[0]


class _ClusterBox(LazyBox):
    """A box of a `ClusterArray`. It goes from worker to worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        array = cast(ClusterArray, self.readers[0])
        return _sent, (self.variable, self.box, array.future(self.box))


@dataclass(frozen=True)
class _SharedBox(LazyBox):
    shared: SharedReaders

    def load(self) -> Planes:
        self.shared.check_seen()
        with self.shared.opened() as readers:
            return read_box(self.variable, readers, self.box)


@dataclass(frozen=True)
class _SentBox(LazyBox):
    planes: Planes

    def load(self) -> Planes:
        return self.planes


def _sendable(argument: Any) -> Any:
    """Samples are read only now, so that they are held no longer than it takes to send them."""
    if isinstance(argument, ReadsLocalFiles):
        return argument.self_contained()
    if not isinstance(argument, LazyBox) or isinstance(argument, _SharedBox | _ClusterBox):
        return argument
    return _sent(argument.variable, argument.box, *argument.load())


def _sent(variable: Variable, box: Box, *planes: np.ndarray) -> LazyBox:
    arrays = tuple(np.ascontiguousarray(plane, variable.dtype) for plane in planes)
    return _SentBox(variable, (), box, arrays)
