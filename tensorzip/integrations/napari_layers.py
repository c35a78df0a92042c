"""A .tzp as napari's layers, whose arrays decode on demand."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tensorzip import api, formats
from tensorzip.core.dataset import ArraySource, Description, Variable
from tensorzip.core.indexing import Indexable, Picks, as_index, outer
from tensorzip.decoder.archive import Archive
from tensorzip.decoder.channels import channel_axes
from tensorzip.errors import InputError
from tensorzip.formats import convert, registry
from tensorzip.formats.common.arrays import interleave, user_shape
from tensorzip.formats.common.sinks import Hollow
from tensorzip.formats.hdf.zarr_groups import files, ome
from tensorzip.formats.video.rgb import ShownSource
from tensorzip.integrations.real_values import RealValues, rescales_of
from tensorzip.integrations.spacing import spacings
from tensorzip.lazy import LazyArray
from tensorzip.parallel.workers import Workers
from tensorzip.storage import ranges

Layer = tuple[Any, dict[str, Any], str]

_CHANNEL = re.compile("c|ch|channels?", re.IGNORECASE)
_COLOURMAPS = ("magenta", "green", "blue", "yellow", "cyan", "red")
_MOST_CHANNELS = 16
"""More than these are a spectrum, which gets a slider."""


def layers_of(path: str) -> list[Layer]:
    container = api.open_container(path)
    stem = formats.stem(ranges.file_name(path) if ranges.is_url(path) else path)
    description = container.description
    if description.format == registry.VIDEO.name:
        frames = _Frames(LazyArray(container, 0), description)
        return [(frames, {"name": stem, "rgb": frames.ndim == 4}, "image")]
    layers = []
    with Archive(container, Workers()) as archive:
        for name, indices in _images(description):
            variable, source = description.variables[indices[0]], Hollow(archive, indices[0])
            kind = variable.dtype.kind
            is_labels = kind == "b" or (kind in "iu" and archive.has_labels(indices[0]))
            is_coordinate = variable.exact and not is_labels and len(description.variables) > 1
            if len(variable.shape) < 2 or is_coordinate:
                continue
            levels: list[Indexable] = [LazyArray(container, index) for index in indices]
            rescales, has_fills = rescales_of(source), kind == "f" and variable.fill_values
            if not is_labels and (variable.is_scaled or has_fills or rescales is not None):
                levels = [RealValues(level, variable, rescales) for level in levels]
            finest, *coarser = levels
            for view, options in _views(finest, source, name or stem, is_labels):
                data = [view, *map(view.of, coarser)] if coarser else view
                options = options | {"multiscale": bool(coarser)}
                layers.append((data, options, "labels" if is_labels else "image"))
    if not layers:
        raise InputError(f"{stem} holds no image; restore it with tensorzip decode")
    return layers


def _images(description: Description) -> list[tuple[str, list[int]]]:
    """The name and the variables of each, finest first. An OME-Zarr group's arrays are levels."""
    variables = description.variables
    if description.format != registry.OME_ZARR.name:
        return [(each.name, [index]) for index, each in enumerate(variables)]
    pyramids: dict[tuple[str, Any], list[int]] = {}
    for index in sorted(range(len(variables)), key=lambda index: -variables[index].samples):
        group, axes = posixpath.dirname(variables[index].name), variables[index].axes
        pyramids.setdefault((group, axes or len(variables[index].shape)), []).append(index)
    # In the order of their names, labels come after their image, and so lie on top of it.
    return sorted((group, indices) for (group, _), indices in pyramids.items())


