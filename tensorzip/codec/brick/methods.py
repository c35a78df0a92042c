"""The table of brick methods. Each is a module with its number, its `write` and its `read`."""

from collections.abc import Callable

from tensorzip.codec.brick import (
    exact,
    exact_cells,
    flat,
    grid,
    logarithmic,
    motion,
    on_model,
    tiles,
)
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.core.binary import Bytes, Parser
from tensorzip.errors import NewerVersionError

METHODS: dict[int, Callable[[Parser, BrickRequest], None]] = {
    exact.METHOD: exact.read,
    tiles.METHOD: tiles.read,
    flat.METHOD: flat.read,
    on_model.METHOD: on_model.read,
    logarithmic.METHOD: lambda parser, request: logarithmic.read(parser, request, read_brick),
    motion.METHOD: motion.read,
    exact_cells.METHOD: exact_cells.read,
    grid.METHOD: grid.read,
}


def read_brick(data: Bytes, request: BrickRequest) -> None:
    parser = Parser(data)
    method = parser.varint()
    if method >= request.version.brick_methods:
        raise NewerVersionError("a brick uses a method of a later release: upgrade tensorzip")
    METHODS[method](parser, request)
