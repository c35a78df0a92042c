"""What the benchmarks share: timing, PSNR, tables, and the folder of arrays."""

import argparse
import time
from pathlib import Path

import numpy as np


def timed(run, repeats=3):
    """The best wall time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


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


def folder_parser(doc):
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the .npy arrays")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="file names without .npy")
    return parser


def arrays_in(options):
    """The name and the content of each array that the options select."""
    paths = sorted(options.folder.glob("*.npy"))
    paths = [path for path in paths if not options.only or path.stem in options.only]
    if not paths:
        raise SystemExit(f"no such .npy arrays in {options.folder}")
    return ((path.stem, np.load(path)) for path in paths)
