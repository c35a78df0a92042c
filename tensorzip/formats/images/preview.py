"""Pictures of 8 bits that show signed or float samples, or any others through a window."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from tensorzip.core.dataset import ArraySource, Description, Slab, Source, Variable
from tensorzip.formats.common import names
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.sinks import frames_of, main_index
from tensorzip.formats.common.sources import split_colours
from tensorzip.formats.images import frames, picture, plain

_PERCENTILES = 0.5, 99.5


def is_needed(source: Source, path: Path, options: WriteOptions) -> bool:
    variable = source.description.variables[main_index(source)]
    is_held = plain.holds(".png", variable.dtype, variable.colour) or variable.video
    return bool(options.window) or (path.suffix.lower() == ".png" and not is_held)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    variable, window = source.description.variables[0], options.window
    is_single = path.suffix.lower() in names.PICTURE_SUFFIXES
    if window is None:
        picture.single_shape(variable, path.suffix.lower())
        (samples,) = frames_of(source, len(variable.shape))
        planes = split_colours(variable, samples)
        source = ArraySource(source.description, planes)
        window = _fitting_window(_values(variable, np.stack(planes[: _shown_planes(variable)])))
    shown = _Windowed(source, *window)
    notes = picture.write(shown, path) if is_single else frames.write(shown, path, options)
    black, white = (f"{each:g} {variable.units}".strip() for each in window)
    hint = "" if options.window else "; --window LOW:HIGH sets these, and .tif is exact"
    return [*notes, f"this is an 8-bit preview, from black at {black} to white at {white}{hint}"]


def _shown_planes(variable: Variable) -> int:
    """An alpha plane is left out, as the window is not meant for it."""
    return len(variable.colour.removesuffix("A")) or 1


def _values(variable: Variable, samples: np.ndarray) -> np.ndarray:
    """What users see, with NaN where samples are missing."""
    is_missing = np.isin(samples, variable.fill_values) | variable.is_invalid(samples)
    return np.where(is_missing, np.nan, samples.astype(float) * variable.scale + variable.offset)


def _fitting_window(values: np.ndarray) -> tuple[float, float]:
    """It leaves out outliers, and the least value, which is often padding around a scan."""
    values = values[np.isfinite(values)]
    if not values.size:
        return 0.0, 1.0
    least, greatest = float(values.min()), float(values.max())
    if least == greatest:
        return least, least + max(1.0, abs(least))
    above = values[values > least]
    # With few values, as in labels, the least one must stay apart from the next.
    low, high = np.percentile(above, _PERCENTILES, method="nearest").tolist()
    return (low, high) if low < high and len(np.unique(above)) > 255 else (least, greatest)


class _Windowed(Source):
    def __init__(self, source: Source, low: float, high: float) -> None:
        self._source, self._low, self._high = source, low, high
        self._stored = stored = source.description.variables[0]
        colour = stored.colour[:3] if _shown_planes(stored) > 1 else ""
        shown = replace(stored, dtype=np.dtype("u1"), colour=colour)
        self.description = Description("array", (shown,))

    def slabs(self, index: int) -> Iterator[Slab]:
        for box, planes in self._source.slabs(index):
            yield Slab(box, tuple(map(self._levels, planes[: _shown_planes(self._stored)])))

    def _levels(self, plane: np.ndarray) -> np.ndarray:
        shares = (_values(self._stored, plane) - self._low) / (self._high - self._low)
        return np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)
