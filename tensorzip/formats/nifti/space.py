"""The fields of a NIfTI header that say where the samples lie."""

import math
from typing import Any

import numpy as np
from nibabel.affines import from_matvec

from tensorzip.core.dataset import Variable
from tensorzip.core.geometry import Geometry
from tensorzip.formats.common.geometry import MILLIMETRES, region_grid
from tensorzip.formats.nifti import header as headers

_UNITS = {1: "m", 2: "mm", 3: "um"}
_SPACE_UNIT_BITS = 7


def placed(header: Any, variable: Variable, used: list[int]) -> Geometry:
    """Correct the header for a partial decode. `used` has its number for each axis, x first."""
    if variable.region:
        _apply_region(header, variable, used)
    unit = _UNITS.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, "")
    if header["sform_code"]:
        return Geometry.from_affine(header.get_sform(), unit)
    if header["qform_code"]:
        return Geometry.from_affine(_qform(header), unit)
    return Geometry(tuple(abs(float(size)) or 1.0 for size in header["pixdim"][1:4]), unit)


def resize(header: Any, variable: Variable, used: list[int]) -> np.ndarray:
    """Set a region's sizes and spacing. The result maps its indices to the whole file's."""
    centre, step = np.zeros(len(headers.AXES)), np.ones(len(headers.AXES))
    centre[used], step[used] = region_grid(variable)
    sizes = list(headers.sizes(header))
    for axis, length in zip(used, variable.shape[::-1], strict=True):
        sizes[axis] = length
    header["pixdim"][1:] *= step
    header["dim"][1 : len(sizes) + 1] = sizes
    return from_matvec(np.diag(step[:3]), centre[:3])


def _apply_region(header: Any, variable: Variable, used: list[int]) -> None:
    full, to_full = header.copy(), resize(header, variable, used)
    if header["qform_code"]:
        origin = (_qform(full) @ to_full)[:3, 3]
        header["qoffset_x"], header["qoffset_y"], header["qoffset_z"] = origin
    if header["sform_code"]:
        header["srow_x"], header["srow_y"], header["srow_z"], _ = full.get_sform() @ to_full
    elif not header["qform_code"]:
        # With neither form readers centre the volume, which would move a part of it.
        header.set_sform(full.get_base_affine() @ to_full, "aligned")
    if 3 in used:
        header["toffset"] += region_grid(variable)[0][used.index(3)] * full["pixdim"][4]
    if headers.sizes(header)[:3] != headers.sizes(full)[:3]:
        for field in ("slice_code", "slice_start", "slice_end"):
            header[field] = 0


def _qform(header: Any) -> np.ndarray:
    """The qform as the standard reads it: a handedness of 0 means 1, and sizes have no sign."""
    header = header.copy()
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    # Rounding can leave the quaternion longer than 1, which nibabel refuses.
    parts = [f"quatern_{letter}" for letter in "bcd"]
    if (length := math.hypot(*(header[part] for part in parts))) > 1:
        for part in parts:
            header[part] = float(header[part]) / length
    return header.get_qform()


def place_new(header: Any, place: Geometry | None) -> None:
    if place is None:
        return
    unit = place.unit if place.unit in ("", *_UNITS.values()) else "um"
    factor = MILLIMETRES[place.unit] / MILLIMETRES[unit] if unit else 1.0
    header["xyzt_units"] = next((code for code, name in _UNITS.items() if name == unit), 0)
    affine = np.diag([*place.spacing, 1.0]) if place.affine is None else place.affine
    affine = np.diag([factor, factor, factor, 1.0]) @ affine
    header.set_sform(affine, "aligned")
    header["pixdim"][1:4] = [math.hypot(*column) for column in affine.T[:3]]
