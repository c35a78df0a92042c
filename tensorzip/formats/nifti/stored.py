"""The header that a decoded source has, whether it came from one file or from a pair."""

import math
from typing import Any, NamedTuple

from tensorzip.core.dataset import Source
from tensorzip.core.geometry import Geometry
from tensorzip.formats.common import checks, skeleton
from tensorzip.formats.common.sinks import attachment_bytes
from tensorzip.formats.nifti import analyze, space
from tensorzip.formats.nifti import header as headers

SINGLE, PAIR = "nifti", "pair"
"""The formats' names."""
HEADER, MATRIX = "header", "mat"
"""The attachments of a pair. Version 1 has the first for a single file."""
_NO_EXTENSIONS = bytes(4)


class Stored(NamedTuple):
    header: Any
    """It is corrected for a partial decode."""
    rest: bytes
    """What follows it, before any samples."""
    place: Geometry


def load(source: Source) -> Stored | None:
    is_pair = source.description.format == PAIR
    if not is_pair and (whole := skeleton.load(source)):
        content = whole.read(0, headers.data_offset(headers.parse(whole.read(0, headers.LONGEST))))
    elif not (content := attachment_bytes(source, HEADER) or b""):
        return None
    header, variable = headers.parse(content, is_pair), source.description.variables[0]
    sizes, (colour, dtype) = headers.sizes(header), headers.sample_type(header)
    used = [headers.AXES.index(name) for name in variable.axes[::-1]]
    checks.check_stored(
        tuple(sizes[axis] for axis in used) == variable.full_shape[::-1]
        and math.prod(sizes) == math.prod(variable.full_shape)
        and (checks.native(dtype), colour) == (variable.dtype, variable.colour)
        and (is_pair or headers.data_offset(header) == len(content)),
        "NIfTI header",
    )
    if headers.is_analyze(header):
        place = analyze.placed(header, source.description.metadata, variable, used)
    else:
        place = space.placed(header, variable, used)
    return Stored(header, content[header.sizeof_hdr :], place)


def geometry(source: Source) -> Geometry | None:
    stored = load(source)
    return stored.place if stored else None


def as_nifti(source: Source, is_single: bool) -> tuple[Any, bytes, list[str]]:
    """A NIfTI header for one file or for a pair, the bytes that follow it, and notes."""
    own, stored, notes = source.description.format, load(source), []
    if stored and not headers.is_analyze(stored.header):
        header, rest, _ = stored
        if MATRIX in source.attachments():
            notes.append("the .mat file is left out")
        if is_single and own == SINGLE:
            return header, rest, notes
        rest = _extensions(header, rest)
    else:
        place = stored.place if stored and stored.place.is_valid else source.carried_geometry
        header, rest = headers.new(source.description.variables[0]), _NO_EXTENSIONS
        space.place_new(header, place)
        if stored:
            header["pixdim"][4:] = stored.header["pixdim"][4:]
            notes.append("the Analyze metadata other than geometry is not carried over to NIfTI")
        elif own in (SINGLE, PAIR):
            notes.append("the NIfTI header is lost, so the file has no orientation or spacing")
    header["magic"] = header.single_magic if is_single else header.pair_magic
    header.set_data_offset(header.sizeof_hdr + len(rest) if is_single else 0)
    return header, rest, notes


def _extensions(header: Any, rest: bytes) -> bytes:
    """The flag and the extensions that it announces, without any padding after them."""
    end = len(_NO_EXTENSIONS)
    if len(rest) < end or not rest[0]:
        return _NO_EXTENSIONS
    order: Any = "big" if header.endianness == ">" else "little"
    while 0 < (size := int.from_bytes(rest[end : end + 4], order)) <= len(rest) - end:
        end += size
    return rest[:end]
