"""A video as a player shows it, for writing pictures."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorzip.core.dataset import Planes, Slab, Source
from tensorzip.core.regions import whole
from tensorzip.formats.video.clip import FORMAT, Clip

# The shares of red and blue in luma. Untagged video gets BT.601, as it does in ffmpeg.
_BT601 = (0.299, 0.114)
_LUMA_SHARES = {
    "bt709": (0.2126, 0.0722),
    "fcc": (0.30, 0.11),
    "smpte240m": (0.212, 0.087),
    "bt2020nc": (0.2627, 0.0593),
    "bt2020c": (0.2627, 0.0593),
}
_YCGCO = ((-1.0, 1.0), (1.0, 0.0), (-1.0, -1.0))
# Black, white less black, and the span of chroma, for 8 bits of limited range.
_BLACK, _LUMA_SPAN, _CHROMA_SPAN = 16, 219, 224


def to_rgb(source: Source) -> Source:
    if source.description.format != FORMAT:
        return source
    shown = ShownSource(source)
    return shown if shown.converts or shown.turns or shown.mirror else source


class ShownSource(Source):
    """Its frames are upright, and converted samples span the whole range of their dtype."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._clip = Clip.of(source.description)
        variable, properties = self._clip.variable, self._clip.properties
        is_yuv = "U" in variable.colour
        self._is_limited = properties.range == "tv" or (is_yuv and properties.range != "pc")
        self._chroma_weights = _chroma_weights(properties.matrix)
        self.converts = is_yuv or self._is_limited
        self.turns, self.mirror = round(properties.rotation / 90) % 4, properties.mirror
        if self.converts:
            colour = "RGBA" if "A" in variable.colour else "RGB"
            bits = 8 * variable.dtype.itemsize
            variable = replace(variable, colour=colour, subsampling=(1, 1), bits=bits)
            properties = replace(properties, range="", matrix="", siting="")
        if self.turns % 2:
            count, height, width = variable.shape
            variable = replace(variable, shape=(count, width, height))
            properties = replace(properties, aspect=properties.aspect and 1 / properties.aspect)
        # The region stays, since it numbers the frames, so the rate is still the stored one.
        properties = replace(properties, rate=self._clip.stored.rate, rotation=0, mirror=False)
        self.description = replace(
            source.description, variables=(variable,), metadata=properties.metadata()
        )
        self.notes = source.notes

    def slabs(self, index: int) -> Iterator[Slab]:
        for box, planes in self._source.slabs(index):
            if self.converts:
                planes = self._convert(planes)
            planes = tuple(np.rot90(plane, self.turns, (1, 2)) for plane in planes)
            if self.mirror:
                planes = tuple(plane[:, :, ::-1] for plane in planes)
            yield Slab((box[0], *whole(planes[0].shape[1:])), planes)

    def close(self) -> None:
        self._source.close()

    def _convert(self, planes: Planes) -> Planes:
        variable = self.description.variables[0]
        peak = np.iinfo(variable.dtype).max
        result = np.empty((len(variable.colour), *planes[0].shape), variable.dtype)
        # Frame by frame, so that the floats stay small.
        for index, frame in enumerate(zip(*planes, strict=True)):
            for target, values in zip(result[:, index], self._unit_rgb(frame), strict=True):
                target[...] = np.clip(values * peak + 0.5, 0, peak)
        return tuple(result)

    def _unit_rgb(self, frame: Planes) -> list[np.ndarray]:
        """Red, green, blue and any alpha of one frame, from 0 to 1."""
        layout = self._clip.layout
        planes = {k: p.astype(np.float32) for k, p in zip(layout.letters, frame, strict=True)}
        top, unit = 2**layout.bits - 1, 2 ** (layout.bits - 8)
        black, luma_span, chroma_span = 0, top, top
        if self._is_limited:
            black, luma_span, chroma_span = _BLACK * unit, _LUMA_SPAN * unit, _CHROMA_SPAN * unit
        alpha = [planes["A"] / top] if "A" in planes else []
        if "R" in planes:
            return [(planes[letter] - black) / luma_span for letter in "RGB"] + alpha
        luma = (planes["Y"] - black) / luma_span
        if "U" not in planes:
            return [luma, luma, luma, *alpha]
        u, v = ((planes[letter] - 128 * unit) / chroma_span for letter in "UV")
        rows, columns = layout.subsampling
        height, width = luma.shape
        return [
            luma + (a * u + b * v).repeat(columns, 1).repeat(rows, 0)[:height, :width]
            for a, b in self._chroma_weights
        ] + alpha


def _chroma_weights(matrix: str) -> tuple[tuple[float, float], ...]:
    """What U and V add to luma for each of red, green and blue."""
    if matrix == "ycgco":
        return _YCGCO
    red, blue = _LUMA_SHARES.get(matrix, _BT601)
    green = 1 - red - blue
    from_v, from_u = 2 * (1 - red), 2 * (1 - blue)
    return (0, from_v), (-blue * from_u / green, -red * from_v / green), (from_u, 0)
