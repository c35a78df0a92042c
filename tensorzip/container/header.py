"""The header: what the source was, and how its variables are cut up."""

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import COLOURS, Description, Variable
from tensorzip.core.regions import Grid, Shape
from tensorzip.core.versions import Version
from tensorzip.errors import DamagedError

DTYPES = tuple(
    map(np.dtype, ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "?"])
)
FASTEST_FIRST, TRANSPOSED, EXACT, NAMED_AXES, SCALED, MODELLED, STILL, UNITS, RANGED, MOVING = (
    1 << bit for bit in range(10)
)
MOST_FILL_VALUES = 64


@dataclass(frozen=True)
class Partition:
    """How a variable is cut up."""

    brick: Shape
    model: Shape = ()
    """The shape that one model covers, if the variable has models. Bricks restart in each."""
    may_move: bool = False
    """Bricks may be far larger, since motion must be followed across them."""

    def bricks(self, shape: Shape) -> Grid:
        return Grid(shape, self.brick, self.model)

    def models(self, shape: Shape) -> Grid:
        return Grid(shape, self.model)

    def check(self, variable: Variable) -> None:
        limits.check_variable(variable)
        if self.may_move:
            require(len(self.brick) == 3 and not self.model, "large bricks that cannot hold motion")
            samples = replace(variable, shape=self.brick).samples
            limits.check(samples, limits.MOVING_BRICK_SAMPLES, "samples in a brick")
        else:
            limits.check(math.prod(self.brick), limits.BRICK_SAMPLES, "samples in a brick")
        most = limits.BRICKS
        if self.model:
            small = limits.SMALL_BRICKS * self.models(variable.shape).count
            most = min(most, small + math.prod(variable.shape) // limits.SMALL_BRICK_SAMPLES)
        limits.check(self.bricks(variable.shape).count, most, "bricks", "use a larger --tile")
        for cell in filter(None, (self.brick, self.model)):
            require(variable.can_be_cut(variable.shape, cell), "a cut through a chroma sample")


def check_brick_count(variables: Sequence[Variable], partitions: Sequence[Partition]) -> None:
    grids = (
        each.bricks(variable.shape) for variable, each in zip(variables, partitions, strict=True)
    )
    limits.check(sum(grid.count for grid in grids), limits.BRICKS, "bricks", "split the file")


@dataclass(frozen=True)
class Header:
    description: Description
    partitions: tuple[Partition, ...]
    """For each variable."""
    settings: str
    """The options of the encode that were not defaults."""

    def pack(self) -> bytes:
        description = self.description
        limits.check(
            len(self.partitions), limits.VARIABLES, "variables", "pick one with --variable"
        )
        check_brick_count(description.variables, self.partitions)
        metadata = json.dumps(description.metadata, separators=(",", ":")).encode()
        parts = [
            *map(binary.text, (description.format, description.name, self.settings)),
            binary.varint(description.size),
            binary.blob(zlib.compress(metadata, 9) if description.metadata else b""),
            binary.varint(len(self.partitions)),
            *map(_pack_variable, description.variables, self.partitions),
        ]
        limits.check(len(metadata) + sum(map(len, parts)), limits.HEADER_BYTES, "bytes of header")
        return b"".join(parts)

    @classmethod
    def parse(cls, data: bytes, version: Version) -> "Header":
        limits.check(len(data), limits.HEADER_BYTES, "bytes of header")
        parser = Parser(data)
        kind, name, settings, size = parser.text(), parser.text(), parser.text(), parser.varint()
        metadata = _parse_metadata(parser.blob())
        count = parser.varint()
        limits.check(count, limits.VARIABLES, "variables")
        entries = [_parse_variable(parser, version) for _ in range(count)]
        variables, partitions = (
            tuple(entry[0] for entry in entries),
            tuple(entry[1] for entry in entries),
        )
        return cls(Description(kind, variables, metadata, name, size), partitions, settings)


def _parse_metadata(data: bytes) -> dict:
    try:
        metadata = json.loads(binary.inflate(data, limits.HEADER_BYTES)) if data else {}
    except (ValueError, RecursionError) as error:
        raise DamagedError("invalid content: the metadata is not JSON") from error
    require(isinstance(metadata, dict), "the metadata is not a JSON object")
    return metadata


def _pack_variable(variable: Variable, partition: Partition) -> bytes:
    partition.check(variable)
    limits.check(len(variable.fill_values), MOST_FILL_VALUES, "fill values")
    scaled = (variable.scale, variable.offset) != (1, 0)
    flags = FASTEST_FIRST * variable.fastest_first | TRANSPOSED * variable.transposed
    flags |= EXACT * variable.exact | NAMED_AXES * bool(variable.axes)
    flags |= SCALED * scaled | MODELLED * bool(partition.model)
    flags |= STILL * (variable.bits > 0 and not variable.video) | UNITS * bool(variable.units)
    flags |= RANGED * bool(variable.valid_range) | MOVING * partition.may_move
    kind = (DTYPES.index(variable.dtype), variable.bits, COLOURS.index(variable.colour))
    return b"".join(
        [
            binary.varints(
                (flags, *kind, *(variable.subsampling if "U" in variable.colour else ()))
            ),
            binary.varints(
                (len(variable.shape), *variable.shape, *partition.brick, *partition.model)
            ),
            *map(binary.text, (variable.name, *variable.axes)),
            binary.varint(len(variable.fill_values)),
            *map(binary.real, variable.fill_values),
            *map(binary.real, (variable.scale, variable.offset) if scaled else ()),
            binary.text(variable.units) if variable.units else b"",
            *map(binary.real, variable.valid_range),
        ]
    )


def _parse_variable(parser: Parser, version: Version) -> tuple[Variable, Partition]:
    flags, dtype = (
        parser.varint((1 << version.variable_flags) - 1),
        DTYPES[parser.varint(len(DTYPES) - 1)],
    )
    bits, colour = parser.varint(8 * dtype.itemsize), COLOURS[parser.varint(len(COLOURS) - 1)]
    subsampling = (parser.varint(), parser.varint()) if "U" in colour else (1, 1)
    require(set(subsampling) <= {1, 2, 4}, "the chroma subsampling")
    axes = parser.varint()
    limits.check(axes, version.axes[-1], "axes")
    require(axes >= (3 if "U" in colour else version.axes[0]), "too few axes")
    shape = tuple(parser.varint(least=min(axis, 1)) for axis in range(axes))
    brick = tuple(parser.varint(least=1) for _ in shape)
    model = tuple(parser.varint(least=1) for _ in shape) if flags & MODELLED else ()
    require(shape[0] or not model, "a model of unknown length")
    name = parser.text()
    names = tuple(parser.text() for _ in shape) if flags & NAMED_AXES else ()
    fill_values = tuple(parser.real() for _ in range(parser.varint(MOST_FILL_VALUES)))
    scale, offset = (parser.finite(), parser.finite()) if flags & SCALED else (1.0, 0.0)
    variable = Variable(
        shape,
        dtype,
        names,
        name,
        fastest_first=bool(flags & FASTEST_FIRST),
        transposed=bool(flags & TRANSPOSED),
        colour=colour,
        subsampling=subsampling,
        bits=bits,
        video=bits > 0 and not flags & STILL,
        units=parser.text() if flags & UNITS else "",
        valid_range=(parser.real(), parser.real()) if flags & RANGED else (),
        fill_values=fill_values,
        scale=scale,
        offset=offset,
        exact=bool(flags & EXACT),
    )
    partition = Partition(brick, model, bool(flags & MOVING))
    partition.check(variable)
    return variable, partition
