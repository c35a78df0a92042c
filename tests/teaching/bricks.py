"""Sections 9 and 10: bricks, with colour, corrections, rounding and holes. All is in float64."""

import numpy as np

from teaching.exact import read_exact
from teaching.fields import Fields
from teaching.levels import read_integers
from teaching.stream import CORRECTION, Stream
from teaching.tiles import read_plane

EXACT, TILES, FLAT, MODEL = range(4)


def read_brick(payload, variable, shapes, modelled):
    """`shapes` has each plane's part of the brick, and `modelled` any model's values there."""
    fields, dtype = Fields(payload), variable.dtype
    method = fields.varint()
    if method == EXACT:
        return [read_exact(fields.blob(), shape, dtype) for shape in shapes]
    flags = fields.varint()
    samples = fields.samples(dtype, 3 * len(shapes)).reshape(-1, 3).astype(np.float64)
    extrema, centres = samples[:, :2], samples[:, 2]
    step = 2 ** (fields.signed() / 512) if method == TILES else None
    holes = [fields.blob() if flags & 4 else b"" for _ in shapes]
    tolerance = fields.real() if flags & 8 else 0
    stream = Stream(fields.rest()) if method == TILES or tolerance else None

    if method == TILES:
        planes = [read_plane(stream, shape, bool(flags & 1)) for shape in shapes]
        if variable.colour.startswith("RGB"):
            planes[:3] = to_rgb(*planes[:3])
        planes = [plane * step + centre for plane, centre in zip(planes, centres, strict=True)]
    elif method == FLAT:
        planes = list(map(np.full, shapes, centres))
    else:
        planes = modelled

    results = []
    for values, (minimum, maximum), coded_holes in zip(planes, extrema, holes, strict=True):
        if tolerance:
            levels = read_integers(stream, values.shape, CORRECTION)
            values = np.clip(values, minimum, maximum) + 2 * tolerance * levels
        results.append(to_samples(values, minimum, maximum, variable))
        if coded_holes:
            restore_holes(results[-1], coded_holes)
    if stream:
        stream.finish()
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


def restore_holes(samples, data):
    fields, unsigned = Fields(data), np.dtype(f"<u{samples.itemsize}")
    marker = fields.samples(unsigned, 1)
    bits = read_exact(fields.rest(), samples.shape, unsigned)
    samples.view(unsigned)[bits != marker] = bits[bits != marker]
