"""Running the decomposition that the settings ask for."""

from tensorzip import tensor
from tensorzip.dataset import Shape
from tensorzip.settings import Settings


def fit(operand: tensor.Operand, ranks: Shape, settings: Settings) -> tensor.Model:
    if settings.model == "hosvd":
        return tensor.hosvd(operand, ranks)
    changed = settings.changed()
    options = {
        name: changed[name] for name in ("init", "max_iter", "tol", "seed") if name in changed
    }
    # A short last tile may have fewer ranks than there are blocks.
    blocks = min(settings.blocks, max(ranks[: operand.plane_axes]))
    if settings.model == "cp":
        return tensor.incremental_cp(operand, ranks[0], blocks, **options)
    return tensor.incremental_hooi(operand, ranks, blocks, **options)
