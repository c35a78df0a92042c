"""Higher-order orthogonal iteration (De Lathauwer, De Moor and Vandewalle, 2000)."""

from typing import NamedTuple

from tensorzip.core.arguments import Init
from tensorzip.core.regions import Shape
from tensorzip.tensor.arguments import Ranks, usable_ranks
from tensorzip.tensor.arrays import Array, namespace, sum_of_squares
from tensorzip.tensor.fitting import Fits, fit_precisely
from tensorzip.tensor.hosvd import tucker_model
from tensorzip.tensor.measurement import Measurement
from tensorzip.tensor.models import TuckerModel
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.partial_product import PartialProduct
from tensorzip.tensor.starts import check_options, sample_counts, starting_factors
from tensorzip.tensor.subspace import leading_singular_vectors

MAX_ITER = 10
TOL = 1e-2
ITERATIONS = 2
"""An update takes few subspace iterations, as the next sweep goes on from where it ends."""
LEAST_COUPLING = 0.1


class _Update(NamedTuple):
    """The energies that the update of a factor sees tell when to stop."""

    offered: Array
    """This is the energy of the tensor times the other factors' transposes."""
    kept: Array
    """The new factor keeps this much of that energy."""

    @classmethod
    def of(cls, product: Operand, energies: Array) -> "_Update":
        return cls(sum_of_squares(product.to_array()), namespace(energies).sum(energies))


def hooi(
    tensor: Array | Operand,
    ranks: Ranks,
    *,
    init: Init = "hosvd",
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    seed: int = 0,
) -> TuckerModel:
    """Fit the Tucker model of the given ranks with (locally) the least squared error.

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

    def fit(measured: Measurement) -> TuckerModel:
        factors = starting_factors(measured, usable, started, init, seed)
        return _iterate(measured, factors, usable, order, max_iter, tol)

    return fit_precisely(operand, sample_counts(operand, usable, started, init), fit)


def _iterate(
    measured: Measurement,
    factors: dict[int, Array],
    ranks: Shape,
    order: list[int],
    max_iter: int,
    tol: float,
) -> TuckerModel:
    """This is the paper's loop.

    For each mode in turn, multiply the tensor by the other factors' transposes, and take the
    leading left singular vectors of that product's unfolding as the mode's new factor.
    """
    fits = Fits(measured, tol)
    for _ in range(max_iter):
        tensor, updates = PartialProduct(measured.operand, ranks, order), []
        for mode in order:
            product = tensor.times_other_transposes(factors, mode)
            factors[mode], energies = leading_singular_vectors(
                product, mode, ranks[mode], ITERATIONS, start=factors.get(mode)
            )
            tensor.absorb(factors[mode], mode)
            updates.append(_Update.of(product, energies))
        core = tensor.core()
        captured = float(sum_of_squares(core))
        fits.record(captured)
        coupling = _coupling(updates, measured.energy - captured)
        if fits.settled(float(updates[0].kept), captured, coupling):
            break
    return tucker_model(measured.operand, core, [factors[m] for m in sorted(factors)], fits)


def _coupling(updates: list[_Update], error: float) -> float:
    """Return the share of the squared error that lies outside the factors of two or more modes.

    Only through this part does one factor's move call for another's, so where it is small the
    next sweep gains little, however much the last one did.
    """
    alone = float(sum(update.offered - update.kept for update in updates))
    return min(max(1 - alone / error, LEAST_COUPLING), 1.0) if error > 0 else 1.0


def _order(operand: Operand, ranks: Shape) -> list[int]:
    """Put the most shrinking mode first, and colour last.

    The product along the first axis sums all slabs, so it waits if it is too large.
    """
    order = sorted(range(operand.plane_axes), key=lambda mode: ranks[mode] / operand.shape[mode])
    shrunk = {mode: ranks[mode] for mode in order[: order.index(0) + 1]}
    waiting = sorted(order, key=lambda mode: mode == 0)
    if operand.first_axis_waits(shrunk, {waiting[0]: ranks[waiting[0]]}):
        order = waiting
    return order + list(range(operand.plane_axes, len(ranks)))
