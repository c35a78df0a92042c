"""What the benchmarks share: timing, PSNR, tables, and the folder of arrays."""

import argparse
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

EFFORTS = ("fastest", "fast", "default", "max")


def timed_in_turns(runs, repeats=3, clock=time.perf_counter, around=nullcontext):
    """Give each run's best time and last result.

    The runs take turns, so that a busy machine slows them alike. Each happens inside the context
    `around()`, which is not timed.
    """
    best = [(float("inf"), None)] * len(runs)
    for _ in range(repeats):
        for index, run in enumerate(runs):
            with around():
                start = clock()
                result = run()
                best[index] = min(best[index][0], clock() - start), result
    return best


def timed(run, repeats=3, clock=time.perf_counter):
    """Give the best time and the last result of one run."""
    return timed_in_turns([run], repeats, clock)[0]


def value_range(array):
    return float(array.max()) - float(array.min())


def psnr(array, approximation):
    peak = 255 if array.dtype == np.uint8 else value_range(array)
    mse = np.mean(np.square(np.subtract(approximation, array, dtype=np.float64)))
    return 10 * np.log10(peak**2 / mse) if mse else np.inf


def header(*names):
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def folder_parser(doc, required=True):
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    count = None if required else "?"
    parser.add_argument("folder", nargs=count, type=Path, help="holds the .npy arrays")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="file names without .npy")
    return parser


def is_volume(name):
    return not name.startswith("vid_")


def arrays_in(options, wanted=lambda name: True):
    """Give the name and the content of each wanted array that the options select."""
    paths = [path for path in sorted(options.folder.glob("*.npy")) if wanted(path.stem)]
    paths = [path for path in paths if not options.only or path.stem in options.only]
    if not paths:
        raise SystemExit(f"no such .npy arrays in {options.folder}")
    return ((path.stem, np.load(path)) for path in paths)
