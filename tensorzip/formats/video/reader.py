"""A video file as a source."""

import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tensorzip.core.dataset import Description, Slab, Source
from tensorzip.errors import InputError
from tensorzip.formats.options import ReadOptions
from tensorzip.formats.video import decoder, endings, frames, pixels, report, timeline, tracks, y4m
from tensorzip.formats.video.clip import FORMAT


def read(path: Path, options: ReadOptions) -> Source:
    with ExitStack() as resources:
        file = resources.enter_context(path.open("rb"))
        source: y4m.Y4mSource | VideoSource
        if not file.seekable():
            source = _from_stream(file, options, resources)
        elif file.read(len(y4m.MAGIC)) == y4m.MAGIC:
            source = y4m.Y4mSource(file, path.stat().st_size)
        else:
            source = VideoSource(path, options, resources)
        source.description = replace(source.description, name=path.name)
        source.resources = resources.pop_all()
        return source


def read_stream(stream: BinaryIO, options: ReadOptions) -> Source:
    with ExitStack() as resources:
        source = _from_stream(stream, options, resources)
        source.resources = resources.pop_all()
        return source


def _from_stream(
    stream: BinaryIO, options: ReadOptions, resources: ExitStack
) -> "y4m.Y4mSource | VideoSource":
    head = stream.readline(len(y4m.MAGIC))
    if head == y4m.MAGIC:
        return y4m.Y4mSource(stream)
    if not head:
        raise InputError("the input is empty: check the command that feeds it")
    # ffmpeg has to seek in most containers.
    spool = _scratch_folder(resources) / "spool"
    with spool.open("wb") as file:
        file.write(head)
        shutil.copyfileobj(stream, file)
    return VideoSource(spool, options, resources)


def _scratch_folder(resources: ExitStack) -> Path:
    return Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="tensorzip-")))


class VideoSource(Source):
    """The first video stream of a file that ffmpeg reads."""

    def __init__(self, path: Path, options: ReadOptions, resources: ExitStack) -> None:
        self.resources = resources
        self._folder = _scratch_folder(resources)
        first = resources.enter_context(closing(decoder.start(path)))
        self._waiting: decoder.Decoder | None = first
        self._plan, self._report = first.plan, first.report
        if endings.file_is_cut(path, self._report.demuxer):
            raise InputError(frames.CUT_SHORT)
        self._properties = self._report.properties
        if self._report.has_display_matrix:
            self._properties = decoder.with_mirror(self._properties, self._plan.input, self._folder)
        self._tracks = [s for s in self._report.others if s.kind in tracks.KINDS and options.audio]
        self._timeline: timeline.Timeline | None = None
        self._attachments: dict[str, BinaryIO] | None = None
        variable = first.layout.variable(self._report.height, self._report.width)
        metadata = self._properties.metadata()
        self.description = Description(FORMAT, (variable,), metadata, size=path.stat().st_size)
        self.frames_hint = round(self._report.seconds * self._properties.rate)
        self.notes: list[str] = _losses(self._report, first.layout)

    def slabs(self, index: int) -> Iterator[Slab]:
        run = self._waiting or self.resources.enter_context(closing(decoder.Decoder(self._plan)))
        self._waiting = None
        with closing(run):
            count = 0
            for slab in self.resources.enter_context(closing(run.slabs())):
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

    def close(self) -> None:
        self.resources.close()

    def _collect_attachments(self) -> Iterator[tuple[str, BinaryIO]]:
        if self._timeline is None:
            deque(self.slabs(0), maxlen=0)
        if self._timeline and not self._timeline.is_steady(self._properties):
            yield timeline.ATTACHMENT, BytesIO(self._timeline.to_bytes())
        path = self._folder / "tracks"
        lost = tracks.extract(self._plan.input, self._report.demuxer, self._tracks, path)
        self.notes += [f"not kept: {_label(stream)}, which cannot be copied" for stream in lost]
        if len(lost) < len(self._tracks):
            yield tracks.ATTACHMENT, self.resources.enter_context(path.open("rb"))

    def _review(self, run: decoder.Decoder, count: int) -> timeline.Timeline:
        """The times of a run that has ended, with notes on what was odd about it."""
        edges, changes = report.read_frames(run.report_path)
        if len(edges) != count + 1:
            raise InputError("ffmpeg's frames and timestamps disagree: convert it to .mkv first")
        if changes:
            self.notes.append("size or pixel format changes midway; all frames follow the first")
        if (np.diff(edges[:-1]) <= 0).any():
            self.notes.append("some timestamps repeat or go back; those frames get new ones")
        if complaint := run.complaint():
            self.notes.append(f"ffmpeg read the video, but said: {complaint}")
        self.frames_hint = count
        return timeline.Timeline.observed(self._report.tick, edges, 1 / self._properties.rate)


def _label(stream: report.Stream) -> str:
    return f"{stream.kind.lower()} stream {stream.number} ({stream.codec})"


def _losses(found: report.Report, layout: pixels.Layout) -> list[str]:
    lost = [*(_label(s) for s in found.others if s.kind not in tracks.KINDS), *found.extras]
    notes = [f"not kept: {', '.join(lost)}"] if lost else []
    if pixels.exact_layout(found.pixel_format) is None:
        notes.append(f"{found.pixel_format} samples are converted to {layout.name}")
    return notes
