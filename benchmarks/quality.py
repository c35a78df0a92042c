"""File sizes at equal measured PSNR, beside the peers, with rate-distortion plots.

    python benchmarks/quality.py FOLDER [--plot curves.png]

An array that peer_sizes.csv names is compared with the sizes recorded there. For any other, SPERR,
SZ3 and zfp run now. A score is the geometric mean of the peer's bytes over ours. Arrays named
vid_* are left to video.py.
"""

import math

from measuring import EFFORTS, arrays_in, folder_parser, header, is_volume
from peers import LIVE, NAMES, Peer, recorded_rows
from scores import add_our_sizes, print_scores


def measure(name, array, efforts):
    rows = recorded_rows(name, array)
    for each in rows:
        for peer in (peer for peer in LIVE if peer not in each):
            each[peer] = round(Peer(peer, array).setting_for(each["psnr"])[1])
        add_our_sizes(each, array, efforts, NAMES)
    return rows


def plot(results, efforts, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    columns = min(4, len(results))
    lines = math.ceil(len(results) / columns)
    figure = Figure(figsize=(3.2 * columns, 2.6 * lines + 0.5), layout="constrained")
    legend, ours = {}, "default" if "default" in efforts else efforts[0]
    for index, (name, (samples, rows)) in enumerate(results.items(), 1):
        axes = figure.add_subplot(lines, columns, index, title=name, xscale="log")
        for colour, key in enumerate((*NAMES, ours)):
            if key in rows[0]:
                style = (
                    {"color": "black", "linewidth": 2.2} if key == ours else {"color": f"C{colour}"}
                )
                rates = [8 * each[key] / samples for each in rows]
                (line,) = axes.plot(
                    rates, [each["psnr"] for each in rows], "o-", markersize=3, **style
                )
                legend[NAMES.get(key, "tensorzip")] = line
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    figure.supxlabel("Bits per sample (further left is smaller)")
    figure.supylabel("PSNR, dB")
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=len(legend))
    figure.savefig(path, dpi=80)


def main():
    parser = folder_parser(__doc__)
    parser.add_argument("--efforts", nargs="+", choices=EFFORTS, default=EFFORTS)
    parser.add_argument("--plot", help="where to write the curves")
    options = parser.parse_args()
    header("Array", "dB", *options.efforts, *NAMES.values())
    results = {
        name: (array.size, measure(name, array, options.efforts))
        for name, array in arrays_in(options, is_volume)
    }
    print()
    print_scores([each for _, rows in results.values() for each in rows], options.efforts, NAMES)
    if options.plot:
        plot(results, options.efforts, options.plot)


if __name__ == "__main__":
    main()
