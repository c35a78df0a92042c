"""Units of length, and where the samples of a partial decode lie."""

import numpy as np

from tensorzip.core.dataset import Variable

_UNITS = {
    "m": ("m", "meter", "metre"),
    "cm": ("cm", "centimeter"),
    "mm": ("mm", "millimeter"),
    "um": ("um", "µm", "μm", "micron", "microns", "micrometer", "\\u00b5m"),
    "nm": ("nm", "nanometer"),
    "inch": ("inch", "in"),
}
MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "nm": 1e-6, "inch": 25.4}


def unit_named(name: object) -> str:
    return next((unit for unit, names in _UNITS.items() if str(name).lower() in names), "")


def region_grid(variable: Variable) -> tuple[np.ndarray, np.ndarray]:
    """Where the first sample's centre lies in the full grid, and the steps, fastest axis first."""
    region = (variable.region or tuple(map(range, variable.shape)))[::-1]
    start, step = np.array([(part.start, part.step) for part in region], float).T
    return start + (step - 1) / 2, step
