"""Workers on a Dask cluster.

Every input of a task is either a file that all workers see or part of the task itself, never
scattered data. So the scheduler can run any task again when a worker dies.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import metadata
from typing import Any, TypeVar

import numpy as np

from tensorzip.core import extras
from tensorzip.core.dataset import BoxReader, Planes, Variable, read_box
from tensorzip.core.regions import Box
from tensorzip.errors import ArgumentError, TensorzipError
from tensorzip.parallel.shared_readers import SharedReaders
from tensorzip.parallel.workers import LazyBox, ReadsLocalFiles, Workers, one_blas_thread

T = TypeVar("T")

LOST_SCHEDULER = "the Dask scheduler has gone; start it again, or leave out --scheduler"
CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 60
MOST_RUNNING = 32
"""Each running task may hold a brick's samples here and on the scheduler."""


@contextmanager
def cluster_workers(address: Any, threads: int | None = None) -> Iterator["ClusterWorkers"]:
    """`address` is a scheduler's, or a `distributed.Client`, which is left open.

    `threads` is for the work that stays in this process.
    """
    distributed = extras.require("distributed", "dask", "--scheduler")
    import dask

    with ExitStack() as cleanup:
        # Bricks travel inside their tasks on purpose.
        limit = {"distributed.admin.large-graph-warning-threshold": "1GB"}
        cleanup.enter_context(dask.config.set(limit))
        client = address
        if not isinstance(address, distributed.Client):
            client = cleanup.enter_context(_connect(distributed, address))
        yield ClusterWorkers(client, threads)


class ClusterWorkers(Workers):
    shares_memory = False

    def __init__(self, client: Any, threads: int | None = None) -> None:
        super().__init__(threads)
        self.client = client
        with _connected(client):
            _check_workers(client)
            self._running = min(2 * sum(client.nthreads().values()) + 2, MOST_RUNNING)
        self._last: tuple[Sequence[BoxReader], SharedReaders | None] = (), None

    def lazy_boxes(
        self, variable: Variable, readers: Sequence[BoxReader], boxes: Sequence[Box]
    ) -> list[LazyBox]:
        if shared := self._shared(variable, readers):
            return [_SharedBox(variable, (), box, shared) for box in boxes]
        return super().lazy_boxes(variable, readers, boxes)

    def map(self, function: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]:
        # Dask cancels a task when its future is dropped.
        running: deque[Any] = deque()
        for task in zip(*arguments, strict=False):
            running.append(self._submit(function, task))
            if len(running) >= self._running:
                yield _result(running.popleft())
        while running:
            yield _result(running.popleft())

    def keep(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        return [self._submit(function, task) for task in zip(*arguments, strict=False)]

    def nearby(self, function: Callable[[T], Any], kept: list[T]) -> list[Any]:
        return list(self.map(function, kept))

    def _shared(self, variable: Variable, readers: Sequence[BoxReader]) -> SharedReaders | None:
        """The readers for the workers, if every one of them finds the same samples there."""
        if readers is not self._last[0]:
            shared = None if isinstance(readers[0], ClusterArray) else SharedReaders.of(readers)
            if shared:
                ours = shared.fingerprint(variable)
                with _connected(self.client):
                    theirs = self.client.run(shared.fingerprint, variable, on_error="ignore")
                shared = shared if ours and set(theirs.values()) == {ours} else None
            self._last = readers, shared
        return self._last[1]

    def _submit(self, function: Callable[..., Any], task: tuple[Any, ...]) -> Any:
        with _connected(self.client):
            return self.client.submit(_run, function, *map(self._sendable, task), pure=False)

    def _sendable(self, argument: Any) -> Any:
        """Samples are read only now, so that no more are held than the running tasks need."""
        if isinstance(argument, ReadsLocalFiles):
            return argument.self_contained()
        if not isinstance(argument, LazyBox) or isinstance(argument, _SharedBox):
            return argument
        variable, readers, box = argument.variable, argument.readers, argument.box
        if isinstance(readers[0], ClusterArray):
            return self.client.submit(_sent, variable, box, readers[0].future(box), pure=False)
        return _sent(variable, box, *argument.load())


class ClusterArray:
    """A Dask array whose chunks are computed once and stay on the workers."""

    def __init__(self, client: Any, array: Any) -> None:
        self._client, self._array = client, client.persist(array)

    def future(self, box: Box) -> Any:
        return self._client.compute(self._array[box])

    def __getitem__(self, box: Box) -> np.ndarray:
        return _result(self.future(box))


@dataclass(frozen=True)
class _SharedBox(LazyBox):
    shared: SharedReaders

    def load(self) -> Planes:
        with self.shared.opened() as readers:
            return read_box(self.variable, readers, self.box)


@dataclass(frozen=True)
class _SentBox(LazyBox):
    planes: Planes

    def load(self) -> Planes:
        return self.planes


def _sent(variable: Variable, box: Box, *planes: np.ndarray) -> LazyBox:
    arrays = tuple(np.ascontiguousarray(plane, variable.dtype) for plane in planes)
    return _SentBox(variable, (), box, arrays)


def _run(function: Callable[..., T], *arguments: Any) -> T:
    with one_blas_thread():
        return function(*arguments)


def _result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        with _connected(future.client):
            return future.result()
    except (KilledWorker, CancelledError) as error:
        raise TensorzipError(
            "the cluster lost its scheduler, or several workers on one brick; see its logs"
        ) from error


@contextmanager
def _connected(client: Any) -> Iterator[None]:
    """Once the scheduler has gone, each of Dask's calls fails in its own way, or waits for it."""
    from distributed.comm import CommClosedError

    if client.status != "running":
        raise TensorzipError(LOST_SCHEDULER)
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, CommClosedError):
            raise
        raise TensorzipError(LOST_SCHEDULER) from error


def _connect(distributed: Any, address: Any) -> Any:
    # Given no address, Dask would start a cluster of its own.
    if not isinstance(address, str) or not address.strip():
        raise ArgumentError(f"--scheduler must be like tcp://HOST:PORT, not {address!r}")
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise ArgumentError(f"--scheduler must be like tcp://HOST:PORT ({error})") from error
    except OSError as error:
        raise TensorzipError(
            f"no Dask scheduler answers at {address}; check the address, or start one"
        ) from error


def _check_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        raise TensorzipError("the cluster has no workers; start some with dask worker") from error
    ours = metadata.version("tensorzip")
    for worker, theirs in client.run(metadata.version, "tensorzip", on_error="return").items():
        # A worker that has just died is the scheduler's business.
        if theirs != ours and not isinstance(theirs, OSError):
            raise TensorzipError(f"the worker {worker} lacks tensorzip {ours}; install it there")
