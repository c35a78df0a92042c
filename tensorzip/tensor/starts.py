"""The factors that the iterations start from."""

import math
from collections.abc import Iterable

import numpy as np

from tensorzip.core.arguments import INITS, Init, check_choice, checked_integer, checked_number
from tensorzip.core.regions import Shape
from tensorzip.tensor.arrays import Array, beside, limits, sum_of_squares
from tensorzip.tensor.hosvd import truncate
from tensorzip.tensor.measurement import Measurement
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.subspace import leading_singular_vectors, orthonormal

FIBRES_PER_RANK = 24
FEWEST_FIBRES = 1024
SAMPLE_ENERGY = (0.7, 1.4)
"""A sample whose estimate of the energy is off by more than this has missed something."""
ITERATIONS = 2


def check_options(init: Init, max_iter: int, tol: float, seed: int) -> None:
    check_choice("init", init, INITS)
    checked_integer("max_iter", max_iter, 1)
    checked_number("tol", tol, may_be_zero=True)
    checked_integer("seed", seed, 0)


def sample_counts(
    operand: Operand, ranks: Shape, modes: Iterable[int], init: Init
) -> dict[int, int]:
    """Say how many fibres the start of each of `modes` needs, or nothing if a sample cannot pay."""
    shape, most = operand.shape, limits(operand.like).kept // 4
    counts = {
        mode: min(max(FEWEST_FIBRES, FIBRES_PER_RANK * ranks[mode]), most // shape[mode])
        for mode in modes
        if mode < operand.plane_axes
    }
    pays = all(
        2 * ranks[mode] <= count <= math.prod(shape) // shape[mode] // 2
        for mode, count in counts.items()
    )
    return counts if init == "hosvd" and pays else {}


def starting_factors(
    measured: Measurement, ranks: Shape, modes: list[int], init: Init, seed: int
) -> dict[int, Array]:
    """Return orthonormal factors for `modes`. No rank may be above its axis's length."""
    operand, rng = measured.operand, np.random.default_rng(seed)
    if init == "hosvd" and modes and not _is_representative(measured):
        factors = truncate(operand, ranks)[1]
        return {mode: factors[mode] for mode in modes}

    def start(mode: int) -> Array:
        length, rank = operand.shape[mode], ranks[mode]
        if mode in measured.fibres:
            return leading_singular_vectors(
                operand.wrap(measured.fibres[mode]), 0, rank, ITERATIONS
            ).vectors
        if init == "random":
            columns = rng.random((length, rank))
        elif init == "constant":
            # Equal columns span only one direction; unit vectors supply the others.
            columns = np.eye(length, rank)
            columns[:, 0] = 1
        else:  # also the colour axis of a sampled start, whose fibres cross the planes
            columns = np.cos(np.outer(np.arange(length) + 0.5, np.arange(rank)) * np.pi / length)
        return orthonormal(beside(columns, operand.like))

    return {mode: start(mode) for mode in modes}


def _is_representative(measured: Measurement) -> bool:
    low, high = (bound * measured.energy for bound in SAMPLE_ENERGY)
    energies = [float(sum_of_squares(fibres)) for fibres in measured.fibres.values()]
    return bool(energies) and all(low <= energy <= high for energy in energies)
