"""Train the entropy coder's tables for lifted bricks, and write them beside the kernels.

    python benchmarks/train_lifted_priors.py FOLDER

The tables are part of the format: new ones need a new format version and new golden files.
The mix is random crops of the folder's 8-bit clips, `vid_*.npy`, some of them turned on their side.
"""

import argparse
from pathlib import Path

import numpy as np
from train_priors import ROUNDS, as_priors, weighted

from tensorzip.codec import streams
from tensorzip.codec.brick import tiles
from tensorzip.codec.brick.forecast import log_step_of
from tensorzip.codec.brick.motion import MotionPlan
from tensorzip.codec.brick.samples import BrickSamples, CodingParameters
from tensorzip.codec.kernels import entropy, tables
from tensorzip.codec.motion.effort import MOTION_EFFORTS
from tensorzip.core.dataset import Variable
from tensorzip.core.versions import CURRENT
from tensorzip.parallel.workers import one_blas_thread

CROP = (33, 144, 192)
JOBS = (("default", 6), ("default", 12), ("default", 24), ("fast", 10), ("max", 16))
"""An effort and a nominal step."""


def crop(clip, rng):
    starts = rng.integers(0, np.maximum(np.subtract(clip.shape, CROP), 0) + 1)
    part = clip[tuple(map(slice, starts, starts + CROP))]
    return np.ascontiguousarray(part.swapaxes(1, 2) if rng.random() < 0.3 else part)


def tally_of(clip, effort, step):
    """The symbols of one brick, or none if it is not lifted."""
    motion = MOTION_EFFORTS[effort]
    parameters = CodingParameters(Variable(clip.shape, clip.dtype), motion.still, motion=motion)
    plan = MotionPlan(BrickSamples((clip,), parameters), log_step_of(step, 1))
    entropy.TALLY = tally = np.zeros(tables.PRIORS_SHAPE, np.uintc)
    if plan.drift_factor > 1:
        tiles.write(plan, plan.log_step)
    entropy.TALLY = None
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    clips = list(map(np.load, sorted(parser.parse_args().folder.glob("vid_*.npy"))))
    rng = np.random.default_rng(0)
    for _ in range(ROUNDS):
        with one_blas_thread():
            tallies = [tally_of(crop(clip, rng), *job) for clip in clips for job in JOBS]
        counts = as_priors(sum(map(weighted, tallies)))
        np.savetxt(streams.PRIORS_FOLDER / CURRENT.lifted_priors, counts, "%d")
        streams.load_priors.cache_clear()


if __name__ == "__main__":
    main()
