"""How a video is to be played, and the metadata that stores it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any, Self

from tensorzip.errors import DamagedError

MAX_TERM = 2**31 - 1
"""ffmpeg's fractions are pairs of 32-bit integers."""
MAX_START_SECONDS = 2**32

CHOICES = {
    "range": "tv pc",
    "matrix": "bt709 fcc bt470bg smpte170m smpte240m ycgco ycgco-re ycgco-ro bt2020nc bt2020c "
    "smpte2085 chroma-derived-nc chroma-derived-c ictcp ipt-c2",
    "primaries": "bt709 bt470m bt470bg smpte170m smpte240m film bt2020 smpte428 smpte431 "
    "smpte432 ebu3213 jedec-p22",
    "transfer": "bt709 bt470m bt470bg smpte170m smpte240m linear log100 log316 iec61966-2-4 "
    "bt1361e iec61966-2-1 bt2020-10 bt2020-12 smpte2084 smpte428 arib-std-b67",
    "siting": "center topleft top bottomleft bottom",
    "fields": "tff bff",
}


@dataclass(frozen=True)
class Properties:
    """Each field is a metadata key, which is left out while it has its default."""

    rate: Fraction = Fraction(25)
    """Frames a second; only nominal where there are timestamps."""
    start: Fraction = Fraction(0)
    """The first frame's time in seconds, on the clock that the tracks share."""
    aspect: Fraction = Fraction(1)
    """A pixel's width over its height, or 0 if unknown."""
    rotation: float = 0
    """Degrees anticlockwise by which a player turns the picture."""
    mirror: bool = False
    """A player swaps left and right after turning."""
    range: str = ""
    matrix: str = ""
    primaries: str = ""
    transfer: str = ""
    siting: str = ""
    """Where chroma samples lie; nothing stands for left or unknown."""
    fields: str = ""
    """The field order of interlaced video."""

    def metadata(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            key: str(value) if isinstance(value, Fraction) else value
            for key, value in values.items()
            if value != getattr(Properties, key)
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        """Check every value, as each ends up in ffmpeg's arguments. Unknown keys are ignored."""
        values: dict[str, Any] = {}
        for key in (field.name for field in fields(cls) if field.name in metadata):
            values[key] = _parse(key, metadata[key])
            if values[key] is None:
                raise DamagedError(f"the video's stored {key} makes no sense: restore a backup")
        return cls(**values)


def known_tags(**tags: str) -> dict[str, Any]:
    """Those of ffmpeg's tags that say something, unlike "unknown" or "reserved"."""
    return {key: value for key, value in tags.items() if value in CHOICES[key].split()}


def fits_ffmpeg(value: Fraction) -> bool:
    return 0 < value.numerator <= MAX_TERM and value.denominator <= MAX_TERM


def ratio(value: Fraction, separator: str = "/") -> str:
    return f"{value.numerator}{separator}{value.denominator}"


def _parse(key: str, value: object) -> object:
    """The field for a stored value, or None if it is not valid."""
    if key in CHOICES:
        return value if value in CHOICES[key].split() else None
    if key == "mirror":
        return value if isinstance(value, bool) else None
    if key == "rotation":
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return value if is_number and -360 <= value <= 360 else None  # type: ignore[operator]
    if not (isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,20}(/[1-9][0-9]{0,9})?", value)):
        return None
    number = Fraction(value)
    if key == "start":
        return number if abs(number) <= MAX_START_SECONDS else None
    return number if fits_ffmpeg(number) or (key == "aspect" and number == 0) else None
