"""The lines of a NRRD header.

pynrrd parses the fields' values. It takes a key for a field and drops comments and non-ASCII text,
so the lines themselves are handled here.
"""

import re
from collections.abc import Iterable
from typing import Any, BinaryIO, Self

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from tensorzip.core.caching import cached_property
from tensorzip.core.dataset import Source
from tensorzip.formats.common import checks
from tensorzip.formats.common.sinks import HEADER_BYTES, attachment_bytes

SIGNATURE = b"NRRD0005"
TEXT = "text"
"""The attachment that holds the header's bytes."""
DATA_FILE = "data file"
LAYOUT = ("type", "dimension", "sizes", "endian", "encoding", "line skip", "byte skip", DATA_FILE)
"""The fields that say where the samples lie."""
_DESCRIPTIVE = (
    "kinds", "space", "space directions", "space origin", "space units", "units", "spacings",
    "thicknesses", "axis mins", "axis maxs", "centerings",
)  # fmt: skip
_NAMES = {name.replace(" ", ""): name for name in (*LAYOUT, *_DESCRIPTIVE)}
_NAMES["centers"] = "centerings"
_ENCODINGS = {"gz": "gzip", "bz2": "bzip2", "txt": "ascii", "text": "ascii"}
_SPACE_KINDS = ("domain", "space", "???")


def field_of(line: bytes) -> str:
    """The name of a line's field, or nothing for a comment, a key or a field of no concern."""
    name, _, value = line.decode("ascii", "ignore").partition(":")
    field = _NAMES.get("".join(name.lower().split()), "")
    # pynrrd follows a key of this name as it would the field.
    return "" if value.startswith("=") and field != DATA_FILE else field


class Header:
    def __init__(self, lines: Iterable[bytes]) -> None:
        """`lines` come after the signature, and have no line ends."""
        self.lines = list(lines)
        self.texts: dict[str, bytes] = {}
        for line in self.lines:
            if (field := field_of(line)) in self.texts:
                raise ValueError(f"the field {field} occurs twice")
            if field:
                self.texts[field] = line.partition(b":")[2].removeprefix(b"=").strip()

    @classmethod
    def parse(cls, text: bytes) -> Self:
        signature, *lines = text.splitlines()
        nrrd.read_header([signature])
        ends = (n for n, line in enumerate(lines) if not line.strip())
        return cls(lines[: next(ends, None)])

    def __contains__(self, field: str) -> bool:
        return field in self.texts

    def __getitem__(self, field: str) -> Any:
        if field not in self:
            raise ValueError(f"it has no field {field}")
        text = self.texts[field]
        if field.endswith("units"):
            return [_decoded(a or b) for a, b in re.findall(rb'"([^"]*)"|(\S+)', text)]
        return nrrd.read_header([SIGNATURE, field.encode() + b": " + text])[field]

    def get(self, field: str, default: Any = None) -> Any:
        return self[field] if field in self.texts else default

    @cached_property
    def encoding(self) -> str:
        return _ENCODINGS.get(name := self["encoding"].lower(), name)

    @cached_property
    def dtype(self) -> np.dtype:
        fields = {"type": self["type"].lower(), "encoding": self.encoding}
        order = {"endian": self["endian"].lower()} if "endian" in self else {}
        return _determine_datatype(fields | order)

    def spatial_axes(self, count: int) -> list[int]:
        if "space directions" in self:
            return np.flatnonzero(np.isfinite(self["space directions"]).all(axis=1))[:3].tolist()
        kinds = self.get("kinds") or ["space"] * count
        return [axis for axis, kind in enumerate(kinds) if kind in _SPACE_KINDS][:3]


def read_text(file: BinaryIO) -> bytes:
    """A header's bytes, up to and including the blank line that may end it."""
    text = bytearray(line := file.readline(80))
    while line.strip() and text.startswith(b"NRRD") and len(text) < HEADER_BYTES:
        text += (line := file.readline(HEADER_BYTES))
    return bytes(text)


def descriptive_header(source: Source) -> Header:
    """The stored lines that do not say where the samples lie."""
    if text := attachment_bytes(source, TEXT):
        return Header(line for line in Header.parse(text).lines if field_of(line) not in LAYOUT)
    # Version 1 stores only these lines.
    lines = (attachment_bytes(source, "header") or b"").splitlines()
    is_valid = all(
        line.decode("ascii", "ignore").strip() and field_of(line) not in LAYOUT for line in lines
    )
    checks.check_stored(is_valid, "NRRD header")
    return Header(lines)


def _decoded(text: bytes) -> str:
    """The format names no character set. Older programs write µ as Latin-1."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("latin-1")
