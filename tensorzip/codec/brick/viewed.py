"""A brick of a video for viewing, in which no small patch may be far off."""

import numpy as np

from tensorzip.codec.brick.samples import BrickSamples, CodingParameters
from tensorzip.codec.kernels.errors import worst_in_patches
from tensorzip.core.dataset import Planes

MARGIN = 0.99
"""Another machine may round a few samples the other way."""


class ViewedSamples(BrickSamples):
    def __init__(self, planes: Planes, parameters: CodingParameters, patch_limit: float) -> None:
        super().__init__(planes, parameters)
        self._patch_limit = patch_limit

    def exceptions(
        self, index: int, values: np.ndarray, errors: np.ndarray, drift: float
    ) -> np.ndarray:
        return worst_in_patches(errors.reshape(-1, *errors.shape[-2:]), MARGIN * self._patch_limit)
