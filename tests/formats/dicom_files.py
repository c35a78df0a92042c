"""DICOM files for tests, made by pydicom."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

NAME, ID = "Quimby^Ramona", "ZX81PAT"
OBLIQUE = [0.8, 0.6, 0, -0.48, 0.64, 0.6]
NORMAL = np.cross(OBLIQUE[:3], OBLIQUE[3:])
ORIGIN = np.array([-30.0, 12.5, 70.0])


def scan(shape=(6, 20, 24), dtype="u2", level=900):
    grid = np.indices(shape).sum(axis=0)
    noise = np.random.default_rng(0).normal(0, abs(level) / 30, shape)
    return (level * (1 + 0.5 * np.sin(grid / 5)) + noise).astype(dtype)


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def instance(number=1, syntax=uid.ExplicitVRLittleEndian, series=1, **elements):
    dataset = item(
        SOPClassUID=uid.CTImageStorage,
        SOPInstanceUID=f"1.2.3.{series}.{number}",
        StudyInstanceUID="1.2.3",
        SeriesInstanceUID=f"1.2.3.{series}",
        SeriesNumber=series,
        InstanceNumber=number,
        PatientName=NAME,
        PatientID=ID,
        SeriesDescription=NAME,
        StudyID="1",
        StudyDate="20200101",
        StudyTime="1200",
        Modality="CT",
    )
    dataset.update(elements)
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def image(frames, number=1, syntax=uid.ExplicitVRLittleEndian, **elements):
    """`frames` has an axis of frames first, and any samples last."""
    bits, samples = 8 * frames.itemsize, frames.shape[3] if frames.ndim > 3 else 1
    dataset = instance(
        number,
        syntax,
        **{
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "Rows": frames.shape[1],
            "Columns": frames.shape[2],
            "SamplesPerPixel": samples,
            "PhotometricInterpretation": "RGB" if samples > 1 else "MONOCHROME2",
            "BitsAllocated": bits,
            **({"NumberOfFrames": len(frames)} if len(frames) > 1 else {}),
            **({"PlanarConfiguration": 0} if samples > 1 else {}),
            **elements,
        },
    )
    if dataset.get("PlanarConfiguration"):
        frames = np.moveaxis(frames, -1, 1)
    content = frames.astype(frames.dtype.newbyteorder("><"[syntax.is_little_endian])).tobytes()
    if frames.dtype.kind == "f":
        setattr(dataset, "FloatPixelData" if bits == 32 else "DoubleFloatPixelData", content)
        return dataset
    dataset.BitsStored = dataset.get("BitsStored", dataset.BitsAllocated)
    dataset.HighBit = dataset.get("HighBit", dataset.BitsStored - 1)
    dataset.PixelRepresentation = int(frames.dtype.kind == "i")
    if dataset.BitsAllocated == 1:
        content = pydicom.pixels.pack_bits(frames.ravel())
    dataset.add_new("PixelData", "OB" if bits == 8 else "OW", content)
    return dataset


def save(dataset, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return Path(path)


def position(height):
    return np.round(ORIGIN + height * NORMAL, 6).tolist()


def write_series(folder, volume, heights=None, each=lambda index: {}, **elements):
    """Neither the names nor the instance numbers are in the slices' order."""
    heights = 2.5 * np.arange(len(volume)) if heights is None else heights
    paths = []
    for index, (plane, height) in enumerate(zip(volume, heights, strict=True)):
        place = {
            "ImagePositionPatient": position(height),
            "ImageOrientationPatient": OBLIQUE,
            "PixelSpacing": [0.5, 0.75],
            "SliceThickness": 2,
        }
        dataset = image(plane[None], 100 - index, **{**place, **elements, **each(index)})
        paths.append(save(dataset, Path(folder, f"IM{index * 37 % 101}")))
    return paths


def enhanced(volume, order, slopes=None):
    """Frame n of the file is slice `order[n]`."""
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.75], SliceThickness=2)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=OBLIQUE)],
        CTImageFrameTypeSequence=[item(FrameType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"])],
    )
    own = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=position(2.5 * index))],
            PixelValueTransformationSequence=[
                item(RescaleSlope=slopes[index] if slopes else 1, RescaleIntercept=0)
            ],
        )
        for index in order
    ]
    return image(
        volume[order],
        SOPClassUID=uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=own,
    )
