"""What the sections of width.py share: a folder, the sizes to try, and times in milliseconds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from commands import TENSORZIP, seconds_of
from fields import field
from measuring import timed

import tensorzip

FILE_COLUMNS = "Ratio", "API encode", "API decode", "Command encode", "Command decode"


@dataclass(frozen=True)
class Bench:
    folder: Path
    is_small: bool
    clock: Callable[[], float]

    def sizes(self, small, large):
        return (small,) if self.is_small else (small, large)

    def call(self, function, *arguments, repeats=2, **options):
        """The best time, which a second run frees of imports, and the result."""
        seconds, result = timed(partial(function, *arguments, **options), repeats, self.clock)
        return milliseconds(seconds), result

    def command(self, *arguments, repeats=1, program=TENSORZIP):
        return milliseconds(seconds_of(program, *arguments, repeats=repeats, clock=self.clock))

    def round_trip(self, source, repeats=2, **options):
        """The cells under FILE_COLUMNS."""
        stored, back = self.folder / f"{source.name}.tzp", self.folder / f"back_{source.name}"
        always = {"force": True, "repeats": repeats}
        encoding, _ = self.call(tensorzip.encode, source, stored, **always, **options)
        decoding, _ = self.call(tensorzip.decode, stored, back, **always)
        return (
            f"{tensorzip.stats(stored)['ratio']:.1f}",
            encoding,
            decoding,
            self.command("encode", source, "-o", stored, *flags_of(options), "-qf"),
            self.command("decode", stored, "-o", back, "-qf"),
        )


def milliseconds(seconds):
    return f"{seconds * 1e3:.{1 if seconds < 0.01 else 0}f}"


def flags_of(options):
    flags = []
    for key, value in options.items():
        flag = "--" + key.replace("_", "-")
        if isinstance(value, dict):
            value = [f"{name}={each}" if name else each for name, each in value.items()]
        for each in value if isinstance(value, list) else [value]:
            flags += [flag] if each is True else [flag, str(each)]
    return flags


def title_of(options):
    return " ".join(flags_of(options)) or "no target"


def scan(shape, seed=0):
    """A scanner's 16-bit samples, with enough noise for the default to be lossy."""
    return (field(shape, seed, noise=0.05) * 300 + 3000).astype(np.uint16)


def simulation(side):
    """An xarray dataset of three fields, a map of weights and their coordinates."""
    import xarray as xr

    axes, shape = ("time", "y", "x"), (side,) * 3
    variables = {
        "temp": (axes, field(shape, 1) * 10 + 280),
        "humidity": (axes, np.exp(field(shape, 2) * 2 - 8)),
        "wind": (axes, field(shape, 3)),
        "weights": (axes[1:], field(shape[1:], 4)),
    }
    return xr.Dataset(variables, {axis: np.arange(side) * 0.5 for axis in axes})
