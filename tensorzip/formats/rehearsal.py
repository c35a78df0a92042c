"""A trial run of a format's writer, which shows that a source can become its own kind of file.

The writer is the real one, and gets the real metadata and attachments. Only the samples are
stand-ins, and they end early, so that the cost does not grow with the file.
"""

import errno
import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorzip import formats
from tensorzip.core.dataset import SLAB_BYTES, Alteration, Slab, Source, slab_boxes
from tensorzip.core.regions import box_shape
from tensorzip.formats import registry

_SAMPLE_BYTES = 2 << 20
_PICTURES = 32
"""A picture may become a file of its own, so there is a limit on their number too."""


class _Enough(BaseException):
    """No handler for a library's errors catches this."""


class _StandIn(Source):
    def __init__(self, source: Source) -> None:
        self.description, self.altered, self._source = source.description, source.altered, source
        self.loss, self._bytes = source.loss, 0
        self.has_stopped = False

    def attachments(self) -> Mapping[str, BinaryIO]:
        return self._source.attachments()

    def alteration(self, index: int) -> Alteration | None:
        return self._source.alteration(index)

    def slabs(self, index: int) -> Iterator[Slab]:
        variable, pictures = self.description.variables[index], 0
        picture_bytes = variable.nbytes // math.prod(variable.shape[:-2])
        limit = min(_SAMPLE_BYTES // 4, _PICTURES // 4 * picture_bytes)
        for box in slab_boxes(variable, max(1, limit)):
            shapes = list(map(box_shape, variable.plane_boxes(box)))
            size = sum(map(math.prod, shapes)) * variable.dtype.itemsize
            if self._bytes >= _SAMPLE_BYTES or pictures >= _PICTURES or size > SLAB_BYTES:
                # ffmpeg gives its verdict only at the end, and takes any number of frames.
                if pictures and self.description.format == registry.VIDEO.name:
                    return
                self.has_stopped = True
                raise _Enough
            self._bytes, pictures = self._bytes + size, pictures + size // picture_bytes
            yield Slab(box, tuple(np.zeros(shape, variable.dtype) for shape in shapes))


def rehearse(source: Source, name: str = "") -> list[str]:
    """Raise what a decode to the source's own kind of file would. Return the names that it makes.

    `name` is the output's, where that matters.
    """
    description, stand_in = source.description, _StandIn(source)
    name = name or f"rehearsal{formats.default_suffix(description)}"
    if description.is_opaque:
        return [name]
    with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder:
        try:
            formats.restore(stand_in, Path(folder, name))
        except (Exception, _Enough) as error:
            # A writer that is cut off may complain. One may also set the file's length at once.
            if not stand_in.has_stopped and getattr(error, "errno", 0) != errno.EFBIG:
                raise
        return os.listdir(folder)
