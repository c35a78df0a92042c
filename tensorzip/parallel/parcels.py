"""A task as bytes for another machine, with references to what is on the cluster already."""

import io
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import cloudpickle
import numpy as np
from distributed import Future

SHARED_BYTES = 32 << 10
"""An array of this size is worth a task of its own, once a second task needs it."""


class Parcel(NamedTuple):
    pickled: bytes
    futures: list[Future]
    """`unpack` needs their results."""
    shared: int
    """This many of them are arrays that other tasks need too."""


class Packer:
    """Packs the tasks of one pass. An array that many need, such as a model, goes only twice."""

    def __init__(self, share: Callable[[np.ndarray], Future]) -> None:
        self._share = share
        self._seen: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()
        """The large arrays of earlier tasks that still exist, by their ids."""
        self._futures: dict[int, Future] = {}

    def pack(self, task: Any) -> Parcel:
        stream = io.BytesIO()
        pickler = _Pickler(stream, self._future_of)
        pickler.dump(task)
        # This comes first, as a new array may have the id of one that has gone.
        self._futures = {key: each for key, each in self._futures.items() if key in self._seen}
        self._seen.update(pickler.included)
        return Parcel(stream.getvalue(), pickler.futures, pickler.shared)

    def _future_of(self, array: np.ndarray) -> Future | None:
        if (key := id(array)) in self._seen and key not in self._futures:
            self._futures[key] = self._share(array)
        return self._futures[key] if key in self._seen else None


def unpack(pickled: bytes, results: tuple[Any, ...]) -> Any:
    return _Unpickler(pickled, results).load()


class _Pickler(cloudpickle.Pickler):
    def __init__(
        self, stream: io.BytesIO, future_of: Callable[[np.ndarray], Future | None]
    ) -> None:
        super().__init__(stream)
        self._future_of = future_of
        self.futures, self.shared, self.included = list[Future](), 0, dict[int, np.ndarray]()

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is np.ndarray and value.nbytes >= SHARED_BYTES:
            if (future := self._future_of(value)) is None:
                self.included[id(value)] = value
                return None
            value, self.shared = future, self.shared + 1
        if not isinstance(value, Future):
            return None
        self.futures.append(value)
        return len(self.futures) - 1


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, results: tuple[Any, ...]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._results = results

    def persistent_load(self, index: int) -> Any:
        return self._results[index]
