"""Fits a source to a format other than its own: one variable, its colours, scale and axes."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tensorzip.core.dataset import (
    ArraySource,
    BoxReader,
    BoxWriter,
    Description,
    SharedWriter,
    Slab,
    Source,
    Variable,
)
from tensorzip.core.geometry import Geometry
from tensorzip.core.regions import Box
from tensorzip.errors import DamagedError, OutputError, TensorzipError, listing
from tensorzip.formats import registry, video
from tensorzip.formats.common.arrays import scaled, scaled_values
from tensorzip.formats.common.checks import SAMPLES_HINT, reason
from tensorzip.formats.common.record import Format
from tensorzip.formats.common.sinks import full_size_spool, main_index

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_X_FIRST = (registry.NIFTI, registry.PAIR, registry.MGH, registry.NRRD)
_SPACE_AXES = {"z": 1, "y": 2, "height": 2, "x": 3, "width": 3}


@contextmanager
def converted(
    source: Source, target: Format, scratch: Path | None
) -> Iterator[tuple[Source, list[str]]]:
    """A source that the writer of `target` can take, and notes on what changed.

    A writer gets metadata and attachments only if they are its own format's. Whatever it then
    trips over is reported as damage, since they may come from any .tzp.
    """
    own = source.description.format
    same = own in (target.name, *target.includes)
    notes: list[str] = []
    try:
        # A header may hold any numbers, which then give NaN or infinity in what is written.
        with ExitStack() as cleanup, np.errstate(all="ignore"):
            yield source if same else _fit(source, target, scratch, cleanup, notes), notes
    except (TensorzipError, MemoryError):
        raise
    except Exception as error:
        # A seek to a stored offset that makes no sense fails with EINVAL.
        if isinstance(error, OSError) and (error.errno or 0) > 0 and error.errno != errno.EINVAL:
            raise  # The system's own failure, such as a full disk or a closed pipe.
        # HDF5 gives the system's failure only as text.
        for number in _NO_ROOM:
            if os.strerror(number) in str(error):
                raise OSError(number, os.strerror(number)) from error
        if own == target.name:
            message = f"the stored {own} metadata is not valid ({reason(error)}); {SAMPLES_HINT}"
            raise DamagedError(message) from error
        message = f"this cannot be written as {target.name} ({reason(error)})"
        raise OutputError(f"{message}; choose another format") from error


class _Converted(Source):
    """Some variables of a source without its format's metadata, scaled if `scale` is set."""

    def __init__(self, source: Source, indices: Sequence[int], scale: bool) -> None:
        self._source, self._indices = source, indices
        self._stored = [source.description.variables[index] for index in indices]
        variables = (scaled(v) if scale and v.is_scaled else v for v in self._stored)
        self.description = Description("array", tuple(variables), name=source.description.name)

    def slabs(self, index: int) -> Iterator[Slab]:
        stored, variable = self._stored[index], self.description.variables[index]
        for box, planes in self._source.slabs(self._indices[index]):
            if variable is not stored:
                planes = tuple(
                    scaled_values(plane, stored, stored.scale, stored.offset) for plane in planes
                )
            yield Slab(box, planes)

    def fill(self, index: int, writer: BoxWriter) -> None:
        if self.description.variables[index] is self._stored[index]:
            self._source.fill(self._indices[index], writer)
        else:
            super().fill(index, writer)

    def offer(self, index: int, writer: SharedWriter) -> bool:
        is_as_stored = self.description.variables[index] is self._stored[index]
        return is_as_stored and self._source.offer(self._indices[index], writer)


