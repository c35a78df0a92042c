"""The last stage of every lossy method: correct an approximation, round it, and restore holes."""

import numpy as np

from tensorzip.codec.brick.corrections import (
    correct,
    find_corrections,
    nudged_too_far,
    safe_tolerance,
)
from tensorzip.codec.brick.exceptions import pack_exceptions, restore_exceptions
from tensorzip.codec.brick.header import BrickHeader
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick
from tensorzip.codec.distortion import errors_of
from tensorzip.codec.folding import folded_shape
from tensorzip.codec.holes import restore_holes, storable_fills
from tensorzip.codec.kernels.arrays import read_integers, write_integers
from tensorzip.codec.kernels.entropy import Reader, Writer
from tensorzip.codec.kernels.memory import joined
from tensorzip.codec.rounding import magnitude_of, to_samples
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core.binary import Parser, require
from tensorzip.core.regions import whole


def write(
    samples: BrickSamples,
    method: int,
    header: BrickHeader,
    approximation: list[np.ndarray],
    writer: Writer | None = None,
    drift: float = 0.0,
    body: bytes = b"",
) -> CodedBrick:
    """Finish a brick, or fall back on the exact method. The header and the planes are overwritten.

    `writer` is the brick's stream, if the method has begun it.
    `drift` is how far the approximation may move on another machine.
    `body` is what the method keeps between the header and the stream.
    """
    parameters, header.holes = samples.parameters, samples.coded_holes
    if parameters.bound is not None:
        # A bound far beyond the samples corrects nothing, and its step could overflow.
        bound = min(parameters.bound, 1e6 * magnitude_of(samples.extrema))
        header.tolerance = min(
            safe_tolerance(bound, extrema, parameters.fills, drift, header.work)
            for extrema in samples.extrema
        )
        if header.tolerance < bound / 4:
            return samples.exact
        writer = writer or new_writer()
    errors = []
    for index, (plane, found) in enumerate(zip(samples.planes, approximation, strict=True)):
        values, scale, offset = header.in_source_units(index, found, whole(plane.shape))
        holes, extrema = samples.holes[index], samples.extrema[index]
        if header.tolerance:
            levels = find_corrections(plane, values, extrema, holes, header.tolerance)
            if levels is None:
                return samples.exact
            write_integers(writer, levels.reshape(folded_shape(levels.shape)), "correction")
            correct(values, levels, extrema, header.tolerance)
        decoded = to_samples(values, extrema, parameters.fills, None, scale, offset)
        # Only a guarantee looks at the approximation again.
        spare = None if samples.has_guarantee or not values.flags.c_contiguous else values
        errors.append(errors_of(plane, decoded, holes, header.work, spare))
        exceptions = samples.exceptions(index, values, errors[-1], drift)
        if header.tolerance and len(parameters.fills):
            nudged = nudged_too_far(plane, values, extrema, parameters.fills, bound)
            exceptions = np.union1d(exceptions, nudged)
        if len(exceptions):
            errors[-1].reshape(-1)[exceptions] = 0
        header.exceptions.append(pack_exceptions(plane, exceptions))
    stream = writer.finish() if writer else b""
    coded = CodedBrick(
        joined(bytes([method]), header.pack(), body, stream), samples.distortion(errors)
    )
    if parameters.bound is not None and not coded.distortion.largest <= parameters.bound:
        return samples.exact
    return samples.or_exact(coded)


def open_stream(parser: Parser, header: BrickHeader, request: BrickRequest) -> Reader | None:
    """The stream of a brick in which it holds only the corrections, if there are any."""
    rest = parser.view()
    require(bool(header.tolerance) or not rest, "bytes after the end of a brick")
    return new_reader(rest, request.version) if header.tolerance else None


def read(
    header: BrickHeader,
    reader: Reader | None,
    approximation: list[np.ndarray],
    request: BrickRequest,
) -> None:
    """Turn the approximation of the requested boxes into their samples."""
    variable = request.variable
    fills = storable_fills(variable.fill_values, variable.dtype)
    for index, (found, shape, box, out) in enumerate(
        zip(approximation, request.shapes, request.boxes, request.outs, strict=True)
    ):
        values, scale, offset = header.in_source_units(index, found, box)
        extrema = header.extrema[index]
        if header.tolerance:
            levels = read_integers(reader, folded_shape(shape), "correction").reshape(shape)[box]
            correct(values, levels, extrema, header.tolerance)
        to_samples(values, extrema, fills, out, scale, offset)
        if header.holes and header.holes[index]:
            restore_holes(header.holes[index], shape, box, out, request.version)
        if header.exceptions and header.exceptions[index]:
            restore_exceptions(header.exceptions[index], shape, box, out, request.version)
    if reader:
        reader.finish()
