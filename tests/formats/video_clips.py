"""Clips for the video tests, and PyAV's independent view of them."""

import json
import re
import subprocess
from dataclasses import replace
from fractions import Fraction
from io import BytesIO
from types import SimpleNamespace

import av
import numpy as np

from tensorzip.core.dataset import ArraySource, Description, Slab, Variable, slab_boxes
from tensorzip.formats import video
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.video import ffmpeg

TONE = "-f lavfi -i sine=440:d=1:r=48000"


def run_ffmpeg(*words):
    command = [ffmpeg.executable(), "-nostdin", "-v", "error", "-y", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def make(path, options="", *, size="64x48", rate="25", frames=5, inputs=""):
    """A test pattern, written by ffmpeg with the output `options`."""
    pattern = f"testsrc=s={size}:r={rate},trim=end_frame={frames}"
    run_ffmpeg("-f", "lavfi", "-i", pattern, *inputs.split(), *options.split(), ffmpeg.url(path))
    return path


def make_timed(path, times, tick, size=(65, 49), codec="ffv1", last=7):
    """Noise shown at `times`, written by PyAV."""
    rng = np.random.default_rng(0)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate=30)
        stream.width, stream.height = size
        stream.time_base = stream.codec_context.time_base = tick
        for time, duration in zip(times, [*np.diff(times), last], strict=True):
            picture = rng.integers(0, 256, (size[1], size[0], 3), np.uint8)
            frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format="yuv420p")
            frame.pts, frame.time_base = time, tick
            for packet in stream.encode(frame):
                packet.duration = int(duration)
                file.mux(packet)
        file.mux(stream.encode(None))
    return path


def frame_planes(frame):
    """A PyAV frame's samples, plane by plane in the order Y, U, V or R, G, B, then A."""
    name, parts = frame.format.name, frame.format.components
    dtype = np.dtype("u1" if parts[0].bits <= 8 else ">u2" if frame.format.is_big_endian else "<u2")
    rows = [np.frombuffer(plane, dtype).reshape(plane.height, -1) for plane in frame.planes]
    if len(rows) > 1 or len(parts) == 1:
        return [rows[part.plane][:, : frame.planes[part.plane].width] for part in parts]
    order = re.sub(r"[1-9].*", "", name)
    samples = rows[0][:, : frame.width * len(order)].reshape(frame.height, frame.width, -1)
    return [samples[..., order.index(letter)] for letter in "yrgba" if letter in order]


def view(path):
    with av.open(ffmpeg.url(path)) as file:
        stream = file.streams.video[0]
        frames = list(file.decode(stream))
        first = frames[0]
        return SimpleNamespace(
            planes=[np.stack(p) for p in zip(*map(frame_planes, frames), strict=True)],
            frames=frames,
            format=first.format.name,
            times=[frame.pts * frame.time_base for frame in frames],
            duration=stream.duration and stream.duration * stream.time_base,
            rate=stream.guessed_rate,
            aspect=stream.sample_aspect_ratio,
            rotation=first.rotation,
            range=first.color_range,
            tags=(first.colorspace, first.color_primaries, first.color_trc),
            kinds=[stream.type for stream in file.streams],
        )


def packets(path, kind):
    """The time and bytes of each packet of the first track of a kind."""
    with av.open(ffmpeg.url(path)) as file:
        stream = next(stream for stream in file.streams if stream.type == kind)
        return [(p.pts * p.time_base, bytes(p)) for p in file.demux(stream) if p.size]


def gather(source):
    return tuple(np.concatenate(p) for p in zip(*(s.planes for s in source.slabs(0)), strict=True))


class Stored(ArraySource):
    """What a lossless .tzp gives back: a known length, JSON metadata and small slabs."""

    def __init__(self, description, planes, attached=None):
        super().__init__(description, planes)
        self.planes, self.attached = planes, attached or {}

    def slabs(self, index):
        variable = self.description.variables[index]
        for box in slab_boxes(variable, 20_000):
            parts = zip(self.planes, variable.plane_boxes(box), strict=True)
            yield Slab(box, tuple(plane[part] for plane, part in parts))

    def attachments(self):
        return {name: BytesIO(data) for name, data in self.attached.items()}

    def with_metadata(self, **values):
        return Stored(replace(self.description, metadata=values), self.planes, self.attached)

    def part(self, start, stop, step=(1, 1, 1)):
        """Frames `start` to `stop`, with every `step`-th sample standing in for the mean."""
        full = self.description.variables[0]
        variable = full.cropped(tuple(map(range, (start, 0, 0), (stop, *full.shape[1:]), step)))
        planes = tuple(p[start : stop : step[0], :: step[1], :: step[2]] for p in self.planes)
        return Stored(replace(self.description, variables=(variable,)), planes, self.attached)


def store(source):
    with source:
        planes = gather(source)
        attached = {name: stream.read() for name, stream in source.attachments().items()}
    description = replace(
        source.description,
        variables=(replace(source.description.variables[0], shape=planes[0].shape),),
        metadata=json.loads(json.dumps(source.description.metadata)),
    )
    stored = Stored(description, planes, attached)
    stored.notes = source.notes
    return stored


def load(path, **options):
    return store(video.read(path, ReadOptions(**options)))


def from_arrays(*planes, colour="", format="npy", **fields):
    variable = Variable(planes[0].shape, planes[0].dtype, colour=colour, **fields)
    return Stored(Description(format, (variable,)), planes)


def write(source, path, crf=None):
    return video.write(source, path, WriteOptions(crf))


def round_trip(path, suffix=None):
    source = load(path)
    output = path.with_name(
        "out" + (suffix or video.default_suffix(source.description, WriteOptions()))
    )
    write(source, output)
    return output


def same(planes, others):
    return len(planes) == len(others) and all(map(np.array_equal, planes, others))


def near(times, others, tolerance=Fraction(1, 1000)):
    return all(abs(a - b) <= tolerance for a, b in zip(times, others, strict=True))
