"""What OME-Zarr's `multiscales` say: which arrays are images, their axes, and where they lie."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from tensorzip.core.dataset import Variable
from tensorzip.core.geometry import Geometry
from tensorzip.formats.common.geometry import MILLIMETRES, region_grid, unit_named
from tensorzip.formats.hdf.zarr_store import FAULTS

Attributes = dict[str, Any]


def _own(attributes: Attributes) -> Attributes:
    """Version 0.5 keeps its attributes under a key of their own."""
    return attributes["ome"] if isinstance(attributes.get("ome"), dict) else attributes


def pyramids(attributes: Attributes) -> Iterator[Attributes]:
    """A group's `multiscales`. Other conventions use that word too, for other content."""
    with suppress(*FAULTS):
        for pyramid in _own(attributes).get("multiscales", ()):
            if all(isinstance(level["path"], str) for level in pyramid["datasets"]):
                yield pyramid


def levels(group: str, pyramid: Attributes) -> dict[str, Attributes]:
    """The entry of each array, by the array's name."""
    return {posixpath.normpath(posixpath.join(group, e["path"])): e for e in pyramid["datasets"]}


def axes_of(pyramid: Attributes) -> tuple[str, ...]:
    with suppress(*FAULTS):
        axes = tuple(axis if isinstance(axis, str) else axis["name"] for axis in pyramid["axes"])
        return axes if all(isinstance(axis, str) and axis for axis in axes) else ()
    return ()


def is_annotation(group: str, attributes: Attributes) -> bool:
    """Whether a group holds label images or tables, of which AnnData marks the latter."""
    is_marked = not {"image-label", "encoding-type"}.isdisjoint(_own(attributes))
    return is_marked or posixpath.basename(group) in ("labels", "tables")


def fit_pyramids(
    group: str, attributes: Attributes, variables: Mapping[str, Variable], absent: set[str]
) -> set[str]:
    """Make a group's attributes true of a partial decode, and return the levels to leave out.

    A region applies to one level, and to the others only along axes that they do not reduce.
    """
    misfits, cut = set[str](), None
    for pyramid in pyramids(attributes):
        entries = {name: e for name, e in levels(group, pyramid).items() if name not in absent}
        cuts = {name: _cuts(variables.get(name)) for name in entries}
        wanted = max(cuts.values(), key=len, default={})
        misfits |= {name for name in entries if cuts[name] != wanted}
        pyramid["datasets"] = [entries[name] for name in entries if cuts[name] == wanted]
        for name in entries:
            if wanted and cuts[name] == wanted:
                _move(entries[name], variables[name])
        cut = wanted.get(_channel_axis(pyramid), cut)
    if cut:
        _keep_channels(attributes, cut)
    return misfits


def _channel_axis(pyramid: Attributes) -> int:
    """Before version 0.3 there was no list of axes, and the order was always t, c, z, y, x."""
    axes = pyramid.get("axes", "tczyx")
    kinds = (
        axis.get("type", axis.get("name")) if isinstance(axis, dict) else axis for axis in axes
    )
    return next((number for number, kind in enumerate(kinds) if kind in ("c", "channel")), -1)


def channels(attributes: Attributes) -> list[Attributes]:
    """The label, colour and window of each channel, as `omero` lists them."""
    with suppress(*FAULTS):
        return [dict(each) for each in _own(attributes)["omero"]["channels"]]
    return []


def _keep_channels(attributes: Attributes, cut: range) -> None:
    """Of channels that are averaged, the first stands for all."""
    if listed := channels(attributes):
        _own(attributes)["omero"]["channels"] = listed[cut.start : cut.stop : cut.step]


def _cuts(variable: Variable | None) -> dict[int, range]:
    parts = enumerate(zip(variable.region, variable.full_shape, strict=False) if variable else ())
    return {axis: cut for axis, (cut, length) in parts if cut != range(length)}


def _transform(entry: Attributes, kind: str) -> list[float]:
    listed = entry.get("coordinateTransformations", ())
    return next((each[kind] for each in listed if each.get("type") == kind and kind in each), [])


def _move(entry: Attributes, variable: Variable) -> None:
    if scale := _transform(entry, "scale"):
        start, step = (each[::-1] for each in region_grid(variable))
        origin = start * scale + (_transform(entry, "translation") or 0)
        entry["coordinateTransformations"] = [
            {"type": "scale", "scale": (step * scale).tolist()},
            {"type": "translation", "translation": origin.tolist()},
        ]


def geometry(group: str, attributes: Attributes, variable: Variable) -> Geometry | None:
    """The spacing of a variable that is a level of one of this group's pyramids."""
    with suppress(*FAULTS):
        pyramid, *_ = (p for p in pyramids(attributes) if variable.name in levels(group, p))
        scale = _transform(levels(group, pyramid)[variable.name], "scale")
        steps = region_grid(variable)[1][::-1] * scale * (_transform(pyramid, "scale") or 1)
        units = {axis["name"]: unit_named(axis.get("unit")) for axis in pyramid["axes"]}
        spacing = {"z": 1.0} | dict(zip(units, steps.tolist(), strict=True))
        for axis in "yz":
            if units["x"] and units.get(axis):
                spacing[axis] *= MILLIMETRES[units[axis]] / MILLIMETRES[units["x"]]
        return Geometry(tuple(spacing[axis] for axis in "xyz"), units["x"])
    return None
