"""Entropy-coded streams, each of which starts from the priors of its format version."""

from functools import cache
from pathlib import Path

import numpy as np

from tensorzip.codec.kernels.ans import FixedTables
from tensorzip.codec.kernels.entropy import Reader, Writer
from tensorzip.codec.kernels.tables import PRIORS_SHAPE, Priors
from tensorzip.core.binary import Bytes
from tensorzip.core.versions import CURRENT, Version

PRIORS_FOLDER = Path(__file__).with_name("kernels")


def new_writer(lifted: bool = False) -> Writer:
    """The motion and the bands of a `lifted` brick have priors of their own."""
    return Writer(load_priors(CURRENT.lifted_priors if lifted else CURRENT.priors))


def new_reader(data: Bytes, version: Version, lifted: bool = False) -> Reader:
    return Reader(data, load_priors(version.lifted_priors if lifted else version.priors))


@cache
def load_priors(name: str) -> Priors:
    counts = np.loadtxt(PRIORS_FOLDER / name, np.uint32)
    # Only lifted bricks reach the tables of motion, which come last.
    return Priors(np.pad(counts, ((0, PRIORS_SHAPE[0] - len(counts)), (0, 0)), constant_values=1))


@cache
def load_fixed_tables(name: str) -> FixedTables:
    return FixedTables(np.loadtxt(PRIORS_FOLDER / name, np.intc))
