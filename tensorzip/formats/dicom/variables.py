"""A stack as variables: its samples, and the bits beside them if those hold anything."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tensorzip.core.dataset import Variable
from tensorzip.formats.common.sources import SlabStream, from_frames
from tensorzip.formats.dicom.members import spare_bits_name
from tensorzip.formats.dicom.pixels import Layout
from tensorzip.formats.dicom.stacks import Stack

_MOST_FILL_VALUES = 16


class Stacked(NamedTuple):
    layout: Layout
    variables: list[Variable]
    samples: list[SlabStream]
    rescales_differ: bool


def stacked(stack: Stack) -> Stacked:
    image, (layout, has_spare_bits) = stack.first, _with_spare_bits(stack)
    is_rgb = image.photometric == "RGB" and layout.samples == 3
    sides = layout.shape[:2] if is_rgb else layout.shape
    plain = Variable(
        stack.shape + sides,
        layout.dtype,
        stack.axes + ("y", "x", "samples")[: len(sides)],
        stack.name,
        fastest_first=True,
        colour="RGB" if is_rgb else "",
        exact=image.is_exact,
    )
    rescales = {f.rescale or (1.0, 0.0) for each in stack.images.values() for f in each.frames}
    # An error that is small enough under the steepest slope is so under all.
    scale, offset = max(rescales, key=lambda rescale: (abs(rescale[0]), rescale))
    variable = replace(plain, scale=scale, offset=offset, units=image.units, **_padding(stack))
    variables, samples = [variable], [from_frames(partial(_samples, stack))]
    if has_spare_bits:
        name = spare_bits_name(stack.name)
        variables.append(replace(plain, dtype=layout.cell_dtype, name=name, exact=True))
        samples.append(from_frames(partial(_spare_bits, stack, layout)))
    return Stacked(layout, variables, samples, len(rescales) > 1)


def _cells(stack: Stack) -> Iterator[np.ndarray]:
    for path, frames in groupby(stack.frames, lambda frame: frame[0]):
        image = stack.images[path]
        with open(path, "rb") as file:
            yield from (image.layout.read(file, image.start, number) for _, number in frames)


def _samples(stack: Stack) -> Iterator[np.ndarray]:
    return map(stack.first.layout.samples_in, _cells(stack))


def _spare_bits(stack: Stack, layout: Layout) -> Iterator[np.ndarray]:
    return (cells ^ layout.cells_of(layout.samples_in(cells)) for cells in _cells(stack))


def _with_spare_bits(stack: Stack) -> tuple[Layout, bool]:
    """The layout that explains the most cells, and whether it leaves any, as overlays do."""
    layout = stack.first.layout

    def unexplained(candidate: Layout) -> int:
        return int(sum(map(np.count_nonzero, _spare_bits(stack, candidate))))

    if layout.stored == layout.allocated or not (count := unexplained(layout)):
        return layout, False
    other = layout._replace(extends_sign=False)
    if layout.kind == "i" and (fewer := unexplained(other)) < count:
        return other, fewer > 0
    return layout, True


def _padding(stack: Stack) -> dict[str, Any]:
    """The fields of a variable that keep its padding, and keep other samples out of it."""
    ranges = {image.padding for image in stack.images.values()} - {()}
    is_float = stack.first.layout.kind == "f"
    if all(low == high for low, high in ranges) and len(ranges) <= _MOST_FILL_VALUES:
        return {"fill_values": tuple(sorted(low for low, _ in ranges))}
    low, high = min(each[0] for each in ranges), max(each[1] for each in ranges)
    sides = np.array([((each < low).any(), (each > high).any()) for each in _samples(stack)])
    has_lower, has_higher = sides[:, 0].any(), sides[:, 1].any()
    if has_lower and has_higher:
        if is_float or high - low >= _MOST_FILL_VALUES:
            return {"exact": True}
        return {"fill_values": tuple(map(float, range(int(low), int(high) + 1)))}
    dtype = stack.first.layout.dtype
    limits: Any = np.finfo(dtype) if is_float else np.iinfo(dtype)
    edge, end = (low, limits.min) if has_lower else (high, limits.max)
    nearest = np.nextafter(dtype.type(edge), end) if is_float else edge + (-1 if has_lower else 1)
    return {"valid_range": tuple(sorted((float(nearest), float(end))))}
