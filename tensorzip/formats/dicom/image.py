"""What a header says about a file's frames: their layout, their values and their places."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tensorzip.formats.dicom import library
from tensorzip.formats.dicom.library import Carried, Header
from tensorzip.formats.dicom.pixels import Layout

Numbers = tuple[float, ...]

_FLOATS = {library.FLOAT_PIXELS: ("Float", 32), library.DOUBLE_PIXELS: ("DoubleFloat", 64)}
_UNITS = {"HU": "HU", "BQML": "Bq/ml", "GY": "Gy"}
"""Only these are passed on, as any other text might be anything."""
_LOOK_UP_TABLES = ("ModalityLUTSequence", "RedPaletteColorLookupTableDescriptor")
_RANKS = (
    "EchoNumbers", "TemporalPositionIdentifier", "InstanceNumber", "AcquisitionNumber",
    "TriggerTime", "AcquisitionDate", "AcquisitionTime",
)  # fmt: skip
"""Instance numbers may start again in each volume, or be absent."""


class Frame(NamedTuple):
    """Whatever is absent or makes no sense is empty."""

    position: Numbers
    orientation: Numbers
    spacing: Numbers
    """Between rows, and then between columns."""
    thickness: Numbers
    rescale: Numbers
    """The slope and the intercept."""
    indices: Numbers
    """Along an enhanced image's dimensions. They order its frames that share a position."""


class Image(NamedTuple):
    layout: Layout
    start: int
    """Where the samples start in the file."""
    frames: list[Frame]
    series: str
    series_number: Numbers
    rank: Numbers
    """It orders the images that share a position."""
    photometric: str
    padding: Numbers
    """The least and the greatest sample that is padding, if there is any."""
    units: str
    is_exact: bool
    """Its samples are labels or indices, for which an error has no size."""
    is_mosaic: bool


def describe(header: Header) -> Image:
    dataset, pixels = header
    if library.is_deflated(dataset) or (pixels and not _is_native(header)):
        raise Carried("data that is compressed already")
    if not pixels:
        raise Carried("no pixel data")
    photometric = str(dataset.get("PhotometricInterpretation"))
    if photometric.endswith(("_422", "_420")):
        raise Carried("subsampled colour")
    layout, count = _layout(header), int(dataset.get("NumberOfFrames") or 1)
    spare = pixels.length - layout.needed_bytes(count)
    if count < 1 or not 0 <= spare < max(2, layout.needed_bytes(1)):
        raise Carried("pixel data of another size than the header states")
    frames = list(_frames(dataset, count))
    is_exact = (
        layout.allocated == 1
        or photometric == "PALETTE COLOR"
        or "SegmentationType" in dataset
        or any(keyword in dataset for keyword in _LOOK_UP_TABLES)
        or not all(frame.rescale for frame in frames)
    )
    return Image(
        layout,
        pixels.value_at,
        frames,
        str(dataset.get("SeriesInstanceUID")),
        numbers(dataset, "SeriesNumber", 1),
        tuple((numbers(dataset, key, 1) or (0,))[0] for key in _RANKS),
        photometric,
        _padding(dataset, layout, _FLOATS.get(pixels.tag, ("",))[0]),
        _units(dataset),
        is_exact,
        "MOSAIC" in library.values(dataset, "ImageType"),
    )


def numbers(dataset: Any, keyword: str, count: int | None = None) -> Numbers:
    """An element's values, if they are finite numbers, and as many as any `count` says."""
    with suppress(Exception):  # pydicom has many ways to fail on a value.
        found = tuple(map(float, library.values(dataset, keyword)))
        if count in (None, len(found)) and all(map(math.isfinite, found)):
            return found
    return ()


def _is_native(header: Header) -> bool:
    syntax, uid = header.dataset.file_meta.get("TransferSyntaxUID"), library.pydicom().uid
    is_plain = not syntax or syntax in uid.UncompressedTransferSyntaxes
    return bool(is_plain and header.pixels and header.pixels.length != library.UNDEFINED_LENGTH)


