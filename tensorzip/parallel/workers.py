"""Where bricks are worked on. Results come in order, so no byte depends on how many threads ran."""

import copy
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from itertools import repeat
from types import ModuleType
from typing import Any, Self, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController

from tensorzip.core.dataset import BoxReader, BoxWriter, Planes, SharedWriter, Variable, read_box
from tensorzip.core.regions import Box
from tensorzip.core.settings import whole_numbers
from tensorzip.core.subtasks import join_pool, subtasks

T = TypeVar("T")
WritingMap = Callable[[Callable[[Any, BoxWriter], Any], Iterable[Any]], Iterator[Any]]
"""It calls a function with each task and a writer, and gives the results in order."""

_blas_lock = threading.Lock()


@dataclass(frozen=True)
class LazyBox:
    """A box of a variable that is read only by the task that works on it."""

    variable: Variable
    readers: Sequence[BoxReader]
    box: Box

    def load(self) -> Planes:
        return read_box(self.variable, self.readers, self.box)


class ReadsLocalFiles:
    """An argument of a task that names files, which another machine may not see."""

    def self_contained(self) -> Self:
        """The same argument, holding the bytes that it would read."""
        raise NotImplementedError


class Workers:
    """Threads of this process. Tasks are module-level functions, so that a cluster can stand in."""

    shares_memory = True
    _lag = sys.maxsize

    def __init__(self, threads: int | None = None) -> None:
        self.threads = (
            usable_cores() if threads is None else whole_numbers("threads", threads, 1)[0]
        )
        self._in_flight = 4 * self.threads + 1

    def with_lag(self, lag: int) -> Self:
        """Their `map` takes a task's arguments only after it gave the result `lag` tasks back."""
        limited = copy.copy(self)
        limited._lag = lag
        return limited

    def for_large_tasks(self) -> Self:
        """The same workers with fewer tasks in memory. The other threads take their subtasks."""
        narrowed = copy.copy(self)
        narrowed._in_flight = max(2, self.threads // 4)
        return narrowed

    def local(self) -> "Workers":
        """The threads of this process, for work on what is in its memory."""
        return self

    def can_read(self, variable: Variable, readers: Sequence[BoxReader], box: Box) -> bool:
        """Whether tasks get at boxes like this one cheaply, without their being sent."""
        return True

    def lazy_boxes(
        self, variable: Variable, readers: Sequence[BoxReader], boxes: Sequence[Box]
    ) -> list[LazyBox]:
        return [LazyBox(variable, readers, box) for box in boxes]

    def map(self, function: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]:
        """Like the built-in `map`, running a few tasks ahead."""
        with one_blas_thread():
            if self.threads == 1:
                yield from map(partial(with_pooled_memory, function), *arguments)
                return
            running: deque[Future[T]] = deque()
            try:
                for task in zip(*arguments, strict=False):
                    running.append(_pool(self.threads).submit(function, *task))
                    if len(running) >= min(self._in_flight, self._lag):
                        yield running.popleft().result()
                while running:
                    yield running.popleft().result()
            finally:
                for future in running:
                    if not future.cancel():
                        future.exception()  # Its buffers and files must outlive it.

    def writing(self, writer: SharedWriter) -> AbstractContextManager[WritingMap | None]:
        """A map for tasks that write from other machines, or None unless all have the folder."""
        return nullcontext()

    def feed(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> Iterator[Any]:
        """Like `keep`, but a task starts only shortly before its result is asked for."""
        return self.map(function, *arguments)

    def keep(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        """Results that stay with the workers, and serve only as arguments of later tasks."""
        return list(self.map(function, *arguments))

    def nearby(self, function: Callable[[T], Any], kept: list[T]) -> list[Any]:
        """A function of kept results that is too cheap to be worth a thread."""
        return list(map(function, kept))


class SubtaskWorkers(Workers):
    """The workers of a task that has tasks of its own: its thread, and any that are idle."""

    def __init__(self) -> None:
        super().__init__(1)

    def map(self, function: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]:
        return iter(subtasks(function, *arguments))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Kept between calls, as its threads hold the kernels' working memory."""
    return ThreadPoolExecutor(threads, "tensorzip", _start_thread, (threads,))


def with_pooled_memory(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function whose arrays use the memory of earlier ones, as on the pool's threads."""
    usual = _memory().use_for_arrays()
    try:
        return function(*arguments)
    finally:
        _memory().use_for_arrays(usual)


@cache
def _memory() -> ModuleType:
    """Commands that code nothing start sooner without the kernels."""
    return import_module("tensorzip.codec.kernels.pool")


def _start_thread(threads: int) -> None:
    _memory().keep_for(threads)
    _memory().use_for_arrays()
    join_pool(_pool(threads), threads)
    # A BLAS that is built on OpenMP has a limit for each thread.
    with _blas_lock:
        _set_blas_threads(repeat(1))


@cache
def _blas_libraries() -> list[Any]:
    import tensorzip.codec.kernels.linear  # noqa: F401  It loads the kernels' BLAS.

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: Iterable[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=False):
        # threadpoolctl ignores every thread but the one in control, and ours take turns.
        OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(count)
        OpenBLASController.clear_controlling_thread()


class _BlasLimit:
    """BLAS's thread count belongs to the process, so overlapping calls share one limit."""

    def __init__(self) -> None:
        self._users = 0
        self._before: list[int] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with _blas_lock:
            if not self._users:
                self._before = [library.get_num_threads() for library in _blas_libraries()]
                _set_blas_threads(repeat(1))
            self._users += 1
        try:
            yield
        finally:
            with _blas_lock:
                self._users -= 1
                if not self._users:
                    _set_blas_threads(self._before)


one_blas_thread = _BlasLimit()

if hasattr(os, "register_at_fork"):
    # A forked child has the pools but not their threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(
        before=_blas_lock.acquire,
        after_in_parent=_blas_lock.release,
        after_in_child=_blas_lock.release,
    )
