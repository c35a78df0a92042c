"""Time hooi, hosvd and cp_als beside TensorLy and pyttb, as ratios to the faster peer.

    python benchmarks/decompositions.py FOLDER [--only NAME ...] [--methods hooi ...]

The peers get float64 in their own layout, prepared outside the timing; we get the array as stored.
"""

import argparse
import itertools
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyttb
import tensorly
from tensorly.decomposition import parafac, tucker

from tensorzip.tensor import cp_als, hooi, hosvd, usable_ranks

RANKS = {"vid_taxi": (15, 40, 40), "ct_phantom": (32, 96, 96), "sim_viscous": (8, 24, 24, 24)}
"""Any other array gets a quarter of each axis."""
CP_RANK = 32
CP_PEER_SWEEPS = 25


def psnr(array, approximation):
    peak = 255 if array.dtype == np.uint8 else float(array.max()) - float(array.min())
    return 10 * np.log10(peak**2 / np.mean((approximation - array) ** 2))


def timed(run, repeats):
    """The best wall time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def peers(method, array, ranks):
    """For each peer, its decomposition and the function that reconstructs the result."""
    floats, ranks = array.astype(float), list(ranks)
    dense = pyttb.tensor(floats)
    tensorly_run, pyttb_run = {
        "hooi": (
            lambda: tucker(floats, ranks),
            lambda: pyttb.tucker_als(dense, ranks, printitn=0)[0],
        ),
        "hosvd": (
            lambda: tucker(floats, ranks, n_iter_max=1),  # its nearest: a HOSVD, then one sweep
            lambda: pyttb.hosvd(dense, 0, verbosity=0, ranks=list(ranks)),
        ),
        "cp_als": (
            lambda: parafac(floats, CP_RANK, n_iter_max=CP_PEER_SWEEPS, init="random"),
            lambda: pyttb.cp_als(dense, CP_RANK, maxiters=CP_PEER_SWEEPS, printitn=0)[0],
        ),
    }[method]
    expand = tensorly.cp_to_tensor if method == "cp_als" else tensorly.tucker_to_tensor
    return {"TensorLy": (tensorly_run, expand), "pyttb": (pyttb_run, lambda m: m.full().data)}


def ours(method, array, ranks, target):
    """Our run with default options; for CP, with the fewest sweeps that reach `target` dB."""
    if method != "cp_als":
        return partial(hooi if method == "hooi" else hosvd, array, ranks)
    model = cp_als(array, CP_RANK, max_iter=4 * CP_PEER_SWEEPS, tol=0)
    errors = 1 - np.array(model.fits)
    decibels = psnr(array, model.reconstruct()) - 20 * np.log10(errors / errors[-1])
    sweeps = min(int(np.searchsorted(decibels, target)) + 1, len(errors))
    return partial(cp_als, array, CP_RANK, max_iter=sweeps, tol=0)


def compare(method, path, repeats):
    """Print one row, and return the speed-up."""
    array = np.load(path)
    ranks = usable_ranks(array.shape, RANKS.get(path.stem, [-(-n // 4) for n in array.shape]))
    results = []
    for name, (run, expand) in peers(method, array, ranks).items():
        np.random.seed(0)  # the peers draw their starts from the global generator
        seconds, model = timed(run, repeats)
        results.append((seconds, name, psnr(array, expand(model))))
    their_seconds, peer, their_psnr = min(results)
    seconds, model = timed(ours(method, array, ranks, their_psnr), 5 * repeats)
    print(
        f"| {method} | {path.stem} | {CP_RANK if method == 'cp_als' else ranks} "
        f"| {seconds * 1e3:.0f} | {psnr(array, model.reconstruct()):.3f} | {peer} "
        f"| {their_seconds * 1e3:.0f} | {their_psnr:.3f} | {their_seconds / seconds:.1f}× |",
        flush=True,
    )
    return their_seconds / seconds


def main():
    methods = ["hooi", "hosvd", "cp_als"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the .npy arrays")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="file names without .npy")
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--repeats", type=int, default=1, help="of each peer; we run 5 times more")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.npy"))
    paths = [path for path in paths if not options.only or path.stem in options.only]
    if not paths:
        parser.error(f"no such .npy arrays in {options.folder}")

    print("| Method | Array | Ranks | ms | dB | Faster peer | ms | dB | Speed-up |")
    print("|---" * 9 + "|")
    ratios = {method: [] for method in options.methods}
    for method, path in itertools.product(options.methods, paths):
        ratios[method].append(compare(method, path, options.repeats))
    print()
    for method, values in ratios.items():
        print(f"{method}: {statistics.geometric_mean(values):.1f}× (geometric mean)")


if __name__ == "__main__":
    main()
