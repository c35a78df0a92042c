"""Decoded bricks that are kept for the next read, within a budget of bytes."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from tensorzip.core.dataset import Planes

SHARED_BYTES = 512 << 20

_Key = tuple[Hashable, int]


class BrickCache:
    """The least recently used bricks go first. Threads that want one brick decode it once."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._clear()
        _caches.add(self)

    def __reduce__(self) -> Any:
        """Bricks do not travel."""
        return "SHARED" if self is SHARED else (BrickCache, (self.budget,))

    def _clear(self) -> None:
        self._held: OrderedDict[_Key, Planes] = OrderedDict()
        self._coming: dict[_Key, Future[Planes | None]] = {}
        self.nbytes = 0
        # The garbage collector may call `forget` in a thread that holds the lock.
        self._lock = threading.RLock()

    def holds(self, owner: Hashable, number: int) -> bool:
        return (owner, number) in self._held

    def bricks(
        self,
        owner: Hashable,
        numbers: Sequence[int],
        decode: Callable[[list[int]], Iterator[Planes]],
    ) -> Generator[tuple[int, Planes], None, None]:
        """Each of an owner's bricks, in any order. `decode` gets those that are not held."""
        held, awaited = {}, {}
        claimed: dict[int, Future[Planes | None]] = {}
        try:
            with self._lock:
                for number in numbers:
                    key = owner, number
                    if key in self._held:
                        self._held.move_to_end(key)
                        held[number] = self._held[key]
                    elif key in self._coming:
                        awaited[number] = self._coming[key]
                    else:
                        self._coming[key] = claimed[number] = Future()
            yield from held.items()
            for number, planes in zip(claimed, decode(list(claimed)), strict=True):
                self._keep((owner, number), planes)
                claimed[number].set_result(planes)
                yield number, planes
        finally:
            with self._lock:
                for number, future in claimed.items():
                    del self._coming[owner, number]
                    if not future.done():
                        future.set_result(None)
        # Nothing is claimed by now, so two threads cannot wait for each other.
        for number, future in awaited.items():
            result = future.result()
            yield from [(number, result)] if result else self.bricks(owner, [number], decode)

    def forget(self, owner: Hashable) -> None:
        with self._lock:
            for key in list(self._held):
                if key[0] == owner:
                    self.nbytes -= _size(self._held.pop(key, ()))

    def _keep(self, key: _Key, planes: Planes) -> None:
        with self._lock:
            self._held[key] = planes
            self.nbytes += _size(planes)
            while self._held and self.nbytes > self.budget:
                oldest = self._held.popitem(last=False)[1]
                self.nbytes -= _size(oldest)


def _size(planes: Planes) -> int:
    return sum(plane.nbytes for plane in planes)


def _clear_all() -> None:
    """A forked child lacks the threads that hold a lock, or that owe it a brick."""
    for cache in _caches:
        cache._clear()


_caches: weakref.WeakSet[BrickCache] = weakref.WeakSet()
SHARED = BrickCache(SHARED_BYTES)
"""Arrays share it by default, so that memory does not grow with the number of open files."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_clear_all)
