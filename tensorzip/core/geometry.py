"""Where samples lie in space, in the form that conversions carry from one format to another."""

from typing import NamedTuple

import numpy as np


class Geometry(NamedTuple):
    spacing: tuple[float, ...]
    """The distances between samples along x, y and z."""
    unit: str = ""
    """One of m, cm, mm, um, nm and inch, or nothing if the unit is unknown."""
    affine: np.ndarray | None = None
    """It maps (x, y, z, 1) indices to right-anterior-superior coordinates, if these are known."""

    @classmethod
    def from_affine(cls, affine: np.ndarray, unit: str) -> "Geometry":
        return cls(tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist()), unit, affine)

    @property
    def is_valid(self) -> bool:
        finite = self.affine is None or bool(np.isfinite(self.affine).all())
        return finite and all(0 < step < np.inf for step in self.spacing)