def _views(
    samples: Indexable, source: Hollow, name: str, is_labels: bool
) -> Iterator[tuple["_View", dict[str, Any]]]:
    """One for each channel. Axes count here as they do in `samples`."""
    variable, geometry = source.description.variables[0], convert.geometry_of(source)
    step = -1 if variable.transposed else 1
    names, sizes = variable.axes[::step], spacings(variable, geometry)[::step]
    # Named axes go slowest first, so that a NIfTI's are z, y, x. Others stay as NumPy has them.
    axes = list(range(len(variable.shape)))[:: step if names else 1]
    axes = [axes[n] for n in convert.spatial_order(variable) or range(len(axes))]
    colour, channel = (None, None) if is_labels else _colour_and_channel(variable, names)
    axes = [axis for axis in axes if axis not in (colour, channel)]
    options: dict[str, Any] = {
        "scale": [sizes[axis] or 1.0 for axis in axes],
        "metadata": {
            "axes": [names[axis] for axis in axes if names],
            "unit": geometry.unit if geometry else "",
        },
    }
    if is_labels:
        yield _View(samples, axes), {**options, "name": name}
        return
    axes += [] if colour is None else [colour]
    options["rgb"] = colour is not None
    if channel is None:
        yield _View(samples, axes), {**options, "name": name}
        return
    count = samples.shape[channel]
    colourmaps = itertools.cycle(_COLOURMAPS if count > 1 else ["gray"])
    listed = ome.channels(files.group_attributes(source, posixpath.dirname(variable.name)))
    for number, colourmap in zip(range(count), colourmaps, strict=False):
        own = {"name": f"{name} channel {number}", "colormap": colourmap, "blending": "additive"}
        stated = _as_stated(name, listed[number]) if len(listed) == count else {}
        yield _View(samples, axes, number), options | own | stated


def _as_stated(name: str, channel: dict[str, Any]) -> dict[str, Any]:
    """A layer's options from what OME-Zarr says of its channel, as far as that makes sense."""
    options: dict[str, Any] = {}
    if label := channel.get("label"):
        options["name"] = f"{name} {label}"
    if colour := re.fullmatch("#?([0-9A-Fa-f]{6})", str(channel.get("color"))):
        options["colormap"] = f"#{colour[1].lower()}"
    with suppress(LookupError, TypeError, ValueError):
        low, high = (float(channel["window"][end]) for end in ("start", "end"))
        options |= {"contrast_limits": [low, high]} if low < high else {}
    return options


def _colour_and_channel(variable: Variable, names: tuple[str, ...]) -> tuple[int | None, ...]:
    """The axis of red, green and blue, and the axis whose indices each become a layer."""
    shape = user_shape(variable)
    last = len(shape) - 1
    found = (axis for axis, name in enumerate(names) if _CHANNEL.fullmatch(name))
    channel = next((axis for axis in found if shape[axis] <= _MOST_CHANNELS and last > 1), None)
    stored_last = 0 if variable.transposed else last
    is_apart = variable.colour or (last > 1 and stored_last in channel_axes(variable))
    if is_apart and channel != last and shape[last] in (3, 4) and "U" not in variable.colour:
        return last, channel
    return None, last if is_apart and channel is None and shape[last] <= 4 else channel


class _View(Indexable):
    """Some axes of an array in another order. Any that is left out is held at `channel`."""

    def __init__(self, array: Indexable, axes: list[int], channel: int = 0) -> None:
        self._array, self._axes, self._channel = array, axes, channel
        self.shape, self.dtype = tuple(array.shape[axis] for axis in axes), array.dtype

    def of(self, array: Indexable) -> "_View":
        """The same view of another level."""
        return _View(array, self._axes, self._channel)

    def pick(self, picks: Picks) -> np.ndarray:
        given, held = dict(zip(self._axes, picks, strict=True)), self._channel
        every = range(self._array.ndim)
        block = self._array.pick(tuple(given.get(axis, range(held, held + 1)) for axis in every))
        return np.moveaxis(block, self._axes, range(len(picks))).reshape(tuple(map(len, picks)))


class _Frames(Indexable):
    """A video as a player shows it: in RGB, and upright."""

    def __init__(self, array: LazyArray, description: Description) -> None:
        self._array, self._description = array, description
        shown = ShownSource(ArraySource(description)).description.variables[0]
        self.shape, self.dtype = user_shape(shown), shown.dtype

    def pick(self, picks: Picks) -> np.ndarray:
        frames = self._array.pick((picks[0], *map(range, self._array.shape[1:])))
        stored = self._description.variables[0]
        planes = tuple(np.moveaxis(frames, -1, 0)) if stored.colour else (frames,)
        variable = replace(stored, shape=planes[0].shape, subsampling=(1, 1))
        source = ArraySource(replace(self._description, variables=(variable,)), planes)
        shown = np.concatenate([interleave(slab.planes) for slab in ShownSource(source).slabs(0)])
        return outer(shown, (slice(None), *map(as_index, picks[1:])))
