"""The peak signal-to-noise ratio."""

import math

from tensorzip.core.dataset import Variable


def peak_of(variable: Variable, value_range: float) -> float:
    """The peak that the PSNR is relative to."""
    if variable.dtype.kind in "ui" and (variable.bits or variable.dtype.itemsize == 1):
        return 2.0 ** (variable.bits or 8) - 1
    return value_range


def psnr_of(rmse: float, peak: float) -> float | None:
    """The PSNR in dB, or None where there is no error or no range to compare it with."""
    return 20 * (math.log10(peak) - math.log10(rmse)) if 0 < rmse < math.inf and peak else None
