"""An MRC file as a source."""

import math
from pathlib import Path

import numpy as np

from tensorzip.core.dataset import Description, Variable
from tensorzip.formats import opaque
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.content import Content
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import FileSource
from tensorzip.formats.mrc.header import BYTES, RGB, SIZE, Header

IMAGE, VOLUME = "image", "volume"
"""The names of a stack's first axis."""
_OWN_SUFFIXES = (".mrc", ".mrcs", ".ccp4")
_STACK_SUFFIXES = (".mrcs", ".st", ".ali")


def recognises(path: Path) -> bool:
    """Source maps, Philips scans and Ada's library files have the other suffixes too."""
    if _suffix(path) in _OWN_SUFFIXES:
        return True
    try:
        return Header.parse(Content.of(path).head(SIZE)).is_credible
    except ValueError:
        return False


def read(path: Path, options: ReadOptions) -> FileSource:
    content = Content.of(path)
    with checks.reading("the MRC header"), content.open() as stream:
        header = Header.parse(stream.read(SIZE))
    if header.obstacle:
        why, bits = header.obstacle
        size = math.prod(header.shape) * bits // 8
        content.check_holds(header.data_offset, (size,), np.dtype("u1"))
        return opaque.carried(path, why)
    if why := checks.obstacle(header.shape, header.dtype):
        return opaque.carried(path, why)
    is_in_doubt = header.mode == BYTES and header.has_signed_bytes is None
    variable = Variable(
        header.shape,
        checks.native(header.dtype),
        _axes(header, path),
        fastest_first=True,
        colour="RGB" * (header.mode == RGB),
        exact=is_in_doubt,
    )
    source = content.source(Description("mrc", (variable,)), header.data_offset, header.dtype)
    if is_in_doubt:
        source.notes = ["it is kept exactly, as its header does not tell if its bytes have a sign"]
    return source


def is_stack_name(path: Path) -> bool:
    return _suffix(path) in _STACK_SUFFIXES


def _suffix(path: Path) -> str:
    return (path if names.packing_of(path.name) == "raw" else Path(path.stem)).suffix.lower()


def _axes(header: Header, path: Path) -> tuple[str, ...]:
    """Old tomograms have the space group of an image stack too, but a cell of their full depth."""
    axes = ["xyz"[axis] for axis in header.axis_order]
    is_stack = is_stack_name(path) or header.numbers("ispg", "mz") == (0, 1)
    if is_stack and axes[2] == "z" and not header.is_volume_stack:
        axes[2] = IMAGE
    return (*axes, VOLUME)[: len(header.shape)][::-1]
