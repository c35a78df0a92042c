"""Whole commands on a clip, beside x264 and beside ffmpeg decoding it to raw frames.

python benchmarks/video_speed.py CLIP ...
"""

import argparse
import tempfile
from pathlib import Path

from commands import FFMPEG, TENSORZIP, seconds_and_megabytes
from measuring import header, row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", nargs="+", type=Path)
    header("Clip", "Command", "Seconds", "Against decoding", "Against x264", "Peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for clip in parser.parse_args().clips:
            ffmpeg = *FFMPEG, "-i", clip, "-an"
            encode = TENSORZIP, "encode", clip, "--no-audio", "-qf", "-o", Path(folder, "clip.tzp")
            commands = {
                "ffmpeg to raw frames": (*ffmpeg, "-f", "rawvideo", "-"),
                "x264 -preset medium": (
                    *ffmpeg,
                    "-c:v",
                    "libx264",
                    "-preset",
                    "medium",
                    Path(folder, "x.mkv"),
                ),
                "encode": encode,
                "encode --effort fast": (*encode, "--effort", "fast"),
                "encode --ranks 40,40,15": (*encode, "--ranks", "40,40,15"),
            }
            results = [
                min(seconds_and_megabytes(*each) for _ in range(2)) for each in commands.values()
            ]
            for name, (seconds, megabytes) in zip(commands, results, strict=True):
                ratios = (f"{seconds / other:.2f}×" for other, _ in results[:2])
                row(clip.name, name, f"{seconds:.2f}", *ratios, f"{megabytes:.0f}")


if __name__ == "__main__":
    main()
