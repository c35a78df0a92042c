"""The brick method that keeps every bit."""

from tensorzip.codec.brick.request import BrickRequest
from tensorzip.codec.exact import decode_exact, encode_exact
from tensorzip.codec.kernels.memory import joined
from tensorzip.core import binary
from tensorzip.core.binary import Parser
from tensorzip.core.dataset import Planes

METHOD = 0


def write(planes: Planes) -> bytes:
    return joined(bytes([METHOD]), pack(planes))


def pack(planes: Planes) -> bytes:
    return b"".join(binary.blob(encode_exact(plane)) for plane in planes)


def read(parser: Parser, request: BrickRequest) -> None:
    for shape, box, out in zip(request.shapes, request.boxes, request.outs, strict=True):
        out[...] = decode_exact(parser.view(parser.varint()), shape, out.dtype, request.version)[
            box
        ]
