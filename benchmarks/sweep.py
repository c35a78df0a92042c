"""Checks `tensorzip sweep` against real encodes: python benchmarks/sweep.py FOLDER_OF_NPY."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import timed

import tensorzip
from tensorzip.analysis.sweep import sweep
from tensorzip.api import array_source
from tensorzip.parallel.workers import Workers

# Other programs on the machine disturb processor time least.
cpu_timed = partial(timed, repeats=1, clock=time.process_time)


def check(path: Path, every: int, ranks: bool) -> None:
    array = np.ascontiguousarray(np.load(path))
    encode_time, default = cpu_timed(lambda: tensorzip.compress(array))
    sweep_time, result = cpu_timed(lambda: sweep(array_source(array), Workers())[0])
    noise = f"{result.noise_psnr:.1f} dB" if result.noise_psnr else "none"
    print(f"{path.stem}: {sweep_time / encode_time:.1f} default encodes, noise floor {noise}")
    off = result.default.size / len(default) - 1
    print(f"  default {len(default):10,} bytes  estimate {off:+6.1%}")
    for point in result.points[::every]:
        size = len(tensorzip.compress(array, psnr=point.psnr))
        line = f"  {point.psnr:3} dB  {size:10,} bytes  estimate {point.size / size - 1:+6.1%}"
        if ranks and point.ranks:
            reached = tensorzip.stats(tensorzip.compress(array, ranks=point.ranks))["psnr"]
            line += f"  ranks {point.ranks} give {(reached or np.inf) - point.psnr:+.2f} dB"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", help="a pattern for the names of the arrays")
    parser.add_argument("--every", type=int, default=1, help="check only every Nth PSNR")
    parser.add_argument("--no-ranks", action="store_true", help="check only the sizes")
    arguments = parser.parse_args()
    # Imports would otherwise be charged to the first array.
    sweep(array_source(np.random.default_rng(0).random((8, 8, 8))), Workers())
    for path in sorted(arguments.folder.glob(f"{arguments.only}.npy")):
        check(path, arguments.every, not arguments.no_ranks)


if __name__ == "__main__":
    main()
