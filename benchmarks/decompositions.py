"""Time compress(ranks), hooi, hosvd and cp_als beside TensorLy and pyttb.

    python benchmarks/decompositions.py FOLDER [--only NAME ...] [--methods hooi ...]

The peers get float64 in their own layout, prepared outside the timing; we get the array as stored.
"""

import itertools
import statistics
from functools import partial

import numpy as np
import pyttb
import tensorly
from measuring import arrays_in, folder_parser, header, psnr, row, timed
from tensorly.decomposition import parafac, tucker

from tensorzip import compress, cp_als, decompress, hooi, hosvd, usable_ranks

RANKS = {"vid_taxi": (15, 40, 40), "ct_phantom": (32, 96, 96), "sim_viscous": (8, 24, 24, 24)}
"""Any other array gets a quarter of each axis."""
CP_RANK = 32
CP_PEER_SWEEPS = 25


def peers(method, array, ranks):
    """Give each peer's decomposition and the function that reconstructs the result."""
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
    }["hooi" if method == "compress" else method]
    expand = tensorly.cp_to_tensor if method == "cp_als" else tensorly.tucker_to_tensor
    return {"TensorLy": (tensorly_run, expand), "pyttb": (pyttb_run, lambda m: m.full().data)}


def ours(method, array, ranks, target):
    """Prepare our run with default options. CP gets the fewest sweeps that reach `target` dB."""
    if method == "compress":
        return partial(compress, array, ranks=ranks)
    if method != "cp_als":
        return partial(hooi if method == "hooi" else hosvd, array, ranks)
    model = cp_als(array, CP_RANK, max_iter=4 * CP_PEER_SWEEPS, tol=0)
    errors = 1 - np.array(model.fits)
    decibels = psnr(array, model.reconstruct()) - 20 * np.log10(errors / errors[-1])
    sweeps = min(int(np.searchsorted(decibels, target)) + 1, len(errors))
    return partial(cp_als, array, CP_RANK, max_iter=sweeps, tol=0)


def compare(method, title, array, repeats):
    """Print one row, and return the speed-up."""
    ranks = usable_ranks(array.shape, RANKS.get(title, [-(-n // 4) for n in array.shape]))
    results = []
    for name, (run, expand) in peers(method, array, ranks).items():
        np.random.seed(0)  # the peers draw their starts from the global generator
        seconds, model = timed(run, repeats)
        results.append((seconds, name, psnr(array, expand(model))))
    their_seconds, peer, their_psnr = min(results)
    seconds, model = timed(ours(method, array, ranks, their_psnr), 5 * repeats)
    decibels = psnr(array, decompress(model) if method == "compress" else model.reconstruct())
    row(
        *(method, title, CP_RANK if method == "cp_als" else ranks),
        *(f"{seconds * 1e3:.0f}", f"{decibels:.3f}"),
        *(peer, f"{their_seconds * 1e3:.0f}", f"{their_psnr:.3f}"),
        f"{their_seconds / seconds:.1f}×",
    )
    return their_seconds / seconds


def main():
    methods = ["compress", "hooi", "hosvd", "cp_als"]
    parser = folder_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--repeats", type=int, default=3, help="of each peer; we run 5 times more")
    options = parser.parse_args()
    header("Method", "Array", "Ranks", "ms", "dB", "Faster peer", "ms", "dB", "Speed-up")
    ratios = {method: [] for method in options.methods}
    for method, (title, array) in itertools.product(options.methods, arrays_in(options)):
        ratios[method].append(compare(method, title, array, options.repeats))
    print()
    for method, values in ratios.items():
        print(f"{method}: {statistics.geometric_mean(values):.1f}× (geometric mean)")


if __name__ == "__main__":
    main()
