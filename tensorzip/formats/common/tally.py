"""Statistics of the samples that a writer has taken, for a header that states them."""

import math
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np

from tensorzip.core.dataset import Slab, Source

_PIECE = 1 << 16


class Tally(Source):
    """Passes a source on. The figures cover the finite samples so far, and are 0 with none."""

    def __init__(self, source: Source) -> None:
        self.description, self._source = source.description, source
        self.least = self.greatest = self.mean = 0.0
        self._count, self._squares = 0, 0.0

    @property
    def deviation(self) -> float:
        return math.sqrt(self._squares / max(self._count, 1))

    def attachments(self) -> Mapping[str, BinaryIO]:
        return self._source.attachments()

    def slabs(self, index: int) -> Iterator[Slab]:
        for slab in self._source.slabs(index):
            for samples in map(np.ravel, slab.planes):
                for start in range(0, samples.size, _PIECE):
                    piece = samples[start : start + _PIECE]
                    self._add(piece[np.isfinite(piece)].astype(np.float64))
            yield slab

    def _add(self, values: np.ndarray) -> None:
        if not values.size:
            return
        least, greatest, mean = values.min(), values.max(), values.mean()
        self.least = min(self.least, least) if self._count else least
        self.greatest = max(self.greatest, greatest) if self._count else greatest
        # Squares are taken about each piece's own mean, so that a large offset does not drown them.
        share, gap = values.size / (self._count + values.size), mean - self.mean
        self._squares += np.square(values - mean).sum() + gap * gap * self._count * share
        self.mean += gap * share
        self._count += values.size
