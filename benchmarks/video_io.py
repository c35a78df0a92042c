"""Time reading and writing video through tensorzip beside ffmpeg alone.

python benchmarks/video_io.py [CLIP ...] [--repeats N]

Alone, ffmpeg decodes to a pipe that is read and discarded, and encodes from a raw file with the
same codec. Each figure is the best of the repeats.
"""

import argparse
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from measuring import timed_in_turns

from tensorzip.core.dataset import Slab, Source
from tensorzip.formats import video
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.video import containers, ffmpeg, frames
from tensorzip.formats.video.clip import Clip

SAMPLE = Path(__file__).parent.parent / "samples" / "bunny.mp4"


class Loaded(Source):
    """A video held in memory, so that writing is timed without any decoding."""

    def __init__(self, source: Source) -> None:
        self._source, self._slabs = source, list(source.slabs(0))
        variable = source.description.variables[0]
        shape = (self._slabs[-1].box[0].stop, *variable.shape[1:])
        self.description = replace(source.description, variables=(replace(variable, shape=shape),))

    def slabs(self, index: int) -> Iterator[Slab]:
        return iter(self._slabs)

    def attachments(self) -> Mapping[str, BinaryIO]:
        return self._source.attachments()


def run_alone(*arguments: str) -> None:
    command = [ffmpeg.executable(), "-nostdin", "-v", "error", "-y", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        buffer = bytearray(1 << 20)
        while process.stdout.readinto(buffer):
            pass
    if process.returncode:
        raise SystemExit(f"ffmpeg failed: {command}")


def compare(label: str, ours: Callable[[], object], alone: list[str], repeats: int) -> None:
    (seconds, _), (theirs, _) = timed_in_turns([ours, lambda: run_alone(*alone)], repeats)
    print(f"{label:28} {seconds:9.3f} {theirs:9.3f} {seconds / theirs:6.2f}")


def time_reading(path: Path, repeats: int) -> None:
    def ours() -> None:
        with video.read(path, ReadOptions()) as source:
            deque(source.slabs(0), maxlen=0)
            source.attachments()

    alone = ["-i", ffmpeg.url(path), "-fps_mode", "passthrough", "-f", "rawvideo", "-"]
    compare(f"read {path.name}", ours, alone, repeats)


def time_writing(path: Path, folder: Path, repeats: int) -> None:
    with video.read(path, ReadOptions()) as source:
        loaded, options = Loaded(source), WriteOptions()
        clip = Clip.of(loaded.description)
        output = folder / f"out{video.default_suffix(loaded.description, options)}"
        _, codec = containers.choose(output.suffix, clip, options)
        with (folder / "raw").open("wb") as file:
            for slab in loaded.slabs(0):
                frames.write_frames(file, clip.layout, slab.planes)
        alone = [
            *("-f", "rawvideo", "-pixel_format", clip.layout.name),
            *("-video_size", f"{clip.width}x{clip.height}", "-i", ffmpeg.url(folder / "raw")),
            *(
                ("-i", ffmpeg.url(path), "-map", "0", "-map", "1:a?")
                if loaded.attachments()
                else ()
            ),
            *("-c:a", "copy", *codec.arguments.split(), ffmpeg.url(output)),
        ]
        compare(f"write {path.name}", lambda: video.write(loaded, output, options), alone, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path, default=[SAMPLE])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{'':28} {'ours (s)':>9} {'ffmpeg':>9} {'ratio':>6}")
    for path in arguments.clips:
        time_reading(path, arguments.repeats)
        with tempfile.TemporaryDirectory() as folder:
            time_writing(path, Path(folder), arguments.repeats)


if __name__ == "__main__":
    main()
