"""A video file as a source."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorzip.core.dataset import Description, Slab
from tensorzip.errors import InputError
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.record import OpenedSource
from tensorzip.formats.video import (
    Y4M_MAGIC,
    decoder,
    endings,
    frames,
    pixels,
    probe,
    timeline,
    tracks,
    y4m,
)
from tensorzip.formats.video.clip import FORMAT
from tensorzip.formats.video.lossless import is_lossless
from tensorzip.storage.scratch import scratch_folder


def read(path: Path, options: ReadOptions) -> OpenedSource:
    with ExitStack() as cleanup:
        file = cleanup.enter_context(path.open("rb"))
        source: OpenedSource
        if file.read(len(Y4M_MAGIC)) == Y4M_MAGIC:
            source = y4m.Y4mSource(file, path.stat().st_size)
        else:
            source = VideoSource(path, options, cleanup)
        source.description = replace(source.description, name=path.name)
        source.cleanup = cleanup.pop_all()
        return source


class VideoSource(OpenedSource):
    """The first video stream of a file that ffmpeg reads."""

    def __init__(self, path: Path, options: ReadOptions, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self._folder = cleanup.enter_context(scratch_folder())
        first = cleanup.enter_context(closing(decoder.start(path)))
        self._waiting: decoder.DecodingRun | None = first
        self._settings, self._probe = first.settings, first.probe
        if endings.file_is_cut(path, self._probe.demuxer):
            raise InputError(frames.CUT_SHORT)
        self._properties = self._probe.properties
        if self._probe.has_display_matrix:
            self._properties = decoder.with_mirror(
                self._properties, self._settings.input, self._folder
            )
        self._tracks = [s for s in self._probe.others if s.kind in tracks.KINDS and options.audio]
        self._timeline: timeline.Timeline | None = None
        self._attachments: dict[str, BinaryIO] | None = None
        variable = first.layout.variable(self._probe.height, self._probe.width)
        self.was_lossy = not is_lossless(self._probe.video, path)
        variable = replace(variable, for_viewing=variable.for_viewing or self.was_lossy)
        metadata = self._properties.metadata()
        self.description = Description(FORMAT, (variable,), metadata, size=path.stat().st_size)
        self.frames_hint = round(self._probe.seconds * self._properties.rate)
        self.notes: list[str] = _losses(self._probe, first.layout)

    def slabs(self, index: int) -> Iterator[Slab]:
        run = self._waiting or self.cleanup.enter_context(
            closing(decoder.DecodingRun(self._settings))
        )
        self._waiting = None
        with closing(run):
            count = 0
            for slab in self.cleanup.enter_context(closing(run.slabs())):
                count = slab.box[0].stop
                yield slab
            if self._timeline is None:
                self._timeline = self._review(run, count)

    def attachments(self) -> Mapping[str, BinaryIO]:
        if self._attachments is None:
            self._attachments = dict(self._collect_attachments())
        for stream in self._attachments.values():
            stream.seek(0)
        return self._attachments

    def _collect_attachments(self) -> Iterator[tuple[str, BinaryIO]]:
        if self._timeline is None:
            deque(self.slabs(0), maxlen=0)
        if self._timeline and not self._timeline.is_steady(self._properties):
            yield timeline.ATTACHMENT, BytesIO(self._timeline.to_bytes())
        path = self._folder / "tracks"
        lost = tracks.extract(self._settings.input, self._probe.demuxer, self._tracks, path)
        self.notes += [f"not kept: {_label(stream)}, which cannot be copied" for stream in lost]
        if len(lost) < len(self._tracks):
            yield tracks.ATTACHMENT, self.cleanup.enter_context(path.open("rb"))

    def _review(self, run: decoder.DecodingRun, count: int) -> timeline.Timeline:
        """The times of a run that has ended, with notes on what was odd about it."""
        edges, changes = probe.read_frames(run.report_path)
        if len(edges) != count + 1:
            raise InputError("ffmpeg's frames and timestamps disagree: convert it to .mkv first")
        if changes:
            self.notes.append("size or pixel format changes midway; all frames follow the first")
        if (np.diff(edges[:-1]) <= 0).any():
            self.notes.append("some timestamps repeat or go back; those frames get new ones")
        if complaint := run.complaint():
            self.notes.append(f"ffmpeg read the video, but said: {complaint}")
        self.frames_hint = count
        return timeline.Timeline.observed(self._probe.tick, edges, 1 / self._properties.rate)


def _label(stream: probe.MediaStream) -> str:
    return f"{stream.kind.lower()} stream {stream.number} ({stream.codec})"


def _losses(found: probe.Probe, layout: pixels.FrameLayout) -> list[str]:
    lost = [*(_label(s) for s in found.others if s.kind not in tracks.KINDS), *found.extras]
    notes = [f"not kept: {', '.join(lost)}"] if lost else []
    if pixels.exact_layout(found.pixel_format) is None:
        notes.append(f"{found.pixel_format} samples are converted to {layout.name}")
    return notes
