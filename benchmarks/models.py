"""Write the page that compares models, starts and quantisers on the Hamburg Taxi sequence.

python benchmarks/models.py TAXI_FOLDER > docs/models.md
"""

import argparse
from functools import partial

import numpy as np
from measuring import header, psnr, row, timed

import tensorzip
from tensorzip.formats import open_source

PAPER = {(40, 40, 15): (48, 32.1), (30, 20, 10): (112, 28.9)}
INTRODUCTION = """\
# Models, starts and quantisers

A comparison on the Hamburg Taxi sequence (41 frames of 256×191; Karlsruhe image-sequence
collection, H.-H. Nagel). Ranks are width, height, frames. Sizes count the whole file, PSNR is
measured on the decoded frames, and the time is that of `tensorzip.compress` on the
[benchmark machine](performance.md). `python benchmarks/models.py TAXI_FOLDER` writes this page.

The paper is B. Cyganek, "A Framework for Data Representation, Processing, and Dimensionality
Reduction with the Best-Rank Tensor Decomposition", Table 1.
"""
SECTIONS = {
    "Models": [
        {"model": "tucker"},
        {"model": "hosvd"},
        {"blocks": 2},
        {"blocks": 5},
        {"model": "cp", "ranks": (40,)},
        {"model": "cp", "ranks": (80,)},
        {"model": "cp", "ranks": (80,), "blocks": 4},
    ],
    "Starts": [{"init": init} for init in ("hosvd", "random", "dct", "constant")],
    "Quantisers": [
        {"quantizer": "auto"},
        {"quantizer": "fixed"},
        {"quantizer": "fixed", "core_bits": 16, "factor_bits": 8},
        {"quantizer": "fixed", "core_bits": 8, "factor_bits": 8},
        {"quantizer": "log"},
        {"quantizer": "log", "core_bits": 8, "factor_bits": 8},
    ],
    "Tiles instead of one model": [{"psnr": 32.0}, {"ratio": 100}],
}


def measure(frames, options):
    stored = {key: value[::-1] if key == "ranks" else value for key, value in options.items()}
    seconds, data = timed(partial(tensorzip.compress, frames, **stored), 5)
    decibels = psnr(frames, tensorzip.decompress(data))
    flags = f"`{tensorzip.stats(data)['settings']}`"
    if "ranks" in options:
        flags = flags.replace(*(",".join(map(str, each["ranks"])) for each in (stored, options)))
    return (
        flags,
        f"{len(data):,}",
        f"{frames.size / len(data):.0f}:1",
        f"{decibels:.2f}",
        f"{seconds * 1e3:.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds the frames")
    with open_source(parser.parse_args().folder) as source:
        frames = np.concatenate([slab.planes[0] for slab in source.slabs(0)])
    columns = "Options", "Bytes", "Ratio", "PSNR", "ms"
    print(INTRODUCTION + "\n## Beside the paper\n")
    header(*columns, "Paper's ratio", "Paper's PSNR")
    for ranks, (ratio, decibels) in PAPER.items():
        row(*measure(frames, {"ranks": ranks}), f"{ratio}:1", decibels)
    for title, cases in SECTIONS.items():
        print(f"\n## {title}\n")
        header(*columns)
        for options in cases:
            ranks = {} if title.startswith("Tiles") else {"ranks": (40, 40, 15)}
            first, *rest = measure(frames, ranks | options)
            defaults = [
                f"--{k} {v}" for k, v in options.items() if f"--{k.replace('_', '-')}" not in first
            ]
            row(first + "".join(f" (`{each}`)" for each in defaults), *rest)


if __name__ == "__main__":
    main()
