"""The sequentially truncated higher-order SVD (Vannieuwenhoven, Vandebril and Meerbergen)."""

from tensorzip.core.regions import Shape
from tensorzip.tensor.arguments import Ranks, usable_ranks
from tensorzip.tensor.arrays import Array, cast, sum_of_squares
from tensorzip.tensor.fitting import Fits, fit_precisely
from tensorzip.tensor.measurement import Measurement
from tensorzip.tensor.models import TuckerModel
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.subspace import leading_singular_vectors

ITERATIONS = 4
"""An axis that is too long for a full `eigh` gets this many subspace iterations."""


def hosvd(tensor: Array | Operand, ranks: Ranks) -> TuckerModel:
    """Fit a Tucker model in one step for each mode, with no iteration.

    Each factor holds the leading left singular vectors of an unfolding, and the tensor is
    projected on it before the next mode. `ranks` is one number or one for each axis; those that
    cannot be used are lowered.
    """
    operand = Operand.of(tensor)
    usable = usable_ranks(operand.shape, ranks)

    def fit(measured: Measurement) -> TuckerModel:
        core, factors = truncate(measured.operand, usable)
        fits = Fits(measured)
        fits.record(float(sum_of_squares(core)))
        return tucker_model(measured.operand, core, factors, fits)

    return fit_precisely(operand, {}, fit)


def truncate(operand: Operand, ranks: Shape) -> tuple[Array, list[Array]]:
    """Truncate one mode after another, and return the core and the factors."""
    factors: list[Array] = [None] * len(ranks)
    for mode in _order(operand):
        if mode == operand.plane_axes or (mode == 0 and not operand.one_slab):
            operand = operand.wrap(operand.to_array())
        factors[mode] = leading_singular_vectors(operand, mode, ranks[mode], ITERATIONS).vectors
        operand = operand.times_transposes({mode: factors[mode]})
    return operand.to_array(), factors


def tucker_model(operand: Operand, core: Array, factors: list[Array], fits: Fits) -> TuckerModel:
    """Return the model of an operand in the units of its source."""
    core = cast(core, "float64") / operand.scale
    return TuckerModel(core, tuple(factors), fits.values, operand.precision)


def _order(operand: Operand) -> list[int]:
    """Put short axes first, as their Gram matrices are the cheapest.

    Fibres that cross slabs or planes wait until the other modes have made the tensor small.
    """

    def cost(mode: int) -> tuple[bool, bool, int]:
        return mode == operand.plane_axes, mode == 0 and not operand.one_slab, operand.shape[mode]

    return sorted(range(len(operand.shape)), key=cost)
