"""When each frame is shown: the "timestamps" attachment, and restoring it through ffmpeg."""

import math
import struct
import zlib
from dataclasses import dataclass
from fractions import Fraction
from typing import BinaryIO, Self

import numpy as np

from tensorzip.errors import DamagedError
from tensorzip.formats.video.properties import Properties, fits_ffmpeg

ATTACHMENT = "timestamps"
MAX_TICKS = 2**53
"""ffmpeg evaluates timestamps as doubles."""
FINEST_CLOCK = 10**6
_JUMP_SECONDS = Fraction(1, 4)
_TICK = struct.Struct("<II")


@dataclass(frozen=True)
class Timeline:
    tick: Fraction
    """The unit of `edges`, in seconds."""
    edges: np.ndarray
    """The rising times at which each frame starts, and then that at which the last one ends."""

    @classmethod
    def steady(cls, properties: Properties, frames: int) -> Self:
        period, start = 1 / properties.rate, properties.start
        clock = math.lcm(period.denominator, start.denominator)
        tick = period if start % period == 0 else Fraction(1, min(clock, FINEST_CLOCK))
        return cls(tick, _rising(_steady_edges(properties, frames, tick)))

    @classmethod
    def observed(cls, tick: Fraction, edges: np.ndarray, period: Fraction) -> Self:
        """Repair a decoder's times, which may repeat, or jump back where recordings join."""
        durations = np.diff(edges)
        is_wrong = durations < -round(_JUMP_SECONDS / tick)
        is_wrong[-1] = durations[-1] <= 0
        durations[is_wrong] = max(1, round(period / tick))
        return cls(tick, _rising(np.cumsum(np.r_[edges[0], durations])))

    def is_steady(self, properties: Properties) -> bool:
        """Whether start and rate alone give these times. Files round the end either way."""
        miss = _steady_edges(properties, len(self.edges) - 1, self.tick) - self.edges
        rounds = (1 / properties.rate) % self.tick != 0
        return not miss[:-1].any() and abs(miss[-1]) <= rounds

    def to_bytes(self) -> bytes:
        durations = np.diff(self.edges).astype("<i8")
        return _TICK.pack(*self.tick.as_integer_ratio()) + zlib.compress(durations.data, 9)

    @classmethod
    def from_stream(cls, stream: BinaryIO, start: Fraction, frames: int | None) -> Self:
        """Read the attachment of a video with that many `frames`, or with any number."""
        damaged = DamagedError("the video's stored timestamps make no sense: restore a backup")
        try:
            tick = Fraction(*_TICK.unpack(stream.read(_TICK.size)))
            limit = 0 if frames is None else 8 * frames + 8
            durations = np.frombuffer(zlib.decompressobj().decompress(stream.read(), limit), "<i8")
        except (struct.error, zlib.error, ZeroDivisionError, ValueError) as error:
            raise damaged from error
        if not fits_ffmpeg(tick) or frames not in (None, len(durations)) or not len(durations):
            raise damaged
        first = round(start / tick)
        if durations.min() <= 0 or abs(first) + durations.sum(dtype=float) > MAX_TICKS:
            raise damaged
        return cls(tick, np.cumsum(np.r_[first, durations]))

    def seconds(self, frame: int) -> Fraction:
        return int(self.edges[frame]) * self.tick

    def select(self, frames: range) -> "Timeline":
        start, stop, step = frames.start, frames.stop, frames.step
        return Timeline(self.tick, np.r_[self.edges[start:stop:step], self.edges[stop]])

    def in_ticks_of(self, tick: Fraction) -> "Timeline":
        """The nearest times on another clock that keep the frames apart."""
        return Timeline(tick, _rising(_rounded(self.edges, self.tick / tick)))

    def same_starts(self, other: "Timeline") -> bool:
        scale = self.tick / other.tick
        ours, theirs = (line.edges[:-1].astype(object) for line in (self, other))
        return bool((ours * scale.numerator == theirs * scale.denominator).all())

    def expression(self) -> str:
        """An ffmpeg expression for the time of frame N: a binary search over steady runs."""
        durations = np.diff(self.edges)
        runs = np.flatnonzero(np.r_[True, durations[1:] != durations[:-1]])

        def search(low: int, high: int) -> str:
            if high - low == 1:
                frame = runs[low]
                return f"{self.edges[frame] - frame * durations[frame]}+N*{durations[frame]}"
            middle = (low + high) // 2
            return f"if(lt(N,{runs[middle]}),{search(low, middle)},{search(middle, high)})"

        return search(0, len(runs))


def _steady_edges(properties: Properties, frames: int, tick: Fraction) -> np.ndarray:
    return _rounded(np.arange(frames + 1), 1 / (properties.rate * tick), properties.start / tick)


def _rounded(values: np.ndarray, scale: Fraction, offset: Fraction = Fraction(0)) -> np.ndarray:
    """`values * scale + offset` with halves rounded up, in Python's exact integers."""
    offset += Fraction(1, 2)
    unit = math.lcm(scale.denominator, offset.denominator)
    result = (values.astype(object) * int(scale * unit) + int(offset * unit)) // unit
    if max(abs(result[0]), abs(result[-1])) > MAX_TICKS:
        raise DamagedError("the video's times are out of range: restore a backup")
    return result.astype(np.int64)


def _rising(edges: np.ndarray) -> np.ndarray:
    index = np.arange(len(edges))
    return np.maximum.accumulate(edges - index) + index
