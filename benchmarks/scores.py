"""Our sizes beside the peers' in rows of equal PSNR, and the scores that the rows add up to.

A score is the geometric mean of the peer's bytes over ours.
"""

import warnings
from collections import defaultdict
from statistics import geometric_mean

from measuring import header, psnr, row

import tensorzip

# A note that the error passes the noise would break up the tables.
warnings.simplefilter("ignore", tensorzip.TensorzipWarning)


def add_our_sizes(sizes, array, efforts, peers):
    """Enter each effort's bytes in a row of sizes, and print the row."""
    for effort in efforts:
        data = tensorzip.compress(array, psnr=sizes["psnr"], effort=effort)
        assert psnr(array, tensorzip.decompress(data)) >= sizes["psnr"]
        sizes[effort] = len(data)
    row(sizes["array"], sizes["psnr"], *(sizes.get(column, "") for column in (*efforts, *peers)))


def print_scores(rows, efforts, peers, by="group"):
    """Print a score against each peer, for each effort and each value of the column `by`."""
    groups = defaultdict(list)
    for each in rows:
        groups[each[by]].append(each)
    header(by.title(), "Effort", *peers.values(), "Worst row against its best peer")
    for group, own in groups.items():
        for effort in efforts:
            ratios = [[each[peer] / each[effort] for each in own if peer in each] for peer in peers]
            scores = (f"{geometric_mean(each):.3f}" if each else "" for each in ratios)
            worst, name, level, peer = min(
                (each[peer] / each[effort], each["array"], each["psnr"], peers[peer])
                for each in own
                for peer in peers
                if peer in each
            )
            row(group, effort, *scores, f"{worst:.2f} ({name}, {level} dB, {peer})")
