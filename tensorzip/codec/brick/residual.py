"""The last stage of every lossy method: correct an approximation, round it, and restore holes."""

import math
from dataclasses import replace

import numpy as np

from tensorzip.codec.brick.corrections import correct, find_corrections, safe_tolerance
from tensorzip.codec.brick.header import BrickHeader
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick
from tensorzip.codec.holes import decode_holes, storable_fills
from tensorzip.codec.kernels.arrays import read_integers, write_integers
from tensorzip.codec.kernels.entropy import Reader, Writer
from tensorzip.codec.rounding import magnitude_of, measure, to_samples, total_distortion
from tensorzip.codec.streams import new_reader
from tensorzip.core.binary import Parser


def write(
    samples: BrickSamples,
    method: int,
    header: BrickHeader,
    approximation: list[np.ndarray],
    writer: Writer,
    drift: float = 0.0,
) -> CodedBrick:
    """Finish a brick whose approximation is in `writer`, or fall back on the exact method.

    `drift` is how far the approximation may move on another machine. Its planes are overwritten.
    """
    parameters, header = samples.parameters, replace(header, holes=samples.coded_holes)
    if parameters.bound is not None:
        # A bound far beyond the samples corrects nothing, and its step could overflow.
        bound = min(parameters.bound, 1e6 * magnitude_of(samples.extrema))
        header.tolerance = min(
            safe_tolerance(bound, extrema, parameters.fills, drift, header.work)
            for extrema in samples.extrema
        )
        if header.tolerance < bound / 4:
            return samples.exact
    distortions = []
    for plane, values, holes, extrema in zip(
        samples.planes, approximation, samples.holes, samples.extrema, strict=True
    ):
        if header.tolerance:
            levels = find_corrections(plane, values, extrema, holes, header.tolerance)
            if levels is None:
                return samples.exact
            write_integers(writer, levels, "correction")
            correct(values, levels, extrema, header.tolerance)
        decoded = to_samples(values, extrema, parameters.fills)
        distortions.append(measure(plane, decoded, holes, parameters.unit, header.work))
    data = bytes([method]) + header.pack() + (writer.finish() if header.has_stream else b"")
    return _or_exact(samples, CodedBrick(data, total_distortion(distortions)))


def open_stream(parser: Parser, header: BrickHeader, request: BrickRequest) -> Reader | None:
    return new_reader(parser.rest(), request.version) if header.has_stream else None


def read(
    header: BrickHeader,
    reader: Reader | None,
    approximation: list[np.ndarray],
    request: BrickRequest,
) -> None:
    """Turn the approximation of the requested boxes into their samples."""
    variable = request.variable
    fills = storable_fills(variable.fill_values, variable.dtype)
    for index, (values, shape, box, out) in enumerate(
        zip(approximation, request.shapes, request.boxes, request.outs, strict=True)
    ):
        extrema = header.extrema[index]
        if header.tolerance:
            levels = read_integers(reader, shape, "correction")[box]
            correct(values, levels, extrema, header.tolerance)
        to_samples(values, extrema, fills, out)
        if header.holes and header.holes[index]:
            holes, codes = decode_holes(header.holes[index], shape, out.dtype, request.version)
            np.copyto(out, codes[box], where=holes[box])
    if reader:
        reader.finish()


def _or_exact(samples: BrickSamples, coded: CodedBrick) -> CodedBrick:
    """Near lossless, or with few distinct values, exact samples can be the smaller ones."""
    parameters, (squares, largest, count) = samples.parameters, coded.distortion
    if parameters.bound is not None and not largest <= parameters.bound:
        return samples.exact
    whole = samples.extrema.dtype.kind != "f"
    nearly_exact = whole and math.sqrt(squares / count) * parameters.unit < 0.45
    bulky = 2 * len(coded.data) > sum(plane.nbytes for plane in samples.planes)
    if bulky or (8 * len(coded.data) > count / 8 and (nearly_exact or samples.has_few_values)):
        return min(samples.exact, coded, key=lambda each: len(each.data))
    return coded
