"""Speed of the Python API beside SZ3, SPERR and zfp, all at the same measured PSNR.

    python benchmarks/speed.py FOLDER

Our time includes finding the step and checking the result. The peers' settings are found first,
outside the timing. Arrays named vid_* are left out.
"""

from collections import defaultdict
from functools import partial
from statistics import geometric_mean

import numpy as np
from measuring import arrays_in, folder_parser, header, is_volume, row, timed
from peers import LIVE, NAMES, Peer, recorded_rows

import tensorzip

ONE_THREAD = "default, one thread"


def coders(array, level, efforts):
    """Give each contender's name, encoder and decoder."""
    for name in LIVE:
        peer = Peer(name, array)
        yield NAMES[name], partial(peer.encode, peer.setting_for(level)[0]), peer.decode
    for effort in efforts:
        yield (
            effort,
            partial(tensorzip.compress, array, psnr=level, effort=effort),
            tensorzip.decompress,
        )
    encode = partial(tensorzip.compress, array, psnr=level, threads=1)
    yield ONE_THREAD, encode, partial(tensorzip.decompress, threads=1)


def matrix_rate():
    """Measure the multiply-adds a second in float32, on all cores."""
    matrix = np.ones((2048, 2048), np.float32)
    return 2048**3 / timed(lambda: matrix @ matrix, 5)[0]


def main():
    parser = folder_parser(__doc__)
    parser.add_argument("--efforts", nargs="+", default=["fast", "default", "max"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    names = [*(NAMES[name] for name in LIVE), *options.efforts, ONE_THREAD]
    print("Million samples a second, encode / decode\n")
    header("Array", "dB", *names)
    speeds = defaultdict(list)
    for name, array in arrays_in(options, is_volume):
        for each in recorded_rows(name, array):
            for coder, encode, decode in coders(array, each["psnr"], options.efforts):
                encoding, data = timed(encode, 1 if coder == "max" else options.repeats)
                decoding, _ = timed(partial(decode, data), options.repeats)
                speeds[coder].append((array.size / encoding / 1e6, array.size / decoding / 1e6))
            row(
                name,
                each["psnr"],
                *("{:.0f} / {:.0f}".format(*speeds[coder][-1]) for coder in names),
            )
    means = {
        coder: [geometric_mean(each) for each in zip(*speeds[coder], strict=True)]
        for coder in names
    }
    print()
    header("Geometric mean", "Encode", "Decode", "Encode / SZ3", "Encode / SPERR", "Decode / SZ3")
    for coder, (encoding, decoding) in means.items():
        ratios = (
            encoding / means["SZ3"][0],
            encoding / means["SPERR"][0],
            decoding / means["SZ3"][1],
        )
        row(coder, f"{encoding:.1f}", f"{decoding:.0f}", *(f"{ratio:.2f}×" for ratio in ratios))
    print(f"\nLarge matrix products: {matrix_rate() / 1e9:.0f} billion multiply-adds a second")


if __name__ == "__main__":
    main()
