"""A DICOM source for other formats: its geometry, and one scale for all its slices."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorzip.core.dataset import Slab, Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.errors import OutputError
from tensorzip.formats.common import arrays
from tensorzip.formats.common.geometry import region_grid
from tensorzip.formats.common.record import Format
from tensorzip.formats.common.sinks import main_index
from tensorzip.formats.dicom import members, space
from tensorzip.formats.dicom.headers import stored_header
from tensorzip.formats.dicom.image import Frame, describe

_NEED_A_GRID = ("nifti", "pair", "mgh", "nrrd", "mrc")


class _Frames:
    """What the stored headers say of the frames that a decode of a variable covers."""

    def __init__(self, source: Source, index: int) -> None:
        self.variable = variable = source.description.variables[index]
        found: dict[int, Frame] = {}
        self.is_mosaic = False
        stored = members.Members(source)
        shape = members.stack_shape(variable, stored.layouts[index])
        self.region = (variable.region or tuple(map(range, shape)))[: len(shape)]
        box = tuple(slice(part.start, part.stop) for part in self.region)
        places = np.arange(np.prod(shape, dtype=int)).reshape(shape)[box]
        wanted = set(places.flat)
        for member in stored.images[variable.name]:
            if not wanted.isdisjoint(member.places):
                with stored_header(member) as header:
                    image = describe(header)
                found |= zip(member.places, image.frames, strict=True)
                self.is_mosaic |= image.is_mosaic
        self.shape = np.shape(places)
        self.volumes = [[found[place] for place in row] for row in np.atleast_2d(places)]

    def placed(self) -> space.Placed:
        if self.is_mosaic:
            raise space.Irregular("each image is a mosaic of slices")
        corner, steps = (each[::-1] for each in region_grid(self.variable))
        x, y, z = (len(self.shape) + axis for axis in (1, 0, -1))
        # The first slice that is covered is slice 0 here.
        height, depth = ((steps[z] - 1) / 2, steps[z]) if self.shape else (0.0, 1.0)
        corner, steps = np.array([[corner[x], corner[y], height], [steps[x], steps[y], depth]])
        return space.place(self.volumes, corner, steps)

    def rescales(self) -> np.ndarray:
        """The slopes and the intercepts, each in the shape of the stack."""
        table = np.array([[frame.rescale or (1, 0) for frame in row] for row in self.volumes])
        table = np.moveaxis(table, -1, 0).reshape(2, *self.shape)
        if any(part.step > 1 for part in self.region):
            raise OutputError(
                "slices that differ in slope cannot be averaged; give --downsample a factor for "
                "each axis, with 1 for the slices"
            )
        return table


def geometry(source: Source) -> Geometry | None:
    try:
        return _Frames(source, index).placed().geometry if (index := _main(source)) >= 0 else None
    except space.Irregular:
        return None


def rescales(source: Source) -> np.ndarray:
    """The slopes and the intercepts of the main variable, each with the shape of its stack."""
    return _Frames(source, main_index(source)).rescales()


def _main(source: Source) -> int:
    """The index of the variable that a conversion writes, or -1 if it has no headers."""
    description, index = source.description, main_index(source)
    has_headers = {members.FILES, members.HEADERS, members.OTHERS} <= set(source.attachments())
    is_image = description.variables[index].name in description.metadata["layouts"]
    return index if has_headers and is_image else -1


def adapted(source: Source, target: Format, notes: list[str]) -> Source:
    """The source with the geometry that `target` may take, and with true scales."""
    description = source.description
    if not description.variables:
        raise OutputError("its files were carried as they are, and cannot be converted")
    result, main = _Rescaled(source, target, notes), description.variables[main_index(source)]
    for variable in description.variables if target.several_variables else [main]:
        if count := int(description.metadata.get("carried_images", {}).get(variable.name, 0)):
            notes.append(
                f"{variable.name or 'the series'} lacks the images that were carried as they are "
                f"({count}); for all of it, decode it and run dcm2niix"
            )
    if not target.takes_geometry:
        return result
    stacks = [v for v in description.variables if v.name in description.metadata["layouts"]]
    if target.several_variables and len(stacks) > 1:
        notes.append("each series has a geometry of its own; --variable writes one with it")
    elif (index := _main(source)) < 0:
        notes.append("there are no headers for it, so the output has no orientation or spacing")
    else:
        try:
            result.carried_geometry, remark = _Frames(source, index).placed()
        except space.Irregular as reason:
            remark = f"no affine fits this series, as {reason}"
            if target.name in _NEED_A_GRID:
                fix = "write .npy for the samples alone, or decode it and run dcm2niix"
                raise OutputError(f"{remark}; {fix}") from None
        notes += [remark] * bool(remark)
    return result


class _Rescaled(Source):
    """Variables whose slices differ in slope become floats, unless `target` applies no scale."""

    def __init__(self, source: Source, target: Format, notes: list[str]) -> None:
        self._source, self.loss = source, source.loss
        self._rescales: dict[int, np.ndarray] = {}
        variables = list(source.description.variables)
        differing = source.description.metadata.get("rescales_differ", ())
        for index in range(len(variables)) if target.several_variables else [main_index(source)]:
            variable, name = variables[index], variables[index].name or "the data"
            if variable.name not in differing:
                continue
            if target.scale == "ignored" or _main(source) < 0:
                variables[index] = replace(variable, scale=1.0, offset=0.0, units="")
                notes.append(
                    f"these are the stored samples; each slice of {name} has its own slope"
                )
            else:
                self._rescales[index] = _Frames(source, index).rescales()
                variables[index] = arrays.scaled(variable)
                notes.append(f"{name} is written as floats, each slice under its own slope")
        self.description = replace(source.description, variables=tuple(variables))

    def slabs(self, index: int) -> Iterator[Slab]:
        slabs, stored = self._source.slabs(index), self._source.description.variables[index]
        if index not in self._rescales:
            return slabs
        return (_rescaled(slab, stored, self._rescales[index]) for slab in slabs)


def _rescaled(slab: Slab, stored: Variable, rescales: np.ndarray) -> Slab:
    axes = rescales.ndim - 1
    slope, intercept = (
        each[slab.box[:axes]].reshape(*slab.planes[0].shape[:axes], *[1] * (len(slab.box) - axes))
        for each in rescales
    )
    planes = (arrays.scaled_values(plane, stored, slope, intercept) for plane in slab.planes)
    return Slab(slab.box, tuple(planes))
