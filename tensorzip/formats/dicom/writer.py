"""Writes the files of a DICOM source: first all headers, and then each frame into its place."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tensorzip.core.dataset import Source, Variable
from tensorzip.errors import OutputError
from tensorzip.formats.common import names
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.sinks import frames_of
from tensorzip.formats.dicom.headers import Crop, Headers, Output
from tensorzip.formats.dicom.members import Member, Members, spare_bits_name, stack_shape
from tensorzip.formats.dicom.pixels import Layout

_OTHER_OUTPUTS = "write .nii.gz, .tif or .npy instead"


class _Started(NamedTuple):
    """A file that lacks only its samples."""

    path: Path
    samples_at: int
    extremes_at: tuple[int | None, ...]


class _Stack:
    """The files of one variable, as far as a decode covers them."""

    def __init__(self, source: Source, index: int, layout: Layout, members: list[Member]) -> None:
        self._source, self._index = source, index
        variable = source.description.variables[index]
        places, rows, columns = _covered(variable, layout)
        self._layout = layout._replace(rows=len(rows), columns=len(columns))
        self._axes = len(variable.shape) - len(stack_shape(variable, layout))
        self._spare = _spare_bits(source, variable)
        self.outputs: list[Output] = []
        targets: dict[int, tuple[str, int]] = {}
        wanted, alteration = set(places), source.alteration(index)
        for member in members:
            if kept := tuple(n for n, place in enumerate(member.places) if place in wanted):
                is_whole = len(kept) == len(member.places) and self._layout == layout
                crop = None if is_whole else Crop(kept, rows, columns)
                self.outputs.append(Output(member, self._layout, alteration, crop))
                targets |= {member.places[n]: (member.name, i) for i, n in enumerate(kept)}
        self._targets = [targets[place] for place in places]

    def fill(self, files: dict[str, _Started]) -> None:
        layout, extremes = self._layout, dict[str, list[int]]()
        for (name, number), (samples, cells) in zip(self._targets, self._frames(), strict=True):
            with open(files[name].path, "r+b") as file:
                layout.write(file, files[name].samples_at, number, cells)
            if files[name].extremes_at and layout.kind != "f":
                extremes.setdefault(name, []).extend((samples.min(), samples.max()))
        for name, found in extremes.items():
            with open(files[name].path, "r+b") as file:
                for at, value in zip(
                    files[name].extremes_at, (min(found), max(found)), strict=True
                ):
                    if at and -(1 << 15) <= value < 1 << 16:
                        file.seek(at)
                        word = (int(value) & 0xFFFF).to_bytes(2, "little")
                        file.write(word[::-1] if layout.big_endian else word)

    def _frames(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        frames = frames_of(self._source, self._axes, self._index)
        if self._spare is None:
            return ((each, self._layout.cells_of(each)) for each in frames)
        pairs = zip(frames, frames_of(self._source, self._axes, self._spare), strict=True)
        return ((each, self._layout.cells_of(each) ^ spare) for each, spare in pairs)


def _covered(variable: Variable, layout: Layout) -> tuple[list[int], range, range]:
    """The places in the stack, the rows and the columns that a decode gives."""
    shape = stack_shape(variable, layout)
    region = variable.region or tuple(map(range, variable.shape))
    rows, columns, *samples = region[len(shape) :]
    if any(part.step > 1 for part in region):
        raise OutputError(f"averaged samples are not written as DICOM; {_OTHER_OUTPUTS}")
    if samples and len(samples[0]) < layout.samples:
        raise OutputError(f"a DICOM pixel needs all its samples; {_OTHER_OUTPUTS}")
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    indices = itertools.product(*region[: len(shape)])
    return [sum(map(int.__mul__, index, steps)) for index in indices], rows, columns


def _spare_bits(source: Source, variable: Variable) -> int | None:
    if variable.name not in source.description.metadata.get("spare_bits", ()):
        return None
    name, known = spare_bits_name(variable.name), [v.name for v in source.description.variables]
    if name not in known:
        raise OutputError(f"these files also need the variable {name}; add --variable {name}")
    return known.index(name)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    description = source.description
    if description.format != "dicom":
        raise OutputError(f"only what was DICOM has the headers for it; {_OTHER_OUTPUTS}")
    members = Members(source)
    stacks = [
        _Stack(source, index, layout, members.images[description.variables[index].name])
        for index, layout in members.layouts.items()
    ]
    outputs = [output for stack in stacks for output in stack.outputs]
    if not outputs and description.variables:
        raise OutputError(f"spare bits alone are no image; {_OTHER_OUTPUTS}")
    is_cut = any(variable.region for variable in description.variables)
    is_whole = not is_cut and len(stacks) == len(members.images)
    is_file = _is_file(source, path, len(outputs))
    others = members.others if is_whole and not is_file else []
    headers = Headers(outputs, others)

    def target(name: str) -> Path:
        if not is_file:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
        return path if is_file else path / name

    files = {each.member.name: _start(target(each.member.name), each, headers) for each in outputs}
    for stack in stacks:
        stack.fill(files)
    for member in others:
        target(member.name).write_bytes(headers.of_other(member))
    for name in members.folders if is_whole and not is_file else ():
        target(name).mkdir(exist_ok=True)
    notes = []
    if any(output.alteration for output in outputs):
        notes.append("the images are marked as lossy, and have new instance UIDs")
    elif any(output.crop for output in outputs):
        notes.append("the images that are cut are marked as derived, and have new instance UIDs")
    if len(others) < len(members.others):
        notes.append("only the images are written, and not the source's other files")
    return notes


def _is_file(source: Source, path: Path, images: int) -> bool:
    """Whether the output is one file, and not a folder."""
    is_named = path.suffix.lower() in names.DICOM_SUFFIXES and path.name != source.description.name
    is_file = is_named or bool(source.description.metadata.get("file"))
    if is_file and images != 1:
        raise OutputError(f"this is {images} DICOM images; leave out the suffix for a folder")
    return is_file


def _start(path: Path, output: Output, headers: Headers) -> _Started:
    head, tail, extremes_at = headers.of_image(output)
    with open(path, "wb") as file:
        file.write(head)
        file.seek(len(head) + output.layout.filled_bytes(output.frame_count))
        file.write(tail)
        file.truncate()
    return _Started(path, len(head), extremes_at)
