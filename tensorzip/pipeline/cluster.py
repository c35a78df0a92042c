"""Workers on a Dask cluster.

Every input of a task is either a file that all workers see or part of the task itself, never
scattered data. So the scheduler can run any task again when a worker dies.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any, TypeVar

import numpy as np

from tensorzip import extras
from tensorzip.container.records import read_range
from tensorzip.dataset import Box, BoxReader, Planes, Variable, read_box
from tensorzip.errors import ArgumentError, TensorzipError
from tensorzip.pipeline.blocks import Block, Cell
from tensorzip.pipeline.shared_readers import SharedReaders
from tensorzip.pipeline.workers import Piece, Workers, one_blas_thread

T = TypeVar("T")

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
        _check_workers(client)
        self._running = min(2 * sum(client.nthreads().values()) + 2, MOST_RUNNING)
        self._last: tuple[Sequence[BoxReader], SharedReaders | None] = (), None

    def pieces(
        self, variable: Variable, readers: Sequence[BoxReader], boxes: Sequence[Box]
    ) -> list[Piece]:
        if shared := self._shared(variable, readers):
            return [_SharedPiece(variable, (), box, shared) for box in boxes]
        return super().pieces(variable, readers, boxes)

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
                theirs = self.client.run(shared.fingerprint, variable, on_error="ignore")
                shared = shared if ours and set(theirs.values()) == {ours} else None
            self._last = readers, shared
        return self._last[1]

    def _submit(self, function: Callable[..., Any], task: tuple[Any, ...]) -> Any:
        return self.client.submit(_run, function, *map(self._sendable, task), pure=False)

    def _sendable(self, argument: Any) -> Any:
        """Samples are read only now, so that no more are held than the running tasks need."""
        if isinstance(argument, Block):
            return replace(argument, cells=list(map(_with_record, argument.cells)))
        if not isinstance(argument, Piece) or isinstance(argument, _SharedPiece):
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
class _SharedPiece(Piece):
    shared: SharedReaders

    def load(self) -> Planes:
        with self.shared.opened() as readers:
            return read_box(self.variable, readers, self.box)


@dataclass(frozen=True)
class _SentPiece(Piece):
    planes: Planes

    def load(self) -> Planes:
        return self.planes


def _sent(variable: Variable, box: Box, *planes: np.ndarray) -> Piece:
    arrays = tuple(np.ascontiguousarray(plane, variable.dtype) for plane in planes)
    return _SentPiece(variable, (), box, arrays)


def _with_record(cell: Cell) -> Cell:
    """A record is far smaller than the samples that come back, so it is always sent."""
    place = cell.record
    if place is None:
        return cell
    data = read_range(place.origin, place.offset, place.size)
    return replace(cell, record=replace(place, origin=data, offset=0))


def _run(function: Callable[..., T], *arguments: Any) -> T:
    with one_blas_thread():
        return function(*arguments)


def _result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except (KilledWorker, CancelledError) as error:
        raise TensorzipError(
            "the cluster lost its scheduler, or several workers on one brick; see its logs"
        ) from error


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
