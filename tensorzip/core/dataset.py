"""What formats, the codec and the container agree on: variables, slabs and sources."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from tensorzip.core.geometry import Geometry
from tensorzip.core.regions import Box, Region, Shape, box_shape, grid_boxes, whole
from tensorzip.errors import ArgumentError, listing

Planes = tuple[np.ndarray, ...]

SLAB_BYTES = 16 << 20
UNKNOWN_LENGTH = 0
OPAQUE, CONTENT = "opaque", "content"
"""The format of a source that is carried as it is, and the attachment that holds its bytes."""
COLOURS = ("", "YA", "YUV", "YUVA", "RGB", "RGBA")

T = TypeVar("T")


@dataclass(frozen=True)
class Variable:
    """An array of 1 to 32 axes, slowest first as the file stores it, in one or more planes."""

    shape: Shape
    """The first plane's shape. `shape[0]` is UNKNOWN_LENGTH for a stream that has not ended."""
    dtype: np.dtype
    """The samples are always in this machine's byte order."""
    axes: tuple[str, ...] = ()
    """A name for each axis, or nothing for numbered axes."""
    name: str = ""
    fastest_first: bool = False
    """Its users list ranks and regions in reverse, as in width,height,frames."""
    transposed: bool = False
    """Its users' arrays are the transpose of the stored one, as with NIfTI or Fortran order."""
    colour: str = ""
    """One of COLOURS: a letter for each plane, or nothing for a single plane."""
    subsampling: tuple[int, int] = (1, 1)
    """The planes U and V are 1, 2 or 4 times coarser along each of the last two axes."""
    bits: int = 0
    """The depth that the source declares, which sets the peak of the PSNR; 0 if it has none."""
    video: bool = False
    """The first axis is time, and the last two are a picture."""
    for_viewing: bool = False
    """It is a video in YUV, or one that was coded lossily. A .tzp does not keep this."""
    units: str = ""
    """The units of the values that users see, if the source names them."""
    fill_values: tuple[float, ...] = ()
    """Stored values that mean "missing"."""
    valid_range: tuple[float, ...] = ()
    """The least and the greatest stored value that is data. Any beyond them means "missing" too."""
    scale: float = 1.0
    offset: float = 0.0
    """Users see `stored * scale + offset`."""
    exact: bool = False
    """It is kept bit for bit whatever the target, as coordinates and flags are."""
    region: Region = ()
    """The part of the stored variable that a partial decode gave; nothing for the whole of it.

    A writer corrects geometry, names and times by it.
    """
    uncropped_shape: Shape = ()
    """The shape that `region` lies in. Only `cropped` sets the two."""

    @property
    def full_shape(self) -> Shape:
        """The shape that the source file had, before any crop or downsampling."""
        return self.uncropped_shape or self.shape

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def is_invalid(self, samples: np.ndarray) -> np.ndarray:
        """Where samples lie outside the valid range."""
        low, high = np.array(self.valid_range or (-np.inf, np.inf))
        return (samples < low) | (samples > high)

    @property
    def plane_steps(self) -> tuple[Shape, ...]:
        """For each plane and axis, how many samples of the first plane one sample covers."""
        full = (1,) * len(self.shape)
        return tuple(
            full[:-2] + self.subsampling if letter in "UV" else full
            for letter in self.colour or "Y"
        )

    def plane_boxes(self, box: Box) -> tuple[Box, ...]:
        """The part of each plane that covers `box` of the first plane."""
        if not self.colour:
            return (box,)
        return tuple(
            tuple(slice(s.start // n, -(-s.stop // n)) for s, n in zip(box, steps, strict=True))
            for steps in self.plane_steps
        )

    def can_be_cut(self, shape: Shape, cell: Shape) -> bool:
        """Whether cells of a box of this `shape` leave its chroma samples whole."""
        sides = zip(cell, shape, max(self.plane_steps), strict=True)
        return all(side >= length or side % step == 0 for side, length, step in sides)

    @property
    def plane_shapes(self) -> tuple[Shape, ...]:
        return tuple(box_shape(box) for box in self.plane_boxes(whole(self.shape)))

    @property
    def samples(self) -> int:
        return sum(math.prod(shape) for shape in self.plane_shapes)

    @property
    def nbytes(self) -> int:
        return self.samples * self.dtype.itemsize

    def empty_planes(self) -> Planes:
        return tuple(np.empty(shape, self.dtype) for shape in self.plane_shapes)

    def with_length(self, length: int) -> Self:
        """The same variable with another length along the first axis."""
        return replace(self, shape=(length, *self.shape[1:]))

    def cropped(self, region: Region) -> Self:
        """The variable that a decode of `region` gives."""
        if region == tuple(map(range, self.shape)):
            return self
        return replace(
            self, shape=tuple(map(len, region)), region=region, uncropped_shape=self.shape
        )

    def permuted(self, order: Sequence[int]) -> Self:
        """The variable with its axes in another order, as `numpy.transpose` takes it."""

        def permute(values: tuple[T, ...]) -> tuple[T, ...]:
            return values and tuple(values[axis] for axis in order)

        full = replace(self, shape=permute(self.full_shape), axes=permute(self.axes))
        return full.cropped(permute(self.region)) if self.region else full

    @property
    def axis_names(self) -> tuple[str, ...]:
        """A name or a number for each axis, in the order in which users list them."""
        return self.listed(self.axes) or tuple(f"axis{n}" for n in range(len(self.shape)))

    def listed(self, values: Sequence[T]) -> tuple[T, ...]:
        """Turn one value per axis from stored order to the order that users list, or back."""
        return tuple(reversed(values) if self.fastest_first else values)


@dataclass(frozen=True)
class Description:
    """Everything about a source but its samples and attachments."""

    format: str
    variables: tuple[Variable, ...]
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Small JSON values that the format needs to write the file again; nothing for defaults."""
    name: str = ""
    """The source's file name, without a folder."""
    size: int = 0
    """The source's bytes on disk; 0 when it has none."""

    @property
    def is_opaque(self) -> bool:
        """Whether the source is carried as it is, with no variables."""
        return self.format == OPAQUE


class Slab(NamedTuple):
    """A piece of a variable that is contiguous in C order.

    It is whole frames (steps of the first axis) unless one frame is larger than SLAB_BYTES.
    With three or more axes it always spans the last two.
    """

    box: Box
    planes: Planes


class BoxReader(Protocol):
    """Reads any box of one plane, from any thread. It pickles, so that it can go to a cluster."""

    def __getitem__(self, box: Box, /) -> np.ndarray: ...


class BoxWriter(Protocol):
    """Takes any box of one plane, in any order and from any thread."""

    def __setitem__(self, box: Box, values: np.ndarray, /) -> None: ...


class Alteration(NamedTuple):
    """How a variable was coded with loss."""

    ratio: float
    """Its raw bytes over its coded ones."""
    fingerprint: str
    """It is the same in every decode that gives the same samples, and differs for another loss."""


class SharedWriter(BoxWriter, Protocol):
    """A writer that pickles, so that other machines which have its folder can write boxes too."""

    @property
    def folder(self) -> Path: ...

    @property
    def cell(self) -> Shape:
        """Each box must be whole cells of this shape, unless it is empty."""

    def begin(self) -> None:
        """Prepare for other writers."""

    def write_apart(self, box: Box, values: np.ndarray) -> Any:
        """Write and sync a box from another process, and return what is left for `finish`."""

    def finish(self, rest: Any) -> None: ...


class Source:
    """Samples and their description: an input file, or the decoded content of a .tzp.

    A subclass overrides `slabs`, or `readers` where any box can be read cheaply, or both.
    """

    description: Description
    notes: Sequence[str] = ()
    """What the user should be told, such as what cannot be kept. `attachments` completes them."""
    frames_hint: int = 0
    """An estimate of the length of a variable whose length is unknown; 0 if there is none."""
    carried_geometry: Geometry | None = None
    """The geometry that a conversion brought along from another format."""
    carried_arrays: Sequence[tuple[str, np.ndarray]] = ()
    """The named arrays that a conversion brought along, which are too small to be variables."""
    was_lossy: bool = False
    """Its file was coded with loss, and so is far smaller than its exact samples can be made."""
    is_one_quantity: bool = False
    """All its data have the same units, as the levels of a pyramid do."""
    lossless_by_default: bool = False
    """With no target it is kept exactly, as medical records must be."""
    altered: bool = False
    """Its samples may differ from the original's, so a stored maximum or checksum may be false."""
    loss: str = ""
    """One line on how its samples were coded with loss, for a file's history; else nothing."""

    def alteration(self, index: int) -> Alteration | None:
        """How a variable differs from the original's, or None if it is exact."""
        return None

    def readers(self, index: int) -> tuple[BoxReader, ...] | None:
        """Random access to each plane of a variable, or None if it only reads in order."""
        return None

    def slabs(self, index: int) -> Iterator[Slab]:
        """A variable from start to end. The arrays stay valid, and must not be written to."""
        variable, readers = self.description.variables[index], self.readers(index)
        assert readers is not None, "a source overrides readers or slabs"
        for box in slab_boxes(variable):
            yield Slab(box, read_box(variable, readers, box))

    def fill(self, index: int, writer: BoxWriter) -> None:
        """Put a variable of one plane into `writer`. A decoder's workers do so themselves."""
        for box, (plane,) in self.slabs(index):
            writer[box] = plane

    def offer(self, index: int, writer: SharedWriter) -> bool:
        """Let a cluster write a variable of one plane. If it does not, nothing is written."""
        return False

    def attachments(self) -> Mapping[str, BinaryIO]:
        """Named byte streams kept exactly, such as headers, timestamps or audio.

        For a variable of unknown length, call this after its slabs have ended.
        """
        return {}

    def close(self) -> None:
        """Release files and processes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ArraySource(Source):
    """A source whose variables are arrays, or anything else that reads boxes."""

    def __init__(self, description: Description, *variables: tuple[BoxReader, ...]) -> None:
        self.description = description
        self._variables = variables

    def readers(self, index: int) -> tuple[BoxReader, ...]:
        return self._variables[index]


def slab_boxes(variable: Variable, limit: int = SLAB_BYTES) -> Iterator[Box]:
    """The boxes of slabs of about `limit` bytes."""
    shape, axis = variable.shape, 0
    step_bytes = variable.nbytes // shape[0]
    while step_bytes > limit and axis < len(shape) - 3:
        axis += 1
        step_bytes //= shape[axis]
    return grid_boxes(shape, (1,) * axis + (max(1, limit // step_bytes),) + shape[axis + 1 :])


def read_box(variable: Variable, readers: Sequence[BoxReader], box: Box) -> Planes:
    """Each plane's part of `box`, as arrays of the variable's dtype."""
    return tuple(
        np.asarray(reader[part], variable.dtype)
        for reader, part in zip(readers, variable.plane_boxes(box), strict=True)
    )


def find_variable(names: Sequence[str], wanted: str, offered: Sequence[str] | None = None) -> int:
    """The index of the name that is `wanted`, either in full or without its groups.

    If there is none, the error lists the `offered` names, or else all.
    """
    name = wanted.lstrip("/")
    found = [i for i, each in enumerate(names) if each == name] or [
        i for i, each in enumerate(names) if each.rpartition("/")[2] == name
    ]
    if len(found) != 1:
        cause = "several variables are" if found else "no variable is"
        offered = names if offered is None else offered
        choices = listing([names[i] for i in found] or filter(None, offered), 12)
        fix = f"give --variable one of: {choices}" if choices else "leave out --variable"
        raise ArgumentError(f"{cause} named {wanted}; {fix}")
    return found[0]
