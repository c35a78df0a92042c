"""Lets a large task share its parts with the idle threads of the pool that it runs in."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_thread = threading.local()


def join_pool(pool: Executor, threads: int) -> None:
    """Each of a pool's threads calls this once."""
    _thread.pool, _thread.others = pool, threads - 1


def subtasks(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """Like `list(map(...))`. The caller does each part that no other thread has begun."""
    tasks, results = list(zip(*arguments, strict=False)), dict[int, T]()

    def run(index: int) -> None:
        results[index] = function(*tasks[index])

    # A helper that never starts stays in the pool's queue, so it holds nothing but this deque.
    waiting = deque(partial(run, index) for index in range(len(tasks)))
    count = min(getattr(_thread, "others", 0), len(tasks) - 1)
    helpers = [_thread.pool.submit(_drain, waiting) for _ in range(count)]
    try:
        _drain(waiting)
    finally:
        waiting.clear()
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return [results[index] for index in range(len(tasks))]


def _drain(waiting: deque) -> None:
    while waiting:
        part = None
        with suppress(IndexError):  # Another thread may have taken the last.
            part = waiting.popleft()
        if part:
            part()
