"""The smallest brick there is: each plane is approximated by its centre."""

import numpy as np

from tensorzip.codec.brick import residual
from tensorzip.codec.brick.header import BrickHeader
from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.brick.samples import BrickSamples, CodedBrick
from tensorzip.codec.distortion import Distortion
from tensorzip.core.binary import Parser
from tensorzip.core.dataset import Planes

METHOD = 2


def write(samples: BrickSamples) -> CodedBrick:
    if not samples.approximable:
        return samples.exact
    header = BrickHeader(samples.extrema, samples.centres)
    return residual.write(samples, METHOD, header, _centres(header, samples.planes))


def size(samples: BrickSamples) -> int:
    """The bytes that `write` gives. Without corrections, no error need be measured to know them."""
    if not samples.approximable or samples.has_guarantee:
        return len(write(samples).data)
    header = BrickHeader(samples.extrema, samples.centres, holes=samples.coded_holes)
    return len(samples.or_exact(CodedBrick(bytes([METHOD]) + header.pack(), Distortion())).data)


def read(parser: Parser, request: BrickRequest) -> None:
    header = BrickHeader.parse(parser, request)
    reader = residual.open_stream(parser, header, request)
    residual.read(header, reader, _centres(header, request.outs), request)


def _centres(header: BrickHeader, like: Planes) -> list[np.ndarray]:
    pairs = zip(like, header.centres, strict=True)
    return [np.full(plane.shape, centre, header.work) for plane, centre in pairs]
