"""Raw frames on a byte stream, to slabs and back. A thread keeps the stream busy meanwhile."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from tensorzip.core.dataset import SLAB_BYTES, Planes, Slab, Variable
from tensorzip.core.regions import whole
from tensorzip.formats.common.sources import read_into
from tensorzip.formats.video.pixels import FrameLayout

CUT_SHORT = "the video is cut short: fetch or export it again"
PIPED_FRAMES = 16
"""A slab from a pipe has at most this many, as frames may arrive only as fast as they play."""


def read_slabs(
    stream: BinaryIO,
    layout: FrameLayout,
    variable: Variable,
    next_frame: Callable[[], bool],
    most: int = 0,
) -> Iterator[Slab]:
    """`next_frame` moves to the samples of the next frame, or tells that there is none."""
    shapes = dict(zip(layout.letters, (shape[1:] for shape in variable.plane_shapes), strict=True))
    if layout.interleaved:
        parts = [(*variable.shape[1:], len(layout.order))]
    else:
        parts = [shapes[letter] for letter in layout.order]
    capacity = max(1, SLAB_BYTES // (sum(int(np.prod(p)) for p in parts) * layout.dtype.itemsize))
    capacity = min(capacity, most or capacity)
    start, count = 0, capacity
    while count == capacity:
        buffers = [np.empty((capacity, *part), layout.dtype) for part in parts]
        count = 0
        while count < capacity and next_frame():
            for buffer in buffers:
                read_into(stream, buffer[count], CUT_SHORT)
            count += 1
        if count:
            stored = np.moveaxis(buffers[0], -1, 0) if layout.interleaved else buffers
            planes = (stored[layout.order.index(letter)][:count] for letter in layout.letters)
            box = (slice(start, start + count), *whole(variable.shape[1:]))
            yield Slab(box, tuple(np.asarray(plane, variable.dtype) for plane in planes))
            start += count


def write_frames(
    stream: BinaryIO, layout: FrameLayout, planes: Planes, markers: Iterator[bytes] | None = None
) -> None:
    """Write each frame of a slab after the next of `markers`, if there are any."""
    stored = [planes[layout.letters.index(letter)] for letter in layout.order]
    for frame in zip(*stored, strict=True):
        stream.write(next(markers) if markers else b"")
        for part in [np.stack(frame, -1)] if layout.interleaved else frame:
            stream.write(np.ascontiguousarray(part, layout.dtype).data.cast("B"))


def read_ahead(slabs: Iterator[Slab], interrupt: Callable[[], None]) -> Iterator[Slab]:
    """The same slabs, each read while the caller works on the one before."""
    with _worker(interrupt) as worker:
        pending = worker.submit(next, slabs, None)
        while (slab := pending.result()) is not None:
            pending = worker.submit(next, slabs, None)
            yield slab


def write_behind(
    slabs: Iterable[Slab], write: Callable[[Planes], None], interrupt: Callable[[], None]
) -> None:
    """Write each slab while the source makes the next."""
    with _worker(interrupt) as worker:
        pending = worker.submit(lambda: None)
        for slab in slabs:
            pending.result()
            pending = worker.submit(write, slab.planes)
        pending.result()


@contextmanager
def _worker(interrupt: Callable[[], None]) -> Iterator[ThreadPoolExecutor]:
    """One thread. If the caller leaves early, `interrupt` frees it from a blocked pipe."""
    with ThreadPoolExecutor(1) as worker:
        try:
            yield worker
        except BaseException:
            interrupt()
            raise