def _layout(header: Header) -> Layout:
    dataset, pixels = header
    assert pixels is not None
    rows, columns = int(dataset.Rows), int(dataset.Columns)
    samples, allocated = int(dataset.get("SamplesPerPixel") or 1), int(dataset.BitsAllocated)
    sizes: tuple[int, ...]
    if pixels.tag in _FLOATS:
        kind, stored, shift, sizes = "f", allocated, 0, _FLOATS[pixels.tag][1:]
    else:
        kind = "i" if dataset.get("PixelRepresentation") == 1 and allocated > 1 else "u"
        stored, sizes = int(dataset.get("BitsStored") or allocated), (1, 8, 16, 32, 64)
        shift = int(dataset.get("HighBit") or stored - 1) + 1 - stored
    has_room = stored > 0 and 0 <= shift <= allocated - stored
    if allocated not in sizes or not has_room or min(rows, columns, samples) < 1:
        raise Carried("samples of a rare type")
    big_endian = not dataset.original_encoding[1]
    planar = samples > 1 and dataset.get("PlanarConfiguration") == 1
    paired = big_endian and allocated <= 8 and pixels.vr == "OW"
    return Layout(
        rows, columns, samples, kind, allocated, stored, shift, planar, big_endian, paired
    )


def _frames(dataset: Any, count: int) -> Iterator[Frame]:
    shared = library.values(dataset, "SharedFunctionalGroupsSequence")[:1]
    own = library.values(dataset, "PerFrameFunctionalGroupsSequence")
    if len(own) == count:
        yield from (_frame(dataset, [item, *shared]) for item in own)
        return
    frame, offsets = _frame(dataset, shared), numbers(dataset, "GridFrameOffsetVector", count)
    if offsets and frame.position and frame.orientation:
        for offset in offsets:
            position = frame.position + (offset - offsets[0]) * normal(frame.orientation)
            yield frame._replace(position=tuple(position))
    else:
        yield from [frame if count == 1 else frame._replace(position=())] * count


def _frame(dataset: Any, groups: list[Any]) -> Frame:
    """An enhanced image has in its functional `groups` what others have at the top."""

    def holder(sequence: str) -> Any:
        return next((item for each in groups for item in library.values(each, sequence)), dataset)

    measures = holder("PixelMeasuresSequence")
    orientation = numbers(holder("PlaneOrientationSequence"), "ImageOrientationPatient", 6)
    is_square = orientation and abs(np.linalg.norm(_cross(orientation)) - 1) < 0.01
    spacing = numbers(measures, "PixelSpacing", 2) or numbers(dataset, "ImagerPixelSpacing", 2)
    return Frame(
        numbers(holder("PlanePositionSequence"), "ImagePositionPatient", 3),
        orientation if is_square else (),
        spacing if min(spacing, default=0) > 0 else (),
        numbers(measures, "SpacingBetweenSlices", 1) or numbers(measures, "SliceThickness", 1),
        _rescale(holder("PixelValueTransformationSequence")),
        numbers(holder("FrameContentSequence"), "DimensionIndexValues"),
    )


def normal(orientation: Numbers) -> np.ndarray:
    across = np.array(_cross(orientation))
    return across / np.linalg.norm(across)


def _cross(orientation: Numbers) -> Numbers:
    a, b, c, d, e, f = orientation
    return b * f - c * e, c * d - a * f, a * e - b * d


def _rescale(dataset: Any) -> Numbers:
    def number(keyword: str, default: float) -> Numbers:
        element = dataset.get_item(keyword)
        return numbers(dataset, keyword, 1) if element and element.value else (default,)

    slope = "DoseGridScaling" if "DoseGridScaling" in dataset else "RescaleSlope"
    found = number(slope, 1.0) + number("RescaleIntercept", 0.0)
    return found if len(found) == 2 and found[0] else ()


def _padding(dataset: Any, layout: Layout, prefix: str) -> Numbers:
    ends = numbers(dataset, f"{prefix}PixelPaddingValue", 1)
    ends += numbers(dataset, f"{prefix}PixelPaddingRangeLimit", 1) if ends else ()
    if ends and layout.kind != "f":
        # Writers confuse the signed and the unsigned type, so only the bits count.
        cells = np.array([int(end) % (1 << layout.allocated) for end in ends], layout.cell_dtype)
        ends = tuple(map(float, layout._replace(shift=0).samples_in(cells)))
    return ends and (min(ends), max(ends))


def _units(dataset: Any) -> str:
    stated = dataset.get("Units") or dataset.get("DoseUnits") or dataset.get("RescaleType")
    is_ct = dataset.get("Modality") == "CT" and "RescaleIntercept" in dataset
    return _UNITS.get(str(stated or "HU" * is_ct), "")
