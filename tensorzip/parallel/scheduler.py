"""The connection to a Dask scheduler: its workers, what is sent to it, and how it fails."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from typing import Any

import distributed
from distributed.comm import CommClosedError

from tensorzip.errors import ArgumentError, TensorzipError
from tensorzip.parallel.parcels import Parcel, unpack
from tensorzip.parallel.workers import one_blas_thread, with_pooled_memory

LOST_SCHEDULER = "the Dask scheduler has gone; start it again, or leave out --scheduler"
CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 60
CENSUS_SECONDS = 0.5
"""The workers are counted again after this long."""
SETTLING_SECONDS = 2
UNCONFIRMED_BYTES = 32 << 20
"""Dask queues tasks here without limit, so after this many bytes a receipt is asked for."""


class Scheduler:
    def __init__(self, client: distributed.Client) -> None:
        self.client = client
        with self._connected():
            _check_workers(client)
        self._threads: list[str] = []
        self._counted, self._turns = -CENSUS_SECONDS, itertools.count()
        self._unconfirmed, self._receipt = 0, list[distributed.Future]()

    def threads(self) -> list[str]:
        """The worker's address for each thread of the cluster, the workers taking turns."""
        if time.monotonic() >= self._counted + CENSUS_SECONDS:
            with self._connected():
                counts = self.client.nthreads()
            turns = sorted((n, worker) for worker, count in counts.items() for n in range(count))
            self._threads, self._counted = [worker for _, worker in turns], time.monotonic()
        return self._threads

    def on_each_worker(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        with self._connected():
            return list(self.client.run(function, *arguments, on_error="ignore").values())

    def submit(self, parcel: Parcel) -> distributed.Future:
        """The parcel holds a function and its arguments."""
        place: dict[str, Any] = {}
        # Dask would queue them all on the one worker that has the shared arrays so far.
        if parcel.shared == len(parcel.futures) > 0 and (threads := self.threads()):
            worker = threads[next(self._turns) % len(threads)]
            place = {"workers": [worker], "allow_other_workers": True}
        with self._connected():
            future = self.client.submit(
                _run, _version(), parcel.pickled, *parcel.futures, pure=False, **place
            )
            self._unconfirmed += len(parcel.pickled)
            if self._unconfirmed >= UNCONFIRMED_BYTES:
                # Tasks arrive in order, so one that has run shows that those before it have left.
                self.results(self._receipt)
                self._receipt = [self.client.submit(int, pure=False, priority=1)]
                self._unconfirmed = 0
        return future

    def results(self, futures: list[distributed.Future]) -> list[Any]:
        try:
            with self._connected():
                return self.client.gather(futures)
        except (distributed.KilledWorker, CancelledError) as error:
            raise TensorzipError(
                "the cluster lost its scheduler, or several workers on one brick; see its logs"
            ) from error

    def settle(self, futures: Iterable[distributed.Future]) -> None:
        """Wait a moment for tasks to end, however they do. Dask cannot stop one that runs."""
        deadline = time.monotonic() + SETTLING_SECONDS
        for future in futures:
            while not future.done() and time.monotonic() < deadline:
                time.sleep(0.01)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Once the scheduler has gone, each of Dask's calls fails in its own way, or waits."""
        if self.client.status != "running":
            raise TensorzipError(LOST_SCHEDULER)
        try:
            yield
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CommClosedError):
                raise
            raise TensorzipError(LOST_SCHEDULER) from error


def connect(address: Any) -> distributed.Client:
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


def _check_workers(client: distributed.Client) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        raise TensorzipError("the cluster has no workers; start some with dask worker") from error
    ours = _version()
    for worker, theirs in client.run(metadata.version, "tensorzip", on_error="return").items():
        # A worker that has just died is the scheduler's business.
        if theirs != ours and not isinstance(theirs, OSError):
            raise TensorzipError(f"the worker {worker} lacks tensorzip {ours}; install it there")


@cache
def _version() -> str:
    return metadata.version("tensorzip")


def _run(version: str, pickled: bytes, *results: Any) -> Any:
    if version != _version():
        raise TensorzipError(
            f"a worker that has joined lacks tensorzip {version}; install it there"
        )
    function, *arguments = unpack(pickled, results)
    with one_blas_thread():
        return with_pooled_memory(function, *arguments)
