"""The values that users see, computed on demand from stored samples."""

import numpy as np

from tensorzip.core.dataset import Source, Variable
from tensorzip.core.indexing import Indexable, Picks, as_index, outer
from tensorzip.formats.common.arrays import scaled, scaled_values


def rescales_of(source: Source) -> np.ndarray | None:
    """The slopes and the intercepts of a source of one variable, if its slices differ in them."""
    description = source.description
    differing = description.metadata.get("rescales_differ", ())
    if description.format != "dicom" or description.variables[0].name not in differing:
        return None
    from tensorzip.formats.dicom import conversion

    return conversion.rescales(source)


class RealValues(Indexable):
    """Scaled samples, with NaN for missing ones. `rescales` is as `rescales_of` gives it."""

    def __init__(self, array: Indexable, variable: Variable, rescales: np.ndarray | None) -> None:
        self._array, self._variable = array, variable
        own = np.array([variable.scale, variable.offset])
        self._rescales = own if rescales is None else rescales
        self.shape, self.dtype = array.shape, scaled(variable).dtype

    def pick(self, picks: Picks) -> np.ndarray:
        axes = self._rescales.ndim - 1
        picked = outer(self._rescales, (slice(None), *map(as_index, picks[:axes])))
        slope, intercept = picked.reshape(*picked.shape, *[1] * (self.ndim - axes))
        return scaled_values(self._array.pick(picks), self._variable, slope, intercept)
