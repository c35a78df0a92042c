"""The brick method for a relative bound: signs, and a brick of the logarithms of the magnitudes."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensorzip.codec.brick.exceptions import pack_exceptions, restore_exceptions
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick, CodingParameters
from tensorzip.codec.distortion import errors_of
from tensorzip.codec.exact import decode_exact, encode_exact
from tensorzip.codec.holes import fill_smoothly, restore_holes, storable_fills
from tensorzip.codec.rounding import to_samples
from tensorzip.core import binary
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import Planes, Variable
from tensorzip.core.regions import whole
from tensorzip.core.versions import CURRENT

METHOD = 4
BrickReader = Callable[[bytes, BrickRequest], None]
BrickWriter = Callable[[BrickSamples], CodedBrick]
SINGLE_BOUND = 2.0**-12
"""Logarithms with a looser bound than this, in octaves, are kept as float32."""


def write(
    samples: BrickSamples, bound: float, inner: BrickWriter, read_inner: BrickReader
) -> CodedBrick:
    """A brick in which no sample is off by more than `bound` times its magnitude.

    `inner` codes the logarithms to the pointwise bound in their parameters. Zeros must be holes.
    """
    if not samples.approximable:
        return samples.exact
    parameters, variable = samples.parameters, samples.parameters.variable
    with np.errstate(all="ignore"):
        seen = [
            np.add(plane, _shift(variable), dtype=np.float64, order="C") for plane in samples.planes
        ]
        logs = [np.log2(np.abs(values)) for values in seen]
    pairs = list(zip(logs, samples.holes, strict=True))
    least = min(each.min(initial=np.inf, where=True if h is None else ~h) for each, h in pairs)
    if not np.isfinite(least):
        return samples.exact
    # Rounding to the dtype adds half a spacing, and at worst doubles an error.
    dtype = variable.dtype
    rounding = 2.0 ** min(-1 - least, 0) if dtype.kind != "f" else float(np.finfo(dtype).eps) / 2
    octaves = math.log2(1 + 0.999 * min(max(bound - rounding, bound / 2), 1e6))
    kind = np.dtype(np.float32 if octaves > SINGLE_BOUND else np.float64)
    for each, holes in pairs:
        if holes is not None:
            fill_smoothly(each, holes)
    planes = tuple(each.astype(kind) for each in logs)
    inner_parameters = CodingParameters(
        _of_logs(variable, kind),
        parameters.effort,
        bound=octaves,
        motion=parameters.motion,
        exact_cell=parameters.exact_cell,
    )
    coded = inner(BrickSamples(planes, inner_parameters)).data
    shapes = tuple(plane.shape for plane in planes)
    request = BrickRequest(
        inner_parameters.variable, CURRENT, shapes, tuple(map(whole, shapes)), planes
    )
    read_inner(coded, request)
    parts = [bytes([METHOD, kind.itemsize]), binary.blob(coded), binary.samples(samples.extrema)]
    errors = []
    for index, (plane, holes) in enumerate(zip(samples.planes, samples.holes, strict=True)):
        negative = seen[index] < 0 if holes is None else (seen[index] < 0) & ~holes
        decoded = _samples(planes[index], negative, samples.extrema[index], variable)
        errors.append(errors_of(plane, decoded, holes, np.float64))
        with np.errstate(all="ignore"):
            # Subnormal numbers, and neighbours of fill values, can miss the bound.
            wrong = np.abs(errors[-1]) > bound * np.abs(seen[index])
        exceptions = np.flatnonzero(wrong | (decoded == -_shift(variable)) & (errors[-1] != 0))
        errors[-1].reshape(-1)[exceptions] = 0
        fields = (
            encode_exact(negative),
            samples.coded_holes[index],
            pack_exceptions(plane, exceptions),
        )
        parts += map(binary.blob, fields)
    return samples.or_exact(CodedBrick(b"".join(parts), samples.distortion(errors)))


def read(parser: Parser, request: BrickRequest, read_inner: BrickReader) -> None:
    variable, version = request.variable, request.version
    width, coded = parser.varint(), parser.blob()
    require(width in (4, 8) and variable.dtype.kind != "b", "the type of a brick's logarithms")
    require(Parser(coded).varint() != METHOD, "the method of a brick's logarithms")
    logs: Planes = tuple(np.empty(out.shape, f"f{width}") for out in request.outs)
    read_inner(
        coded, replace(request, variable=_of_logs(variable, logs[0].dtype), outs=logs, model=None)
    )
    extrema = parser.samples(variable.dtype, 2 * len(logs)).reshape(-1, 2)
    for index, (shape, box, out) in enumerate(
        zip(request.shapes, request.boxes, request.outs, strict=True)
    ):
        negative = decode_exact(parser.blob(), shape, np.dtype(bool), version)[box]
        out[...] = _samples(logs[index], negative, extrema[index], variable)
        if holes := parser.blob():
            restore_holes(holes, shape, box, out, version)
        if exceptions := parser.blob():
            restore_exceptions(exceptions, shape, box, out, version)


def zero_of(variable: Variable) -> float:
    """The stored value that users see as zero."""
    return -_shift(variable)


def _shift(variable: Variable) -> float:
    return variable.offset / variable.scale if variable.scale else 0.0


def _of_logs(variable: Variable, dtype: np.dtype) -> Variable:
    return replace(
        variable, dtype=dtype, fill_values=(), valid_range=(), bits=0, scale=1.0, offset=0.0
    )


def _samples(
    logs: np.ndarray, negative: np.ndarray, extrema: np.ndarray, variable: Variable
) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = np.exp2(logs, dtype=np.float64)
    np.negative(values, out=values, where=negative)
    values -= _shift(variable)
    return to_samples(values, extrema, storable_fills(variable.fill_values, variable.dtype))
