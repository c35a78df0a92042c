"""Entropy-coded streams, each of which starts from the priors of its format version."""

from functools import cache
from pathlib import Path

import numpy as np

from tensorzip.codec.kernels.entropy import Reader, Writer
from tensorzip.codec.kernels.tables import Priors
from tensorzip.core.versions import CURRENT, Version

PRIORS_FOLDER = Path(__file__).with_name("kernels")


def new_writer() -> Writer:
    return Writer(load_priors(CURRENT.priors))


def new_reader(data: bytes, version: Version) -> Reader:
    return Reader(data, load_priors(version.priors))


@cache
def load_priors(name: str) -> Priors:
    return Priors(np.loadtxt(PRIORS_FOLDER / name, np.uint32))
