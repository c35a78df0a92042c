"""Running the decomposition that the settings ask for, on the host or on a GPU."""

from collections.abc import Iterator
from dataclasses import replace

from tensorzip import extras, tensor
from tensorzip.codec.model_record import core_of, with_core
from tensorzip.dataset import Planes, Shape
from tensorzip.errors import ArgumentError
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


def fit_on_gpu(
    operand: tensor.Operand, ranks: Shape, settings: Settings, size: int
) -> tensor.Model:
    cupy = extras.require("cupy", "cuda", "--device cuda")
    try:
        free = cupy.cuda.Device().mem_info[0]
    except RuntimeError as error:
        raise ArgumentError(f"--device cuda found no usable GPU ({error}); leave it out") from error

    def uploaded() -> Iterator[Planes]:
        return (tuple(map(cupy.asarray, planes)) for planes in operand.slabs())

    # What fits on the GPU with room to work crosses the bus only once.
    resident = list(uploaded()) if size < free // 4 else None
    model = fit(
        replace(operand, slabs=lambda: resident or uploaded(), like=cupy.empty(0)), ranks, settings
    )
    return with_core(
        replace(model, factors=tuple(map(cupy.asnumpy, model.factors))),
        cupy.asnumpy(core_of(model)),
    )
