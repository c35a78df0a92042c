"""Running programs for the benchmarks: wall time and peak resident memory."""

import os
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import imageio_ffmpeg
from measuring import timed

TENSORZIP = str(Path(sys.executable).with_name("tensorzip"))
FFMPEG = (imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-nostdin", "-y")
# A child's peak starts at its parent's size, so a small process starts it and reports.
_REPORT_PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def children_time():
    """A clock of the processor time of the programs that have finished."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_of(*command, repeats=1, clock=time.perf_counter):
    run = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    return timed(run, repeats, clock)[0]


def seconds_and_megabytes(*command):
    """The memory is that of the largest process, mapped pages included (Linux)."""
    arguments = [sys.executable, "-S", "-c", _REPORT_PEAK, *map(os.fspath, command)]
    run = partial(subprocess.check_output, arguments)
    seconds, kibibytes = timed(run, 1)
    return seconds, int(kibibytes) * 1024 / 1e6
