"""Running the decomposition that the settings ask for."""

from tensorzip import tensor
from tensorzip.core.regions import Shape
from tensorzip.core.settings import Settings


def fit(operand: tensor.Operand, ranks: Shape, settings: Settings) -> tensor.Model:
    if settings.model == "hosvd":
        return tensor.hosvd(operand, ranks)
    changed = settings.changed()
    options = {
        name: changed[name] for name in ("init", "max_iter", "tol", "seed") if name in changed
    }
    # A model at the edge of the array may have fewer ranks than there are blocks.
    blocks = min(settings.blocks, max(ranks[: operand.plane_axes]))
    if settings.model == "cp":
        return tensor.incremental_cp(operand, ranks[0], blocks, **options)
    return tensor.incremental_hooi(operand, ranks, blocks, **options)
