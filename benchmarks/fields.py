"""Synthetic inputs that nothing was tuned to."""

import numpy as np


def field(shape, seed=0, noise=0.003):
    """Make waves of many lengths, plus a little noise, as float32 with a spread of about 1."""
    rng = np.random.default_rng(seed)
    frequencies = np.meshgrid(
        *map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1]), indexing="ij", sparse=True
    )
    squared = sum(each**2 for each in frequencies) + 1e-3
    spectrum = np.fft.rfftn(rng.standard_normal(shape, np.float32)) / squared ** (
        0.5 + len(shape) / 3
    )
    values = np.fft.irfftn(spectrum, shape, range(len(shape)))
    return (values / values.std() + noise * rng.standard_normal(shape)).astype(np.float32)
