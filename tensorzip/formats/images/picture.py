"""One PNG, PGM, PPM, BMP or JPEG file as a source."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tensorzip.core.dataset import Description, Source, Variable
from tensorzip.core.regions import Shape
from tensorzip.errors import InputError, OutputError
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.geometry import region_grid
from tensorzip.formats.common.sinks import attachment_bytes, frames_of, main_index
from tensorzip.formats.common.sources import FileSource, colour_axis, from_frames
from tensorzip.formats.images import bmp, netpbm, plain, png
from tensorzip.formats.images.shell import Picture

SHELL = "shell"


def read(path: Path) -> FileSource:
    """`suffix` in the metadata is that of the kind of file which the picture comes back as."""
    what = f"the picture {path.name}"
    with checks.reading(what):
        picture, metadata, notes = _opened(path)
    shape = picture.shape[:2]
    variable = Variable(
        shape,
        checks.checked_dtype(shape, picture.dtype),
        ("height", "width"),
        fastest_first=True,
        colour=plain.colour_of(picture.shape),
        exact=picture.exact,
    )
    suffix = path.suffix.lower()
    is_jpeg = suffix in names.JPEG_SUFFIXES
    if is_jpeg or not (picture.shell or plain.holds(suffix, variable.dtype, variable.colour)):
        notes = [*notes, f"{suffix} pictures come back as PNG, which holds their samples exactly"]
        suffix = ".png"

    def frames() -> Iterator[np.ndarray]:
        with checks.reading(what):
            samples = picture.load()
        if samples.shape != picture.shape:
            raise InputError(f"{path.name} changed while it was read; encode it again")
        yield samples

    description = Description("images", (variable,), {"suffix": suffix, **metadata}, path.name)
    kept = {SHELL: picture.shell} if picture.shell else {}
    return FileSource(description, [from_frames(frames)], kept, notes)


def _opened(path: Path) -> tuple[Picture, dict[str, Any], list[str]]:
    with open(path, "rb") as file:
        head = file.read(len(png.MAGIC))
    picture = None
    if head.startswith(netpbm.MAGIC):
        picture = netpbm.read(path)
    elif head == png.MAGIC:
        picture = png.read(path)
    elif head.startswith(bmp.MAGIC):
        picture = bmp.read(path)
    return (picture, {}, []) if picture else plain.read(path)


def single_shape(variable: Variable, suffix: str) -> Shape:
    """The height and width of a variable that is one slice, across any of its axes."""
    is_frame = math.prod(variable.shape[:-2]) == 1
    shape = variable.shape[-2:] if is_frame else tuple(n for n in variable.shape if n > 1)
    if len(shape) != 2:
        raise OutputError(
            f"a {suffix} file holds one slice; pick one with --region, "
            "or leave out the suffix for a folder"
        )
    return shape


def write(source: Source, path: Path) -> list[str]:
    """Write a source of one picture, into its own shell where the suffix is its own."""
    index = main_index(source)
    variable, suffix = source.description.variables[index], path.suffix.lower()
    shape = single_shape(variable, suffix)
    shell = attachment_bytes(source, SHELL)
    is_own = shell is not None and suffix == source.description.metadata.get("suffix")
    if not is_own and not plain.holds(suffix, variable.dtype, variable.colour):
        kind = f"{variable.colour or 'grey'} {variable.dtype}"
        raise OutputError(f"a {suffix} file cannot hold {kind} samples exactly; use .tif")
    (samples,) = frames_of(source, len(variable.shape), index)
    samples = samples.reshape(shape + colour_axis(variable))
    if shell is None or not is_own:
        plain.write(path, samples, plain.fitted_metadata(source))
        return ["the picture's metadata and any palette are not carried over"] if shell else []
    steps = region_grid(variable)[1][:2]
    if shell.startswith(netpbm.MAGIC):
        netpbm.write(path, samples, shell, source.altered)
    else:
        (png if shell.startswith(png.MAGIC) else bmp).write(path, samples, shell, steps)
    return []
