"""Sorts images into stacks, and the frames of each stack into their spatial order."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tensorzip.formats.dicom.image import Image, Numbers, normal

SAME_DIRECTION = 1e-3
"""Direction cosines that differ by less are one, written with other roundings."""
SAME_PLACE = 1e-3
"""In millimetres."""
_LARGEST_NUMBER = 99_999
"""A longer series number says nothing to a reader, and might identify someone."""


class Stack(NamedTuple):
    name: str
    images: dict[Path, Image]
    frames: list[tuple[Path, int]]
    """Each frame's file and its number there, in C order of `shape`."""
    shape: tuple[int, ...]
    """Of the axes before those of a frame."""
    axes: tuple[str, ...]

    @property
    def first(self) -> Image:
        return self.images[self.frames[0][0]]


def stacks_of(images: Mapping[Path, Image]) -> list[Stack]:
    kinds: dict[Any, dict[Path, Image]] = defaultdict(dict)
    for path, image in sorted(images.items(), key=lambda p: (p[1].series_number, p[1].rank, p[0])):
        kind = image.series, image.layout, image.photometric, image.units, image.is_exact
        kinds[kind][path] = image
    groups = [group for alike in kinds.values() for group in _by_orientation(alike)]
    names = _names(groups) if len(groups) > 1 else [""] * len(groups)
    return list(map(_ordered, names, groups))


def common_orientation(orientations: set[Numbers]) -> Numbers:
    if not all(orientations) or np.ptp(list(orientations), axis=0).max() > SAME_DIRECTION:
        return ()
    return min(orientations)


def _by_orientation(images: dict[Path, Image]) -> list[dict[Path, Image]]:
    """Images that are parallel to no other, such as the views of a rotation, stay together."""
    known, groups, rest = np.empty((0, 6)), list[dict[Path, Image]](), {}
    for path, image in images.items():
        if not (orientation := common_orientation({each.orientation for each in image.frames})):
            rest[path] = image
        elif (near := np.abs(known - orientation).max(axis=1) <= SAME_DIRECTION / 2).any():
            groups[near.argmax()][path] = image
        else:
            known = np.vstack([known, orientation])
            groups.append({path: image})
    volumes = []
    for group in groups:
        if sum(len(image.frames) for image in group.values()) > 1:
            volumes.append(group)
        else:
            rest |= group
    return volumes + [{path: images[path] for path in images if path in rest}] * bool(rest)


def _names(groups: list[dict[Path, Image]]) -> Iterator[str]:
    """Descriptions are free text, so names have only the series' number."""
    seen = Counter[str]()
    for group in groups:
        number = next(iter(group.values())).series_number
        name = f"series{int(number[0]) if number and 0 <= number[0] <= _LARGEST_NUMBER else ''}"
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}-{seen[name]}"


def _ordered(name: str, images: dict[Path, Image]) -> Stack:
    """Where every position occurs equally often, the repeats get an axis."""
    keys = [(path, number) for path, image in images.items() for number in range(len(image.frames))]
    frames = [frame for image in images.values() for frame in image.frames]
    orientation = common_orientation({frame.orientation for frame in frames})
    if len(keys) == 1:
        return Stack(name, images, keys, (), ())
    if not orientation or not all(frame.position for frame in frames):
        return Stack(name, images, keys, (len(keys),), ("frames",))
    files = {path: number for number, path in enumerate(images)}
    keys.sort(key=lambda key: (files[key[0]], images[key[0]].frames[key[1]].indices))
    with np.errstate(all="ignore"):
        heights = np.array([images[p].frames[n].position for p, n in keys]) @ normal(orientation)
        rising = np.argsort(heights, kind="stable")
        slices = np.empty(len(keys), int)
        slices[rising] = np.cumsum(np.append(0, np.diff(heights[rising]) > SAME_PLACE))
    order, counts = np.argsort(slices, kind="stable"), np.bincount(slices)
    if counts.min() == counts.max() > 1:
        table = order.reshape(len(counts), -1).T
        return Stack(name, images, [keys[i] for i in table.flat], table.shape, ("t", "z"))
    return Stack(name, images, [keys[i] for i in order], (len(keys),), ("z",))
