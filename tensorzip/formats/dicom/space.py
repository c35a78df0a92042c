"""Where a stack's samples lie in the patient, if they lie on a grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorzip.core.geometry import Geometry
from tensorzip.formats.dicom.image import Frame, normal
from tensorzip.formats.dicom.stacks import SAME_PLACE, common_orientation

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_ROUNDING = 0.011
"""Positions are text, often with only two decimals of a millimetre."""
_STRAY_SHARE = 0.01
"""A slice may lie off the grid by this much of a step more."""


class Irregular(Exception):
    """No affine holds for these frames, for the reason given."""


class Placed(NamedTuple):
    geometry: Geometry | None
    remark: str = ""


def place(volumes: Sequence[Sequence[Frame]], corner: np.ndarray, steps: np.ndarray) -> Placed:
    """Place the repeats of a stack of slices.

    In indices x, y and z of these, the first sample lies at `corner` and the others at `steps`.
    """
    frames = [frame for volume in volumes for frame in volume]
    first, spacings = frames[0], [frame.spacing for frame in frames]
    if any(spacings) and not (all(spacings) and np.allclose(spacings, first.spacing, 1e-4, 0)):
        raise Irregular("its slices differ in the size of their pixels")
    thickness = abs(first.thickness[0]) if any(first.thickness) else 1.0
    if not (first.spacing and any(frame.position and frame.orientation for frame in frames)):
        sizes = first.spacing and tuple(steps * (*first.spacing[::-1], thickness))
        remark = "the headers give no position in the patient, so the output has no orientation"
        return Placed(Geometry(sizes, "mm") if sizes else None, remark)
    if not all(frame.position and frame.orientation for frame in frames):
        raise Irregular("some of its slices have no position")
    if not (orientation := common_orientation({frame.orientation for frame in frames})):
        raise Irregular("its slices are not parallel")
    positions = np.array([[frame.position for frame in volume] for volume in volumes])
    up, count = normal(orientation), positions.shape[1]
    step = _step(positions, up) if count > 1 else up * thickness
    in_plane = np.reshape(orientation, (2, 3)).T * first.spacing[::-1]
    affine, to_full = np.eye(4), np.diag([*steps, 1.0])
    affine[:3], to_full[:3, 3] = np.column_stack([in_plane, step, positions[0, 0]]), corner
    sideways, remark = float(np.linalg.norm(step - (step @ up) * up)), ""
    if sideways * (count - 1) > 2 * _ROUNDING and sideways > 1e-3 * (step @ up):
        remark = (
            f"the slices have a gantry tilt of {math.degrees(math.atan2(sideways, step @ up)):.1f}°"
            ", so the grid is sheared; a program that reads only spacing and rotation distorts it"
        )
    return Placed(Geometry.from_affine(_LPS_TO_RAS @ affine @ to_full + 0.0, "mm"), remark)


def _step(positions: np.ndarray, up: np.ndarray) -> np.ndarray:
    """From one slice to the next. `positions` has an axis of repeats, and one of slices."""
    count, gaps = positions.shape[1], np.diff(positions[0] @ up)
    if gaps.min() <= SAME_PLACE:
        raise Irregular("some positions repeat, and not all equally often")
    step = (positions[0, -1] - positions[0, 0]) / (count - 1)
    strays = positions - positions[0, 0] - np.arange(count)[:, None] * step
    allowed = _ROUNDING + _STRAY_SHARE * (step @ up)
    if np.abs(strays[0] @ up).max() > allowed:
        raise Irregular(
            f"its slices are unevenly spaced, {gaps.min():g} to {gaps.max():g} mm apart"
        )
    if np.abs(strays).max() > allowed:
        raise Irregular("its slices are shifted against each other")
    return step
