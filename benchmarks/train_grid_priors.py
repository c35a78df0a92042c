"""Train the fixed tables of the grid method, and write them beside the kernels.

    python benchmarks/train_grid_priors.py FOLDER

The tables are part of the format: new ones need a new format version and new golden files.
The mix is a random crop of each of the folder's arrays, at steps from coarse to fine.
"""

import math

import numpy as np
from measuring import arrays_in, folder_parser, value_range

from tensorzip.codec import streams
from tensorzip.codec.brick import tiles
from tensorzip.codec.brick.forecast import log_step_of
from tensorzip.codec.brick.grid import GridPlan
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters
from tensorzip.codec.effort import EFFORTS
from tensorzip.codec.kernels import ans
from tensorzip.core.dataset import Variable
from tensorzip.core.versions import CURRENT

CROP_SAMPLES = 1 << 20
STEPS = 2.0 ** -np.arange(3, 16, 1.3)
"""As shares of an array's range."""
RARE = 0.7
"""The last symbols of a table go to its escape if together they earn fewer states than this."""
FEWEST = 300
"""A table that was used less often than this leans on its neighbour."""


def crop(array, rng):
    shape = list(array.shape)
    while math.prod(shape) > CROP_SAMPLES:
        shape[np.argmax(shape)] = max(shape) * 3 // 4
    starts = rng.integers(0, np.subtract(array.shape, shape) + 1)
    return array[tuple(map(slice, starts, starts + shape))].astype(np.float32)


def frequencies(counts):
    """Round to whole states. Each symbol up to the escape, which is the last, gets at least one."""
    shares = counts / counts.sum() * ans.FREQUENCY_SUM
    tails = np.cumsum(shares[::-1])[::-1]
    escape = min(max(np.count_nonzero(tails >= RARE), 1), len(shares) - 1)
    shares = np.append(shares[:escape], tails[escape])
    whole = np.ones(len(shares), int)
    for _ in range(ans.FREQUENCY_SUM - len(shares)):
        whole[np.argmax(shares * np.log1p(1 / whole))] += 1
    return np.pad(whole, (0, len(counts) - len(whole)))


def write_tables(tally, uses):
    rows = []
    for table, counts in enumerate(tally):
        neighbour = rows[-1] if table else 1
        trust = min(uses[table] / FEWEST, 1) ** 2
        own = counts / (counts.sum() or 1) * ans.FREQUENCY_SUM
        rows.append(frequencies(trust * own + (1 - trust) * neighbour))
    np.savetxt(streams.PRIORS_FOLDER / CURRENT.grid_tables, rows, "%d")


def main():
    rng, tally = np.random.default_rng(0), np.zeros(ans.FREQUENCIES_SHAPE, np.longlong)
    weighted, uses = np.zeros(tally.shape), np.zeros(len(tally))
    write_tables(weighted, uses)  # The counts do not depend on the tables.
    ans.count_symbols_in(tally)
    for name, array in arrays_in(folder_parser(__doc__).parse_args()):
        part = crop(array, rng)
        parameters = CodingParameters(Variable(part.shape, part.dtype), EFFORTS["fastest"])
        for step in STEPS * value_range(array):
            if array.dtype.kind != "f" and step < 1:
                break
            tally[:] = 0
            plan = GridPlan(BrickSamples((part,), parameters), log_step_of(step, 1))
            size = len(tiles.write(plan, plan.log_step).data)
            # Every file counts alike, whatever its size. There are more clips than volumes.
            weighted += tally / size * (0.3 if name.startswith("vid_") else 1)
            uses += tally.sum(axis=1)
    write_tables(weighted, uses)


if __name__ == "__main__":
    main()
