"""The brick method that adds holes and corrections to the values of a model record."""

import numpy as np

from tensorzip.codec.brick import residual
from tensorzip.codec.brick.header import BrickHeader
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick
from tensorzip.core.binary import Parser, require

METHOD = 3


def write(samples: BrickSamples, model: list[np.ndarray], drift: float) -> CodedBrick:
    if not samples.approximable:
        return samples.exact
    header = BrickHeader(
        samples.extrema, samples.centres, double=samples.parameters.bound is not None
    )
    values: list[np.ndarray] = [plane.astype(header.work) for plane in model]
    return residual.write(samples, METHOD, header, values, drift=drift)


def read(parser: Parser, request: BrickRequest) -> None:
    header = BrickHeader.parse(parser, request)
    reader = residual.open_stream(parser, header, request)
    require(request.model is not None, "a brick needs a model that the file does not have")
    values: list[np.ndarray] = [plane.astype(header.work) for plane in request.model or ()]
    residual.read(header, reader, values, request)
