"""Where samples lie in space, in the form that conversions carry from one format to another."""

from dataclasses import dataclass

import numpy as np

from tensorzip.core.dataset import Source, Variable

_UNITS = {
    "m": ("m", "meter", "metre"),
    "cm": ("cm", "centimeter"),
    "mm": ("mm", "millimeter"),
    "um": ("um", "µm", "μm", "micron", "microns", "micrometer", "\\u00b5m"),
    "nm": ("nm", "nanometer"),
    "inch": ("inch", "in"),
}
MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "nm": 1e-6, "inch": 25.4}


@dataclass(frozen=True)
class Geometry:
    spacing: tuple[float, ...]
    """Along x, y and z."""
    unit: str = ""
    """A key of MILLIMETRES, or nothing if unknown."""
    affine: np.ndarray | None = None
    """From (x, y, z, 1) indices to right-anterior-superior coordinates, where these are known."""

    @classmethod
    def from_affine(cls, affine: np.ndarray, unit: str) -> "Geometry":
        return cls(tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist()), unit, affine)

    @property
    def is_valid(self) -> bool:
        finite = self.affine is None or bool(np.isfinite(self.affine).all())
        return finite and all(0 < step < np.inf for step in self.spacing)


def unit_named(name: object) -> str:
    return next((unit for unit, names in _UNITS.items() if str(name).lower() in names), "")


def carried_geometry(source: Source) -> Geometry | None:
    """The geometry that a conversion brought along from another format."""
    return getattr(source, "geometry", None)


def window_grid(variable: Variable) -> tuple[np.ndarray, np.ndarray]:
    """Fastest axis first: where the first sample's centre lies in the full grid, and the steps."""
    if variable.window is None:
        return np.zeros(len(variable.shape)), np.ones(len(variable.shape))
    start, step = np.array(variable.window.start[::-1]), np.array(variable.window.step[::-1])
    return start + (step - 1) / 2, step.astype(float)


def full_shape(variable: Variable) -> tuple[int, ...]:
    """The shape that the source file had, before any crop or downsampling."""
    return variable.window.full_shape if variable.window else variable.shape
