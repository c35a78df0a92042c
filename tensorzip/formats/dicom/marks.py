"""What PS3.3 C.7.6.1.1.5 requires of an image that has changed, and the references to it."""

import io
import uuid
from collections.abc import Mapping
from typing import Any

from tensorzip.formats.dicom import library

METHOD = "TENSORZIP"
_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, "tensorzip")
_REFERENCES = ("ReferencedSOPInstanceUID", "ReferencedSOPInstanceUIDInFile")
_OFFSETS = (
    "OffsetOfTheFirstDirectoryRecordOfTheRootDirectoryEntity",
    "OffsetOfTheLastDirectoryRecordOfTheRootDirectoryEntity",
    "OffsetOfTheNextDirectoryRecord",
    "OffsetOfReferencedLowerLevelDirectoryEntity",
    "MRDRDirectoryRecordOffset",
)
_SIGNATURES = ("MACParametersSequence", "DigitalSignaturesSequence")


def new_uid(*parts: object) -> str:
    """A UID under the root for UUIDs (PS3.5 B.2). The same parts give the same one."""
    return f"2.25.{uuid.uuid5(_NAMESPACE, repr(parts)).int}"


def instance_uid(dataset: Any) -> str:
    uid = dataset.get("SOPInstanceUID") or dataset.file_meta.get("MediaStorageSOPInstanceUID")
    return str(uid or "")


def references(dataset: Any) -> set[str]:
    items = library.nested(dataset)
    return {str(item.get(key)) for item in items for key in _REFERENCES if key in item}


def rename(dataset: Any, uid: str, renamed: Mapping[str, str]) -> None:
    """Give an instance a new UID, and let its references follow the instances that have one."""
    if "SOPInstanceUID" in dataset:
        dataset.SOPInstanceUID = uid
    if "MediaStorageSOPInstanceUID" in dataset.file_meta:
        dataset.file_meta.MediaStorageSOPInstanceUID = uid
    for item in library.nested(dataset):
        for key in _REFERENCES:
            if key in item and (new := renamed.get(str(item.get(key)))):
                setattr(item, key, new)
    for key in _SIGNATURES:
        dataset.pop(key, None)


def mark_derived(dataset: Any, predecessor: str) -> None:
    for item in library.nested(dataset):
        _set_derived(item, "FrameType")
    _set_derived(dataset, "ImageType")
    if not library.values(dataset, "ImageType"):
        dataset.ImageType = ["DERIVED", "SECONDARY"]
    if predecessor and dataset.get("SOPClassUID"):
        source = library.pydicom().Dataset()
        source.ReferencedSOPClassUID = dataset.SOPClassUID
        source.ReferencedSOPInstanceUID = predecessor
        dataset.SourceImageSequence = [*library.values(dataset, "SourceImageSequence"), source]


def mark_lossy(dataset: Any, ratio: float) -> None:
    """Ratios and methods list the steps in order, so those of an earlier loss stay."""
    keys = "LossyImageCompressionRatio", "LossyImageCompressionMethod"
    was_lossy = dataset.get("LossyImageCompression") == "01"
    earlier = [library.values(dataset, key) if was_lossy else [] for key in keys]
    steps = max(map(len, earlier))
    for key, values, value in zip(keys, earlier, (f"{ratio:.4g}", METHOD), strict=True):
        setattr(dataset, key, [*values, *[""] * (steps - len(values)), value])
    dataset.LossyImageCompression = "01"


def _set_derived(item: Any, keyword: str) -> None:
    if values := library.values(item, keyword):
        setattr(item, keyword, ["DERIVED", *values[1:]])


def written_directory(dataset: Any, derived: set[str]) -> bytes:
    """A DICOMDIR links its records by their offsets, which UIDs of another length move.

    `derived` has the new UIDs of the images that have changed.
    """
    records = list(dataset.DirectoryRecordSequence)
    for record in records:
        if str(record.get("ReferencedSOPInstanceUIDInFile")) in derived:
            _set_derived(record, "ImageType")
    trial = library.read_header(io.BytesIO(library.written(dataset))).dataset
    pairs = zip(records, trial.DirectoryRecordSequence, strict=True)
    moved = {old.seq_item_tell: new.seq_item_tell for old, new in pairs}
    for item in (dataset, *records):
        for key in _OFFSETS:
            if item.get(key) in moved:
                setattr(item, key, moved[item.get(key)])
    return library.written(dataset)
