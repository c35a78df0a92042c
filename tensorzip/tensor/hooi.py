"""Best-rank Tucker models by higher-order orthogonal iteration (De Lathauwer et al.)."""

from typing import NamedTuple

from tensorzip.core.arguments import Init
from tensorzip.core.regions import Shape
from tensorzip.tensor.arguments import Ranks, usable_ranks
from tensorzip.tensor.arrays import Array, namespace, sum_of_squares
from tensorzip.tensor.fitting import Fits, fit_precisely
from tensorzip.tensor.hosvd import tucker_model
from tensorzip.tensor.models import TuckerModel
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.starts import check_options, sample_counts, starting_factors
from tensorzip.tensor.subspace import leading_subspace
from tensorzip.tensor.survey import Survey

MAX_ITER = 10
TOL = 1e-2
STEPS = 2
"""Of subspace iteration in one update. Few are needed, as the next sweep goes on from there."""
LEAST_COUPLING = 0.1


class _Update(NamedTuple):
    """Energies of the projection on all other factors, and of what the new factor keeps of it."""

    offered: Array
    kept: Array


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
    start from `init` (`seed` drives "random"). They end after `max_iter`, or once the last
    one shows that another would remove less than the share `tol` of the error's norm.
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
            core, updates = _sweep(found.operand, factors, usable, order)
            captured = float(sum_of_squares(core))
            fits.record(captured)
            coupling = _coupling(updates, found.energy - captured)
            if fits.settled(float(updates[0].kept), captured, coupling):
                break
        return tucker_model(found.operand, core, [factors[m] for m in sorted(factors)], fits)

    return fit_precisely(operand, sample_counts(operand, usable, started, init), fit)


def _sweep(
    operand: Operand, factors: dict[int, Array], ranks: Shape, order: list[int]
) -> tuple[Array, list[_Update]]:
    """Update each factor in place, and return the core.

    The operand is projected on each new factor for good, so only the first mode reads it whole.
    """
    updates = []
    for done, mode in enumerate(order, 1):
        others = {m: factors[m] for m in order[done:] if ranks[m] < operand.shape[m]}
        projection = operand.projected(others)
        small = operand.holding(projection)
        factors[mode], kept = leading_subspace(small, mode, ranks[mode], STEPS, factors.get(mode))
        operand = (operand if others else small).shrunk({mode: factors[mode]})
        updates.append(_Update(sum_of_squares(projection), namespace(kept).sum(kept)))
    return operand.projected({}), updates


def _coupling(updates: list[_Update], error: float) -> float:
    """The share of the squared error that lies outside the factors of two or more modes.

    Only through this part does one factor's move call for another's, so where it is small the
    next sweep gains little, however much the last one did.
    """
    alone = float(sum(update.offered - update.kept for update in updates))
    return min(max(1 - alone / error, LEAST_COUPLING), 1.0) if error > 0 else 1.0


def _order(operand: Operand, ranks: Shape) -> list[int]:
    """The most shrinking mode first, and colour last.

    The product along the first axis sums all slabs, so it waits if it is too large to keep.
    """
    order = sorted(range(operand.plane_axes), key=lambda mode: ranks[mode] / operand.shape[mode])
    shrunk = {mode: ranks[mode] for mode in order[: order.index(0) + 1]}
    if not operand.fits_in_memory(shrunk):
        order.sort(key=lambda mode: mode == 0)
    return order + list(range(operand.plane_axes, len(ranks)))
