"""The account of a variable's error, brick by brick, and the summary that it adds up to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorzip.codec.distortion import COUNT, LARGEST, SQUARES, TOTAL, Distortion, add_to, merged
from tensorzip.container.trailer import MOST_CHANNELS, Channel, Summary
from tensorzip.core.dataset import Variable
from tensorzip.core.metrics import peak_of
from tensorzip.core.noise import Noise
from tensorzip.core.regions import Box

LARGEST_RANGE = 1.7e308
LEAST_CHANNEL_BYTES = 1024
"""A smaller channel gets no row, as the rows could make a file larger than its lossless form."""


class Worst(NamedTuple):
    """Where the RMSE is the highest multiple of the noise."""

    over_noise: float
    plane: int
    axis: int | None
    index: int  # type: ignore[assignment]


class Ledger:
    """It takes a whole variable as one layer, or the layers of a stream in turn."""

    def __init__(self, variable: Variable) -> None:
        self._variable, self.unit, self.sentinels = variable, 1.0, tuple[float, ...]()
        self._length, self._minimum, self._maximum = 0, math.inf, -math.inf
        planes = len(variable.plane_steps)
        self._earlier = np.zeros((4, planes))
        """The table of the layers before this one, with a column for each plane."""
        self._earlier_worst: list[Worst] = []
        self._noise_squares = np.zeros(planes)
        self.tables: list[np.ndarray] = []
        self._noises: Sequence[Noise] = ()
        self._axes: Sequence[int | None] = ()
        self._start = 0

    def begin_layer(
        self, length: int, axes: Sequence[int | None] = (None,) * 4, noises: Sequence[Noise] = ()
    ) -> None:
        """Errors come in tables along each plane's entry in `axes`, which any `noises` share."""
        self._earlier, self._earlier_worst = self._by_plane(), self._worst_of_each_layer()
        self._start, self._length = self._length, self._length + length
        self._axes, self._noises = axes, noises
        shapes = self._variable.with_length(length).plane_shapes
        self.tables = [
            np.zeros((4, 1 if a is None else s[a])) for s, a in zip(shapes, axes, strict=False)
        ]
        for plane, noise in enumerate(noises):
            self._noise_squares[plane] += length * (noise.typical / self.unit) ** 2

    def widen(self, minimum: float, maximum: float) -> None:
        self._minimum, self._maximum = min(self._minimum, minimum), max(self._maximum, maximum)

    def add(self, box: Box, distortion: Distortion) -> None:
        """`box` is relative to the layer."""
        for table, part, axis, found in zip(
            self.tables,
            self._variable.plane_boxes(box),
            self._axes,
            distortion.tables,
            strict=False,
        ):
            add_to(table if axis is None else table[:, part[axis]], found)

    @property
    def noises(self) -> Sequence[Noise]:
        """The noise of each plane of the current layer, or nothing if it was not estimated."""
        return self._noises

    @property
    def range(self) -> float:
        return min(max(self._maximum - self._minimum, 0.0), LARGEST_RANGE)

    @property
    def distortion(self) -> Distortion:
        return Distortion.of([self._by_plane()])

    @property
    def worst(self) -> Worst | None:
        return max(self._worst_of_each_layer(), key=lambda each: each.over_noise, default=None)

    def summary(self, in_full: bool = False) -> Summary:
        """An exact variable lists no channels, unless asked for the room that they could take."""
        variable, table = self._variable.with_length(self._length), self._by_plane()
        noises = (
            np.sqrt(self._noise_squares / self._length) * self.unit
            if self._noises
            else np.full(table.shape[1], np.nan)
        )
        noise = math.hypot(*noises) / math.sqrt(len(noises))
        channels = [self._channel(merged(table), noise, self._over_noise(range(len(noises))))]
        axis, is_lossy = self._axes[0], in_full or channels[0].max_error > 0
        if is_lossy and variable.colour:
            axis = None
            channels += [
                self._channel(table[:, n], noises[n], self._over_noise([n]))
                for n in range(len(noises))
            ]
        elif (
            is_lossy
            and self._noises
            and axis is not None
            and not self._start
            and variable.shape[axis] <= min(MOST_CHANNELS, variable.nbytes / LEAST_CHANNEL_BYTES)
        ):
            levels, ratios = self._noises[0].levels, self._ratios(0)
            channels += map(self._channel, self.tables[0].T, levels, ratios)
        return Summary(
            self._length,
            channels[0].rmse,
            channels[0].max_error,
            peak_of(variable, self.range),
            variable.samples - int(table[COUNT].sum()),
            sentinels=self.sentinels,
            channels=tuple(channels) if is_lossy or noise > 0 else (),
            channel_axis=axis if channels[1:] else None,
        )

    def _channel(self, column: np.ndarray, noise: float, over_noise: float) -> Channel:
        count = max(column[COUNT], 1)
        rmse, bias = math.sqrt(column[SQUARES] / count), column[TOTAL] / count
        return Channel(
            *map(float, (rmse * self.unit, column[LARGEST], bias * self.unit, noise, over_noise))
        )

    def _by_plane(self) -> np.ndarray:
        total = self._earlier.copy()
        if self.tables:
            add_to(total, np.column_stack(list(map(merged, self.tables))))
        return total

    def _ratios(self, plane: int) -> np.ndarray:
        """Each slice's RMSE over its noise, or NaN where no noise was found."""
        table, levels = self.tables[plane], self._noises[plane].levels
        rmse = np.sqrt(table[SQUARES] / np.maximum(table[COUNT], 1)) * self.unit
        with np.errstate(over="ignore"):
            return rmse / np.where(levels > 0, levels, np.nan)

    def _worst_of_each_layer(self) -> list[Worst]:
        found = list(self._earlier_worst)
        for plane, noise in enumerate(self._noises):
            if not np.isnan(ratios := self._ratios(plane)).all():
                index = int(np.nanargmax(ratios))
                found.append(
                    Worst(
                        float(ratios[index]),
                        plane,
                        noise.axis,
                        index + self._start * (noise.axis == 0),
                    )
                )
        return found

    def _over_noise(self, planes: Sequence[int]) -> float:
        found = (each.over_noise for each in self._worst_of_each_layer() if each.plane in planes)
        return max(found, default=math.nan)
