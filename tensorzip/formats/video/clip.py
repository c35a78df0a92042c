"""A description from any format, checked for writing as a video."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

from tensorzip.core.dataset import Description, Variable
from tensorzip.errors import DamagedError, OutputError
from tensorzip.formats.video import pixels
from tensorzip.formats.video.properties import MAX_TERM, Properties

FORMAT = "video"


@dataclass(frozen=True)
class Clip:
    variable: Variable
    layout: pixels.FrameLayout
    stored: Properties
    """The properties of the whole video, whatever part of it is being written."""

    @classmethod
    def of(cls, description: Description) -> Self:
        if len(description.variables) != 1:
            raise OutputError("a video holds only one variable: write the source's own format")
        variable = description.variables[0]
        is_video = description.format == FORMAT
        fits = len(variable.shape) == 3 and variable.dtype.name in ("uint8", "uint16")
        layout = pixels.layout_of(variable) if fits else None
        if layout is None and is_video:
            raise DamagedError("the stored planes are not those of a video: restore a backup")
        if layout is None:
            raise OutputError(
                f"a video needs 3 axes of uint8 or uint16, not {len(variable.shape)} of "
                f"{variable.dtype.name}: write .npy instead"
            )
        stored = Properties.from_metadata(description.metadata if is_video else {})
        return cls(variable, layout, stored)

    @property
    def height(self) -> int:
        return self.variable.shape[1]

    @property
    def width(self) -> int:
        return self.variable.shape[2]

    @property
    def properties(self) -> Properties:
        """The properties of the frames at hand, which may be cropped or downsampled."""
        stored, region = self.stored, self.variable.region
        if not region:
            return stored
        frames, rows, columns = (part.step for part in region)
        keeps_fields = frames == rows == 1 and region[1].start % 2 == 0
        return replace(
            stored,
            rate=_within_terms(stored.rate / frames),
            aspect=stored.aspect and _within_terms(stored.aspect * columns / rows),
            fields=stored.fields if keeps_fields else "",
        )


def _within_terms(value: Fraction) -> Fraction:
    if value > 1:
        return 1 / _within_terms(1 / value)
    return max(value.limit_denominator(MAX_TERM), Fraction(1, MAX_TERM))
