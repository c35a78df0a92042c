"""Running programs for the benchmarks: wall time and peak resident memory."""

import os
import subprocess
import sys
import time
from pathlib import Path

import imageio_ffmpeg

TENSORZIP = str(Path(sys.executable).with_name("tensorzip"))
FFMPEG = (imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-nostdin", "-y")
# A child's peak starts at its parent's size, so a small process starts it and reports.
_REPORT_PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def seconds_of(*command, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(list(map(os.fspath, command)), check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_and_megabytes(*command):
    """The memory is that of the largest process, mapped pages included (Linux)."""
    start = time.perf_counter()
    arguments = [sys.executable, "-S", "-c", _REPORT_PEAK, *map(os.fspath, command)]
    kibibytes = subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - start, int(kibibytes) * 1024 / 1e6
