"""Corrects a header for a part of its image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorzip.formats.dicom import library
from tensorzip.formats.dicom.image import Frame, numbers

_OVERLAY_ORIGINS = range(0x60000050, 0x60200050, 0x20000)
_IN_PIXELS = ("SequenceOfUltrasoundRegions", "IconImageSequence")
_SHUTTER = slice(0x00181600, 0x00181625)
"""This and those above describe the whole picture, and would be false of a part."""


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
    pointed = map(library.pydicom().datadict.keyword_for_tag, _pointers(dataset))
    for key in {"PerFrameFunctionalGroupsSequence", "GridFrameOffsetVector", *pointed} - {""}:
        if len(values := library.values(dataset, key)) == count:
            setattr(dataset, key, [values[number] for number in kept])
    if offsets := numbers(dataset, "GridFrameOffsetVector", len(kept)):
        dataset.GridFrameOffsetVector = _decimals(np.subtract(offsets, offsets[0]))
    dataset.NumberOfFrames = len(kept)


def _pointers(dataset: Any) -> list[int]:
    return library.values(dataset, "FrameIncrementPointer")


def _crop_picture(dataset: Any, rows: range, columns: range) -> None:
    dataset.Rows, dataset.Columns = len(rows), len(columns)
    for tag in filter(dataset.__contains__, _OVERLAY_ORIGINS):
        row, column = dataset[tag].value
        dataset[tag].value = [row - rows.start, column - columns.start]
        # An overlay in the samples' spare bits is cut with them.
        if tag - 0x50 + 0x3000 not in dataset:
            dataset[tag].value = [1, 1]
            dataset[tag - 0x40].value, dataset[tag - 0x3F].value = len(rows), len(columns)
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
