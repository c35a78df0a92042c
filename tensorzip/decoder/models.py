"""A variable's models. Each is parsed by the first task that needs it, and recent ones are kept."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from tensorzip.container import records
from tensorzip.container.records import Key, Location
from tensorzip.core.dataset import Variable
from tensorzip.core.regions import Grid, Shape, box_shape
from tensorzip.errors import DamagedError

if TYPE_CHECKING:
    from tensorzip.codec.model.record import StoredModel

KEPT_BYTES = 128 << 20
"""Each layer of bricks goes through a whole layer of models, so many small ones are kept."""
FEWEST_KEPT = 4
LEAST_MODEL_BYTES = 4 << 10
"""This is counted for a model's Python objects."""


class LazyModel:
    def __init__(
        self, parse: Callable[[], "StoredModel"] | None, parsed: "StoredModel | str" = ""
    ) -> None:
        self._parse, self._parsed, self._lock = parse, parsed, threading.Lock()

    def load(self) -> "StoredModel | str":
        """The model, or how it is damaged, which its other bricks need not find out again."""
        with self._lock:
            if self._parse:
                try:
                    self._parsed = self._parse()
                except DamagedError as error:
                    self._parsed = str(error)
                self._parse = None
        return self._parsed

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine gets it parsed, since each task there would parse it anew."""
        return LazyModel, (None, self.load())


class Models:
    def __init__(self, parse: Callable[[int], "StoredModel"]) -> None:
        self._parse, self._largest = parse, LEAST_MODEL_BYTES
        self._recent: OrderedDict[int, LazyModel] = OrderedDict()
        self._lock = threading.Lock()

    def __getitem__(self, number: int) -> LazyModel:
        with self._lock:
            model = self._recent.pop(number, None) or LazyModel(partial(self._measured, number))
            self._recent[number] = model
            while len(self._recent) > max(KEPT_BYTES // self._largest, FEWEST_KEPT):
                self._recent.popitem(last=False)
        return model

    def _measured(self, number: int) -> "StoredModel":
        stored = self._parse(number)
        core, factors = stored.model
        # A model may also keep its numbers as float32.
        size = LEAST_MODEL_BYTES + sum(each.nbytes for each in (core, *factors)) * 3 // 2
        with self._lock:
            self._largest = max(self._largest, size)
        return stored


def read_model(
    variable: Variable,
    index: int,
    grid: Grid | None,
    locate: Callable[[Key], Location | None],
    preview: tuple[Shape | None, int | None],
    number: int,
) -> "StoredModel":
    from tensorzip.codec.model.record import parse_model

    assert grid is not None
    if (record := locate(Key(records.MODEL, index, number))) is None:
        raise DamagedError("a record is missing")
    shape = box_shape(grid.box(number))
    return parse_model(record.read(), variable, shape, record.version).preview(*preview)
