"""A task as bytes for another machine, with references to what is on the cluster already."""

import io
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from distributed import Future

SHARED_BYTES = 32 << 10
"""An array of this size is worth a task of its own, once two tasks in a row need it."""

_Arrays = dict[int, tuple[np.ndarray, Future | None]]
"""A task's large arrays by their ids, each with its future if it has one."""


class Parcel(NamedTuple):
    pickled: bytes
    futures: list[Future]
    """`unpack` needs their results."""
    shared: int
    """This many of them are arrays that other tasks need too."""


class Packer:
    """Packs the tasks of one pass. Arrays that they have in common, such as a model, go once."""

    def __init__(self, share: Callable[[np.ndarray], Future]) -> None:
        self._share, self._earlier = share, _Arrays()

    def pack(self, task: Any) -> Parcel:
        stream = io.BytesIO()
        pickler = _Pickler(stream, self._share, self._earlier)
        pickler.dump(task)
        self._earlier = pickler.arrays
        return Parcel(stream.getvalue(), pickler.futures, pickler.shared)


def unpack(pickled: bytes, results: tuple[Any, ...]) -> Any:
    return _Unpickler(pickled, results).load()


class _Pickler(cloudpickle.Pickler):
    def __init__(
        self, stream: io.BytesIO, share: Callable[[np.ndarray], Future], earlier: _Arrays
    ) -> None:
        super().__init__(stream)
        self._share, self._earlier = share, earlier
        self.arrays, self.futures, self.shared = _Arrays(), list[Future](), 0

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is np.ndarray and value.nbytes >= SHARED_BYTES:
            value = self._future_of(value)
            self.shared += value is not None
        if not isinstance(value, Future):
            return None
        self.futures.append(value)
        return len(self.futures) - 1

    def _future_of(self, array: np.ndarray) -> Future | None:
        if (key := id(array)) not in self.arrays:
            known = self._earlier.get(key)
            self.arrays[key] = array, (known[1] or self._share(array)) if known else None
        return self.arrays[key][1]


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, results: tuple[Any, ...]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._results = results

    def persistent_load(self, index: int) -> Any:
        return self._results[index]
