"""Corrects a header for a part of its image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorzip.formats.dicom import library
from tensorzip.formats.dicom.image import Frame, numbers

_OVERLAY_ORIGINS = range(0x60000050, 0x60200050, 0x20000)
_OVERLAY_ROWS, _OVERLAY_COLUMNS, _OVERLAY_DATA = 0x0010, 0x0011, 0x3000
_IN_PIXELS = ("SequenceOfUltrasoundRegions", "IconImageSequence")
_SHUTTER = slice(0x00181600, 0x00181625)
"""As with `_IN_PIXELS`, these elements would be false of a part of the picture."""


def crop(
    dataset: Any, frames: Sequence[Frame], kept: Sequence[int], rows: range, columns: range
) -> None:
    """`frames` describes all of the image's frames, and `kept` has the numbers of those left."""
    if len(kept) < len(frames):
        _keep_frames(dataset, len(frames), kept)
    if (len(rows), len(columns)) != (dataset.Rows, dataset.Columns):
        _crop_picture(dataset, rows, columns)
    shared = library.values(dataset, "SharedFunctionalGroupsSequence")[:1]
    own = library.values(dataset, "PerFrameFunctionalGroupsSequence")
    for groups, number in (*zip(own, kept, strict=False), *((each, kept[0]) for each in shared)):
        for item in library.values(groups, "PlanePositionSequence"):
            _move(item, frames[number], rows, columns)
    _move(dataset, frames[kept[0]], rows, columns)


def _keep_frames(dataset: Any, count: int, kept: Sequence[int]) -> None:
    pointers = library.values(dataset, "FrameIncrementPointer")
    pointed = map(library.pydicom().datadict.keyword_for_tag, pointers)
    for key in {"PerFrameFunctionalGroupsSequence", "GridFrameOffsetVector", *pointed} - {""}:
        if len(values := library.values(dataset, key)) == count:
            setattr(dataset, key, [values[number] for number in kept])
    if offsets := numbers(dataset, "GridFrameOffsetVector", len(kept)):
        dataset.GridFrameOffsetVector = _decimals(np.subtract(offsets, offsets[0]))
    dataset.NumberOfFrames = len(kept)


def _crop_picture(dataset: Any, rows: range, columns: range) -> None:
    dataset.Rows, dataset.Columns = len(rows), len(columns)
    for tag in filter(dataset.__contains__, _OVERLAY_ORIGINS):
        row, column = dataset[tag].value
        dataset[tag].value = [row - rows.start, column - columns.start]
        # An overlay in the samples' spare bits is cut with them.
        if (tag >> 16, _OVERLAY_DATA) not in dataset:
            dataset[tag].value = [1, 1]
            dataset[tag >> 16, _OVERLAY_ROWS].value = len(rows)
            dataset[tag >> 16, _OVERLAY_COLUMNS].value = len(columns)
    for key in _IN_PIXELS:
        dataset.pop(key, None)
    del dataset[_SHUTTER]


def _move(item: Any, frame: Frame, rows: range, columns: range) -> None:
    if "ImagePositionPatient" in item and frame.position and frame.orientation and frame.spacing:
        distances = columns.start * frame.spacing[1], rows.start * frame.spacing[0]
        shift = distances @ np.reshape(frame.orientation, (2, 3))
        item.ImagePositionPatient = _decimals(frame.position + shift)


def _decimals(values: np.ndarray) -> list[str]:
    return [library.pydicom().valuerep.format_number_as_ds(round(float(v), 9)) for v in values]
