"""Speed of the Python API beside SZ3, SPERR and zfp, all at the same measured PSNR.

    python benchmarks/speed.py FOLDER

Our time includes finding the step and checking the result. The peers' settings are found first,
outside the timing. SZ3 and zfp have one thread, as imagecodecs builds them. Arrays named vid_* are
left out.
"""

from collections import defaultdict
from functools import partial
from statistics import geometric_mean

from measuring import EFFORTS, arrays_in, folder_parser, header, is_volume, row, timed
from peers import Peer, recorded_rows

import tensorzip

SMALL = 1_500_000
"""Arrays of fewer samples, about a Zarr chunk's, get a summary of their own."""


def coders(array, level, efforts):
    """Give each contender's name and threads, its encoder and its decoder."""
    for name, title, counts in (
        ("sz3", "SZ3", [1]),
        ("zfp", "zfp", [1]),
        ("sperr", "SPERR", [1, 2]),
    ):
        setting = Peer(name, array).setting_for(level)[0]
        for threads in counts:
            peer = Peer(name, array, threads=threads)
            yield (title, threads), partial(peer.encode, setting), peer.decode
    for effort in efforts:
        for threads in (1, 2):
            encode = partial(tensorzip.compress, array, psnr=level, effort=effort, threads=threads)
            yield (effort, threads), encode, partial(tensorzip.decompress, threads=threads)


def summarise(title, speeds):
    means = {
        coder: [geometric_mean(each) for each in zip(*pairs, strict=True)]
        for coder, pairs in speeds.items()
    }
    print()
    header(title, "Threads", "Encode", "Decode", "Encode / SZ3", "Encode / SPERR", "Decode / SZ3")
    for (name, threads), (encoding, decoding) in means.items():
        ratios = (
            encoding / means["SZ3", 1][0],
            encoding / means["SPERR", threads][0],
            decoding / means["SZ3", 1][1],
        )
        row(name, threads, f"{encoding:.0f}", f"{decoding:.0f}", *(f"{r:.2f}×" for r in ratios))


def main():
    parser = folder_parser(__doc__)
    parser.add_argument("--efforts", nargs="+", choices=EFFORTS, default=EFFORTS[:-1])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    speeds, small_speeds = defaultdict(list), defaultdict(list)
    print("Million samples a second, encode / decode\n")
    for name, array in arrays_in(options, is_volume):
        for each in recorded_rows(name, array):
            found = {}
            for coder, encode, decode in coders(array, each["psnr"], options.efforts):
                encoding, data = timed(encode, 1 if coder[0] == "max" else options.repeats)
                decoding, _ = timed(partial(decode, data), options.repeats)
                found[coder] = array.size / encoding / 1e6, array.size / decoding / 1e6
            if not speeds:
                header("Array", "dB", *("{} × {}".format(*coder) for coder in found))
            row(name, each["psnr"], *("{:.0f} / {:.0f}".format(*pair) for pair in found.values()))
            for table in (speeds, small_speeds) if array.size < SMALL else (speeds,):
                for coder, pair in found.items():
                    table[coder].append(pair)
    summarise("Geometric mean", speeds)
    if small_speeds:
        summarise("Small arrays", small_speeds)


if __name__ == "__main__":
    main()
