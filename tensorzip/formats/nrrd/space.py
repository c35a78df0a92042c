"""The fields of a NRRD header that say where the samples lie in space."""

import math

import nrrd
import numpy as np

from tensorzip.core.dataset import Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.formats.common.geometry import region_grid, unit_named
from tensorzip.formats.common.sources import colour_axis
from tensorzip.formats.nrrd.header import Header, descriptive_header, field_of

_TO_RAS = {
    "right-anterior-superior": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1),
}
_SPACE_NAMES = {"".join(word[0] for word in name.split("-")): name for name in _TO_RAS}


def stored_lines(source: Source) -> list[bytes]:
    """The descriptive lines of the header, corrected for any crop or downsampling."""
    header, variable = descriptive_header(source), source.description.variables[0]
    changed = _region_fields(header, variable) if variable.region else {}
    lines = [line for line in header.lines if field_of(line) not in changed]
    return lines + [f"{name}: {text}".encode() for name, text in changed.items()]


def _region_fields(header: Header, variable: Variable) -> dict[str, str]:
    colour = list(colour_axis(variable))
    centre, step = region_grid(variable)
    centre, step = np.r_[[0] * len(colour), centre], np.r_[[1] * len(colour), step]
    fields = {}
    if "space directions" in header:
        directions = header["space directions"]
        fields["space directions"] = nrrd.format_optional_matrix(directions * step[:, None])
        origin = header.get("space origin", 0) + centre @ np.nan_to_num(directions)
        fields["space origin"] = nrrd.format_vector(origin)
    for name in ("spacings", "thicknesses"):
        if name in header:
            fields[name] = nrrd.format_number_list(header[name] * step)
    low, high = (header.get(f"axis {end}") for end in ("mins", "maxs"))
    if low is not None:
        sizes = np.array([*colour, *variable.shape[::-1]])
        full = np.array([*colour, *variable.full_shape[::-1]])
        # An axis spans its samples' centres if they are nodes, and else their whole cells.
        cell = np.array([kind != "node" for kind in header.get("centerings", [""] * len(full))])
        pitch = header.get("spacings", np.full(len(full), np.nan))
        if high is not None:
            pitch = (high - low) / np.maximum(full - 1 + cell, 1)
        low = low + np.nan_to_num(pitch) * (centre - cell * (step - 1) / 2)
        fields["axis mins"] = nrrd.format_number_list(low)
        if high is not None:
            fields["axis maxs"] = nrrd.format_number_list(low + pitch * step * (sizes - 1 + cell))
    return fields


def geometry(source: Source) -> Geometry | None:
    header, variable = Header(stored_lines(source)), source.description.variables[0]
    spatial = header.spatial_axes(len(variable.shape + colour_axis(variable)))
    padding = (1.0,) * (3 - len(spatial))
    if "space directions" not in header:
        if "spacings" not in header or not spatial:
            return None
        unit = unit_named(header["units"][spatial[0]]) if "units" in header else ""
        return Geometry((*np.abs(header["spacings"][spatial]).tolist(), *padding), unit)
    directions = header["space directions"][spatial]
    unit = unit_named(header.get("space units", [""])[0])
    space = header.get("space", "").lower()
    signs = _TO_RAS.get(_SPACE_NAMES.get(space, space))
    if signs is None or directions.shape != (3, 3):
        return Geometry((*np.linalg.norm(directions, axis=1).tolist(), *padding), unit)
    affine = np.eye(4)
    affine[:3] = np.c_[directions.T, header.get("space origin", np.zeros(3))] * np.c_[list(signs)]
    return Geometry.from_affine(affine, unit or "mm")


def new_lines(variable: Variable, place: Geometry | None) -> list[bytes]:
    count, first = len(variable.shape), len(colour_axis(variable))
    spatial = min(count, 3)
    colour = [f"{variable.colour}-color" if "R" in variable.colour else "vector"] * first
    fields = {"kinds": " ".join(colour + ["domain"] * spatial + ["list"] * (count - spatial))}
    if place and place.affine is not None:
        # ITK and 3D Slicer work in this space.
        space = "left-posterior-superior"
        affine = place.affine[:3] * np.c_[list(_TO_RAS[space])]
        directions = np.full((first + count, 3), math.nan)
        directions[first : first + spatial] = affine.T[:spatial]
        fields["space"] = space
        fields["space directions"] = nrrd.format_optional_matrix(directions)
        fields["space origin"] = nrrd.format_vector(affine[:, 3])
        if place.unit:
            fields["space units"] = " ".join([f'"{place.unit}"'] * 3)
    elif place:
        spacings = [math.nan] * first + [*place.spacing[:spatial]] + [math.nan] * (count - spatial)
        fields["spacings"] = nrrd.format_number_list(np.array(spacings))
        if place.unit:
            fields["units"] = " ".join('""' if s != s else f'"{place.unit}"' for s in spacings)
    return [f"{name}: {text}".encode() for name, text in fields.items()]
