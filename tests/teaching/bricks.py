"""Sections 9 and 10: bricks, with colour, corrections, rounding and holes. All is in float64."""

import copy
import math

import numpy as np

from teaching.bands import read_bands
from teaching.container import box_shape, grid, plane_box
from teaching.exact import read_exact
from teaching.fields import Fields
from teaching.filters import filtered, read_filter
from teaching.grids import read_grid
from teaching.levels import read_integers
from teaching.stream import CORRECTION, SCALAR, Stream
from teaching.tiles import folded, read_plane

EXACT, TILES, FLAT, MODEL, LOGARITHMIC, MOTION, EXACT_CELLS, GRID = range(8)


def read_brick(payload, variable, shapes, modelled):
    """`shapes` has each plane's part of the brick, and `modelled` any model's values there."""
    fields, dtype = Fields(payload), variable.dtype
    method = fields.varint()
    if method == EXACT:
        return [read_exact(fields.blob(), shape, dtype) for shape in shapes]
    if method == EXACT_CELLS:
        return read_exact_cells(fields, variable, shapes)
    if method == LOGARITHMIC:
        return read_logarithmic(fields, variable, shapes)
    flags = fields.varint()
    samples = fields.samples(dtype, 3 * len(shapes)).reshape(-1, 3).astype(np.float64)
    extrema, centres = samples[:, :2], samples[:, 2]
    step = 2 ** (fields.signed() / 512) if method in (TILES, MOTION, GRID) else None
    holes = [fields.blob() if flags & 4 else b"" for _ in shapes]
    tolerance = fields.real() if flags & 8 else 0
    scalings = [
        read_scaling(fields, shape) if flags & 16 else (1, centre)
        for shape, centre in zip(shapes, centres, strict=True)
    ]
    exceptions = [fields.blob() if flags & 32 else b"" for _ in shapes]
    filters = [read_filter(fields) if flags & 64 else None for _ in shapes]
    if method == MOTION:
        planes = read_bands(fields, variable, shapes, bool(flags & 1))
    if method == GRID:
        planes = [read_grid(fields.blob(), shape) for shape in shapes]
    stream = Stream(fields.rest()) if method == TILES or tolerance else None
    assert not fields.rest()
    if method == TILES:
        planes = [read_plane(stream, shape, bool(flags & 1)) for shape in shapes]

    if step:
        if variable.colour.startswith("RGB"):
            planes[:3] = to_rgb(*planes[:3])
        for index, found in enumerate(filters):
            if found:
                clamped = np.clip(planes[index], *(extrema[index] - centres[index]) / step)
                planes[index] = filtered(clamped, *found)
        planes = [
            p * step * scales + offsets
            for p, (scales, offsets) in zip(planes, scalings, strict=True)
        ]
    elif method == FLAT:
        planes = list(map(np.full, shapes, centres))
    else:
        planes = modelled

    results = []
    for values, (minimum, maximum), *exact in zip(planes, extrema, holes, exceptions, strict=True):
        if tolerance:
            levels = read_integers(stream, folded(values.shape), CORRECTION).reshape(values.shape)
            values = np.clip(values, minimum, maximum) + 2 * tolerance * levels
        results.append(to_samples(values, minimum, maximum, variable))
        restore(results[-1], *exact)
    if stream:
        stream.finish()
    return results


def read_exact_cells(fields, variable, shapes):
    planes = [np.zeros(shape, variable.dtype) for shape in shapes]
    for cell in grid(shapes[0], fields.varints(len(shapes[0])), shapes[0]):
        arrays = Fields(fields.blob())
        for plane, steps in zip(planes, variable.plane_steps, strict=True):
            box = plane_box(cell, steps)
            plane[box] = read_exact(arrays.blob(), box_shape(box), plane.dtype)
    return planes


def read_scaling(fields, shape):
    """The scales and the offsets, each in a shape that broadcasts to the plane."""
    count, main = fields.varints(2)
    scales = {}
    for _ in range(count):
        axis, length = fields.varints(2)
        codes = read_exact(fields.blob(), (length,), np.dtype("<i2"))
        scales[axis] = 2 ** (codes / 32).reshape(
            [-1 if n == axis else 1 for n in range(len(shape))]
        )
    levels = read_exact(fields.blob(), (scales[main].size,), np.dtype("<i8"))
    return math.prod(scales.values()), (levels.reshape(scales[main].shape) + 0.5) * scales[main]


def read_logarithmic(fields, variable, shapes):
    inner = copy.copy(variable)
    inner.dtype, inner.fill_values = np.dtype(f"<f{fields.varint()}"), []
    logs = read_brick(fields.blob(), inner, shapes, None)
    extrema = fields.samples(variable.dtype, 2 * len(shapes)).reshape(-1, 2).astype(np.float64)
    results = []
    for plane, (minimum, maximum) in zip(logs, extrema, strict=True):
        signs = np.where(read_exact(fields.blob(), plane.shape, np.dtype(bool)), -1, 1)
        values = signs * 2 ** plane.astype(np.float64) - variable.offset / variable.scale
        results.append(to_samples(values, minimum, maximum, variable))
        restore(results[-1], fields.blob(), fields.blob())
    return results


def to_rgb(p, q, r):
    p, q, r = p / np.sqrt(3), q / np.sqrt(2), r / np.sqrt(6)
    return p + q + r, p - 2 * r, p - q + r


def to_samples(values, minimum, maximum, variable):
    dtype, is_float = variable.dtype, variable.dtype.kind == "f"
    values = np.clip(values, float(minimum), float(maximum))
    samples = (values if is_float else np.rint(values)).astype(dtype)
    with np.errstate(over="ignore"):
        fills = [dtype.type(fill) if is_float else fill for fill in variable.fill_values]
    for fill in sorted(fill for fill in fills if minimum < fill < maximum):
        samples[samples == fill] = np.nextafter(fill, dtype.type(maximum)) if is_float else fill + 1
    return samples


def restore(samples, holes, exceptions):
    if holes:
        restore_holes(samples, holes)
    if exceptions:
        fields = Fields(exceptions)
        count, stream = fields.varint(), Stream(fields.blob())
        places = np.cumsum(read_integers(stream, (count,), SCALAR) + 1) - 1
        stream.finish()
        samples.flat[places] = read_exact(fields.rest(), (count,), samples.dtype)


def restore_holes(samples, data):
    fields, unsigned = Fields(data), np.dtype(f"<u{samples.itemsize}")
    marker = fields.samples(unsigned, 1)
    bits = read_exact(fields.rest(), samples.shape, unsigned)
    samples.view(unsigned)[bits != marker] = bits[bits != marker]
