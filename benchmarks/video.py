"""File sizes and processor time beside x264, x265, AV1 and VVC, at equal measured PSNR.

    python benchmarks/video.py FOLDER [--time] [--efforts fast default] [--only vid_taxi]
    python benchmarks/video.py --colour CLIP ...

The arrays are those that video_peer_sizes.csv names: the luma of clips, and 8-bit volumes that the
peers coded slice by slice. Its sizes are from ffmpeg 9.0.2, each read off the line through the two
nearest runs. x265 had x264's options, and video_peers.py has those of the others.
"""

import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from measuring import EFFORTS, arrays_in, folder_parser, header, row, timed
from peers import rows_of
from scores import add_our_sizes, print_scores
from video_colour import print_colour
from video_peers import LIVE, NAMES, RECORDED, seconds_near

import tensorzip

cpu_timed = partial(timed, repeats=1, clock=time.process_time)


def clips_in(options):
    """Give each selected array with its rows of recorded sizes."""
    recorded = partial(rows_of, RECORDED)
    return ((array, recorded(name)) for name, array in arrays_in(options, recorded))


def print_sizes(options):
    header("Array", "dB", *options.efforts, *NAMES.values())
    measured = []
    for array, rows in clips_in(options):
        for each in rows:
            add_our_sizes(each, array, options.efforts, NAMES)
        measured += rows
    for column in ("array", "group"):
        print()
        print_scores(measured, options.efforts, NAMES, by=column)


def print_times(options):
    print("\nOur processor time to encode over each peer's, and to decode in ns a sample\n")
    header("Array", "dB", "Effort", "Seconds", *LIVE, "Decode")
    figures = defaultdict(list)
    for array, rows in clips_in(options):
        middle = rows[len(rows) // 2]
        name, level = middle["array"], middle["psnr"]
        peers = [seconds_near(codec, array, level) for codec in LIVE.values()]
        row(name, level, "", "", *("{:.2f} s at {:.1f} dB".format(*each) for each in peers), "")
        for effort in options.efforts:
            seconds, data = cpu_timed(partial(tensorzip.compress, array, psnr=level, effort=effort))
            decoding = cpu_timed(partial(tensorzip.decompress, data))[0] / array.size * 1e9
            own = [*(seconds / theirs for theirs, _ in peers), decoding]
            figures[middle["group"], effort].append(own)
            row(name, level, effort, f"{seconds:.2f}", *time_cells(*own))
    print()
    header("Geometric mean", "Effort", *LIVE, "Decode")
    for key, rows in figures.items():
        row(*key, *time_cells(*map(geometric_mean, zip(*rows, strict=True))))


def time_cells(*figures):
    *ratios, decoding = figures
    return *(f"{ratio:.2f}×" for ratio in ratios), f"{decoding:.1f}"


def main():
    parser = folder_parser(__doc__, required=False)
    parser.add_argument("--efforts", nargs="+", choices=EFFORTS[1:], default=EFFORTS[1:])
    parser.add_argument("--time", action="store_true", help="also time the peers, which run now")
    parser.add_argument("--colour", nargs="+", type=Path, metavar="CLIP", help="video files")
    options = parser.parse_args()
    if not options.folder and (options.time or not options.colour):
        parser.error("give a folder of arrays, or only --colour")
    if options.folder:
        print_sizes(options)
    if options.time:
        print_times(options)
    if options.colour:
        print()
        print_colour(options.colour)


if __name__ == "__main__":
    main()
