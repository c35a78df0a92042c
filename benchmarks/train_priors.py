"""Train the entropy coder's built-in tables, and write them to the kernels' priors.txt.

    python benchmarks/train_priors.py FOLDER

The tables are part of the format: new ones need a new format version and new golden files.
The mix is random crops of the folder's arrays, in every orientation, plus synthetic fields.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import tensorzip
from tensorzip.codec import streams
from tensorzip.codec.kernels import entropy, tables
from tensorzip.core.versions import CURRENT

CROP_SAMPLES = (60_000, 900_000)
STRENGTH = 48
"""A prior counts as this many of its less likely symbols."""
COUNT_UNIT = 256
ROUNDS = 2
"""The trellis prices its choices by the tables, so each round trains on the one before."""


def synthetic(rng):
    """Make random fields of several spectral slopes, and nested blobs."""
    for slope in (1.0, 1.8, 2.6):
        shape = (48, 64, 80)
        frequency = np.sqrt(
            sum(np.meshgrid(*(np.fft.fftfreq(n) ** 2 for n in shape), indexing="ij"))
        )
        field = np.fft.ifftn(np.fft.fftn(rng.normal(size=shape)) / (frequency + 0.01) ** slope).real
        yield (field / field.std()).astype(np.float32)
    yield (np.floor(field / field.std()) * 200 + rng.normal(1500, 8, shape)).astype(np.uint16)


def crop(array, rng):
    scale = min((rng.uniform(*CROP_SAMPLES) / array.size) ** (1 / array.ndim), 1)
    sides = [min(n, max(12, round(n * scale * rng.uniform(0.7, 1.4)))) for n in array.shape]
    starts = [rng.integers(0, n - side + 1) for n, side in zip(array.shape, sides, strict=True)]
    cropped = array[tuple(slice(a, a + side) for a, side in zip(starts, sides, strict=True))]
    return np.ascontiguousarray(
        cropped.transpose(rng.permutation(array.ndim)) if rng.random() < 0.3 else cropped
    )


def jobs(array, rng):
    psnrs = (33, 39, 45) if array.dtype == np.uint8 else (42, 50, 60, 75)
    for psnr in psnrs:
        for effort in ("default", "default", "fast"):
            yield crop(array, rng), {"psnr": psnr, "effort": effort}
    yield crop(array, rng), {"psnr": psnrs[0], "effort": "max"}
    yield crop(array, rng), {"ranks": int(rng.integers(6, 40))}
    for share in (1e-2, 1e-3):
        yield crop(array, rng), {"max_error": share * float(np.ptp(array))}
    cropped = crop(array, rng)
    yield cropped, {"lossless": True}
    for levels in (2, 6):
        edges = np.quantile(cropped, np.arange(1, levels) / levels)
        smooth = tensorzip.decompress(tensorzip.compress(cropped, ranks=8))
        yield np.searchsorted(edges, smooth).astype(np.uint8), {"lossless": True}


def train(arrays, rng):
    total = np.zeros(tables.PRIORS_SHAPE)
    for array in arrays:
        for cropped, options in list(jobs(array, rng)):
            entropy.TALLY = tally = np.zeros(tables.PRIORS_SHAPE, np.uintc)
            tensorzip.compress(cropped, threads=1, **options)
            entropy.TALLY = None
            total += weighted(tally)
    return as_priors(total)


def weighted(tally):
    """A long stream soon outgrows its priors, so it counts for less than its length."""
    return tally / np.sqrt(1 + tally.sum(axis=1, keepdims=True) / 100)


def as_priors(total):
    total = total + 0.3 * 0.6 ** np.arange(total.shape[1])
    seen = total.sum(axis=1, keepdims=True)
    shares = total / seen
    weight = np.minimum(
        STRENGTH / np.clip(1 - shares.max(axis=1, keepdims=True), 0.02, 1), seen + 1
    )
    return np.rint(shares * weight * COUNT_UNIT).astype(int) + 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    rng = np.random.default_rng(0)
    arrays = [*map(np.load, sorted(parser.parse_args().folder.glob("*.npy"))), *synthetic(rng)]
    warnings.simplefilter("ignore", tensorzip.TensorzipWarning)
    for _ in range(ROUNDS):
        counts = train(arrays, rng)
        np.savetxt(streams.PRIORS_FOLDER / CURRENT.priors, counts, "%d")
        streams.load_priors.cache_clear()


if __name__ == "__main__":
    main()