def _fit(
    source: Source, target: Format, scratch: Path | None, cleanup: ExitStack, notes: list[str]
) -> Source:
    origin = registry.origin_of(source.description)
    if origin.gives_geometry and (adapt := origin.functions().adapt):
        source = adapt(source, target, notes)
        geometry = source.carried_geometry
    else:
        geometry = geometry_of(source) if target.takes_geometry else None
    original, geometry = source.description, geometry if geometry and geometry.is_valid else None
    indices = _choose(source, origin, target, notes)
    first = original.variables[indices[0]]
    if len(first.shape) == 1 and target in (registry.TIFF, registry.IMAGES, registry.PREVIEW):
        raise OutputError("a picture needs two axes, and this array has one; write .npy instead")
    if origin.has_metadata:
        but = " other than geometry" if geometry else ""
        notes.append(f"the {original.format} metadata{but} is not carried over to this format")
    if target.spatial_axes and origin is registry.VIDEO:
        source = video.to_rgb(source)
        if source.description != original:
            notes.append(
                "the frames are as a player shows them (RGB, upright); .npy keeps the exact samples"
            )
    if target.spatial_axes and (order := spatial_order(first)):
        source, indices = _reordered(source, indices[0], order, scratch, cleanup), [0]
        notes.append(f"the axes are now {listing(source.description.variables[0].axes[::-1])}")
    elif target in _X_FIRST and not first.fastest_first:
        notes.append("the last axis became x, so nibabel and pynrrd list the axes in reverse")
    for variable in (original.variables[i] for i in indices if original.variables[i].is_scaled):
        formula = f"stored × {variable.scale:g} + {variable.offset:g}"
        if target.scale == "applied":
            notes.append(f"{variable.name or 'the data'} is written as floats: {formula}")
        elif target.scale == "ignored":
            notes.append(f"these are the stored samples; the real values are {formula}")
    result = _Converted(source, indices, target.scale == "applied")
    result.carried_geometry, result.loss = geometry, source.loss
    if origin is registry.NPZ and target.several_variables:
        from tensorzip.formats import npz

        result.carried_arrays = npz.small_arrays(source, notes)
    return result


def geometry_of(source: Source) -> Geometry | None:
    origin = registry.origin_of(source.description)
    measure = origin.functions().geometry if origin.gives_geometry else None
    geometry = measure(source) if measure else None
    return geometry if geometry and geometry.is_valid else None


def _choose(source: Source, origin: Format, target: Format, notes: list[str]) -> list[int]:
    variables = source.description.variables
    if not variables:
        raise OutputError("it has no compressed array to convert; leave out -o")
    if target.several_variables or len(variables) == 1:
        return list(range(len(variables)))
    data = [index for index, variable in enumerate(variables) if not variable.exact]
    if origin.has_main_variable:
        index = main_index(source)
        notes.append(f"only variable {variables[index].name} is written; --variable picks another")
        return [index]
    if len(data) != 1:
        raise OutputError(
            f"this output holds one array and there are several "
            f"({listing(v.name for v in variables)}); pick one with --variable, "
            "or write a .npz, .h5, .nc or .zarr"
        )
    notes.append(f"only {variables[data[0]].name} is written; .npz, .h5, .nc and .zarr hold all")
    return data


def spatial_order(variable: Variable) -> list[int] | None:
    """The order that makes z, y and x the last axes, if they are named and are not last yet."""
    places = [_SPACE_AXES.get(name.lower(), 0) for name in variable.axes]
    if places == sorted(places) or not {2, 3} <= set(places):
        return None
    return sorted(range(len(places)), key=places.__getitem__)


@dataclass(frozen=True)
class _Permuted:
    array: BoxReader
    order: Sequence[int]

    def __getitem__(self, box: Box) -> np.ndarray:
        stored = tuple(box[axis] for axis in np.argsort(self.order))
        return self.array[stored].transpose(self.order)


def _reordered(
    source: Source, index: int, order: list[int], scratch: Path | None, cleanup: ExitStack
) -> Source:
    variable = source.description.variables[index].permuted(order)
    arrays = cleanup.enter_context(full_size_spool(source, index, scratch)).readers()
    planes = tuple(_Permuted(array, order) for array in arrays)
    return ArraySource(replace(source.description, variables=(variable,)), planes)
