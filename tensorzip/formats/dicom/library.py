"""pydicom, kept from quoting a header: its warnings, logs and errors may hold a patient's name."""

import io
import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

from tensorzip.core.extras import require
from tensorzip.errors import TensorzipError

PIXELS, FLOAT_PIXELS, DOUBLE_PIXELS = 0x7FE00010, 0x7FE00008, 0x7FE00009
UNDEFINED_LENGTH = 0xFFFFFFFF
_DEFLATED = "1.2.840.10008.1.2.1.99"

_lock = threading.RLock()
"""The filters of warnings belong to the process, so threads take turns in changing them."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.RLock()))


class BadHeader(Exception):
    """It says no more than that."""


class CutShort(BadHeader):
    """The file ends inside an element."""


class Carried(Exception):
    """The file is kept as it is. The text says what it has that makes it so."""


class PixelElement(NamedTuple):
    tag: int
    vr: str | None
    """It is None in an implicit encoding."""
    length: int
    start: int
    """Where its tag is in the file."""
    value_at: int


class Header(NamedTuple):
    dataset: Any
    """The elements before the pixel data."""
    pixels: PixelElement | None


def pydicom() -> ModuleType:
    return require("pydicom", "dicom", "DICOM")


@contextmanager
def discreet() -> Iterator[None]:
    """Every use of a dataset goes in here, as pydicom parses a value only when it is asked for."""
    pydicom()
    logger, thread = logging.getLogger("pydicom"), threading.get_ident()

    def is_not_ours(record: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    with _lock, warnings.catch_warnings(action="ignore"):
        logger.addFilter(is_not_ours)
        try:
            yield
        except (TensorzipError, BadHeader, Carried, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise BadHeader from None
        finally:
            logger.removeFilter(is_not_ours)


def read_header(file: BinaryIO) -> Header:
    found: list[tuple[int, str | None, int]] = []

    def is_pixels(tag: int, vr: str | None, length: int) -> bool:
        if tag in (PIXELS, FLOAT_PIXELS, DOUBLE_PIXELS):
            found.append((int(tag), vr, length))
        return bool(found)

    dataset = pydicom().filereader.read_partial(file, is_pixels, force=True)
    if not found or is_deflated(dataset):
        return Header(dataset, None)
    tag, vr, length = found[-1]
    start, is_long = file.tell(), vr in pydicom().valuerep.EXPLICIT_VR_LENGTH_32
    return Header(dataset, PixelElement(tag, vr, length, start, start + (12 if is_long else 8)))


def check_whole(file: BinaryIO, header: Header) -> None:
    """Raise CutShort where pydicom would take what is there."""
    size, pixels = file.seek(0, io.SEEK_END), header.pixels
    if pixels and pixels.length == UNDEFINED_LENGTH:
        file.seek(pixels.value_at)
        try:
            end = pydicom().tag.SequenceDelimiterTag
            pydicom().fileutil.read_undefined_length_value(file, True, end, defer_size=0)
        except EOFError:
            raise CutShort from None
    elif pixels:
        if pixels.value_at + pixels.length > size:
            raise CutShort
    elif "SOPInstanceUID" in header.dataset and not is_deflated(header.dataset):
        last = max(filter(_is_raw, header.dataset.values()), key=_end, default=None)
        if last and _end(last) > size:
            raise CutShort


def _is_raw(element: Any) -> bool:
    return bool(element.is_raw and element.length != UNDEFINED_LENGTH)


def _end(element: Any) -> int:
    return int(element.value_tell + element.length)


def is_deflated(dataset: Any) -> bool:
    return bool(dataset.file_meta.get("TransferSyntaxUID") == _DEFLATED)


def written(dataset: Any) -> bytes:
    """A dataset in the encoding that it was found in, even where its file meta names another."""
    is_implicit, is_little = dataset.original_encoding
    raw = (each for each in dataset.values() if each.is_raw and each.tag.group)
    is_implicit = next((each.is_implicit_VR for each in raw), is_implicit)
    dataset.set_original_encoding(is_implicit, is_little, dataset.original_character_set)
    del dataset[:0x00030000]  # A network command's elements have no place in a file.
    if dataset.preamble and dataset.preamble[:2] in (b"II", b"MM"):
        dataset.preamble = bytes(len(dataset.preamble))  # A TIFF header's offsets would be false.
    file = io.BytesIO()
    pydicom().dcmwrite(
        file, dataset, implicit_vr=is_implicit, little_endian=is_little, force_encoding=True
    )
    return file.getvalue()


def values(dataset: Any, keyword: str) -> list[Any]:
    """An element's values or items. There are none if it is absent or empty."""
    value = dataset.get(keyword)
    if value is None or value == "":
        return []
    return [value] if isinstance(value, str | bytes | int | float) else list(value)


def nested(dataset: Any) -> Iterator[Any]:
    """A dataset and all the items in it. Other elements stay as the bytes that they were."""
    yield dataset
    known = pydicom().datadict.DicomDictionary
    for element in list(dataset.values()):
        if (element.VR or known.get(element.tag, ("",))[0]) == "SQ":
            for item in dataset[element.tag].value:
                yield from nested(item)
