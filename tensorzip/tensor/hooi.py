"""Best-rank Tucker models by higher-order orthogonal iteration (De Lathauwer et al.)."""

from tensorzip.tensor.arguments import Ranks, usable_ranks
from tensorzip.tensor.arrays import Array, Shape, namespace, sum_of_squares
from tensorzip.tensor.fitting import Fits, fit_precisely
from tensorzip.tensor.hosvd import tucker_model
from tensorzip.tensor.models import TuckerModel
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.starts import Init, check_options, sample_counts, starting_factors
from tensorzip.tensor.subspace import leading_subspace
from tensorzip.tensor.survey import Survey

MAX_ITER = 10
TOL = 1e-2
STEPS = 2
"""Of subspace iteration in one update. Few are needed, as the next sweep goes on from there."""


def hooi(
    tensor: Array | Operand,
    ranks: Ranks,
    *,
    init: Init = "hosvd",
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    seed: int = 0,
) -> TuckerModel:
    """The Tucker model of the given ranks with (locally) the least squared error.

    `ranks` is one number or one for each axis; those that cannot be used are lowered. Sweeps
    start from `init` (`seed` drives "random"). They end after `max_iter`, or once the updates
    that follow the first in a sweep remove less than the share `tol` of the error's norm.
    """
    operand = Operand.of(tensor)
    usable = usable_ranks(operand.shape, ranks)
    check_options(init, max_iter, tol, seed)
    order = _order(operand, usable)
    # The first update needs no start, and a square factor changes no other mode's update.
    started = [mode for mode in order[1:] if usable[mode] < operand.shape[mode]]

    def fit(found: Survey) -> TuckerModel:
        factors = starting_factors(found, usable, started, init, seed)
        fits = Fits(found, tol)
        for _ in range(max_iter):
            core, at_first = _sweep(found.operand, factors, usable, order)
            captured = float(sum_of_squares(core))
            fits.record(captured)
            if fits.settled(at_first, captured):
                break
        return tucker_model(found.operand, core, [factors[m] for m in sorted(factors)], fits)

    return fit_precisely(operand, sample_counts(operand, usable, started, init), fit)


def _sweep(
    operand: Operand, factors: dict[int, Array], ranks: Shape, order: list[int]
) -> tuple[Array, float]:
    """Update each factor in place. Returns the core, and its energy after the first update.

    The operand is projected on each new factor for good, so only the first mode reads it whole.
    """
    energies = []
    for done, mode in enumerate(order, 1):
        others = {m: factors[m] for m in order[done:] if ranks[m] < operand.shape[m]}
        small = operand.holding(operand.projected(others))
        factors[mode], energy = leading_subspace(small, mode, ranks[mode], STEPS, factors.get(mode))
        operand = (operand if others else small).shrunk({mode: factors[mode]})
        energies.append(energy)
    return operand.projected({}), float(namespace(operand.like).sum(energies[0]))


def _order(operand: Operand, ranks: Shape) -> list[int]:
    """The most shrinking mode first, and colour last.

    The product along the first axis sums all slabs, so it waits if it is too large to keep.
    """
    order = sorted(range(operand.plane_axes), key=lambda mode: ranks[mode] / operand.shape[mode])
    shrunk = {mode: ranks[mode] for mode in order[: order.index(0) + 1]}
    if not operand.fits_in_memory(shrunk):
        order.sort(key=lambda mode: mode == 0)
    return order + list(range(operand.plane_axes, len(ranks)))
