"""A long fuzz run, which `make fuzz` starts through sanitised.py.

FOLDER/current.NUMBER.tzp is the input in hand, so it is what a crash or a hang leaves behind.
`--first NUMBER --count 1` runs it again. Time, memory and output are capped for each input.
"""

import argparse
import faulthandler
import os
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

from fuzz.target import MOST_OUTPUT_BYTES, case, grid_case, motion_case, outcome, writer_case

from tensorzip.codec.kernels import entropy

HANG_SECONDS = 30
MOST_MEGABYTES = 1500


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def run(folder, numbers, make_case):
    outcomes, slowest, started = Counter(), (0.0, 0), time.monotonic()
    for done, number in enumerate(numbers, 1):
        data, action, rng = make_case(number)
        current = folder / f"current.{number}.tzp"
        current.write_bytes(data)
        signal.alarm(HANG_SECONDS)
        before = time.monotonic()
        try:
            outcomes[outcome(data, action, rng, folder)] += 1
        except Exception:
            outcomes["failed"] += 1
            print(f"input {number} fails in {action.__name__}:", traceback.format_exc(), flush=True)
            current.rename(folder / f"failed.{number}.tzp")
        slowest = max(slowest, (time.monotonic() - before, number))
        if peak_megabytes() > MOST_MEGABYTES:
            sys.exit(f"input {number} takes {peak_megabytes()} MB in {action.__name__}")
        current.unlink(missing_ok=True)
        if done % 5000 == 0 or done == len(numbers):
            print(
                f"{done} inputs in {time.monotonic() - started:.0f} s, peak {peak_megabytes()} MB,",
                f"slowest {slowest[0]:.1f} s (input {slowest[1]}): {dict(outcomes)}",
                flush=True,
            )
    return outcomes["failed"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100_000)
    parser.set_defaults(make_case=case)
    only = partial(parser.add_argument, action="store_const", dest="make_case")
    only("--writers", const=writer_case, help="only hostile metadata, to writers")
    only("--motion", const=motion_case, help="only large bricks, and vectors of any length")
    only("--grid", const=grid_case, help="only grids of tiles, and levels of any size")
    arguments = parser.parse_args()
    if os.environ.pop("LD_PRELOAD", None):  # ffmpeg runs without it.
        assert Path(entropy.__file__).is_relative_to(arguments.folder), "these kernels are plain"
    else:  # The sanitiser reserves terabytes, and has a cap of its own.
        resource.setrlimit(resource.RLIMIT_DATA, (2 * MOST_MEGABYTES << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MOST_OUTPUT_BYTES,) * 2)
    faulthandler.register(signal.SIGALRM, chain=True)  # Show where it hangs, and then die of it.
    numbers = range(arguments.first, arguments.first + arguments.count)
    sys.exit(bool(run(arguments.folder, numbers, arguments.make_case)))


if __name__ == "__main__":
    main()
