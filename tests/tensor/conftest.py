import numpy as np
import pytest

from tensorzip.tensor import TuckerModel, arrays


@pytest.fixture
def low_rank():
    """Makes a tensor of known multilinear rank and mean square 1, plus noise."""

    def make(shape, ranks, noise=0.0, decay=0.9, seed=0):
        rng = np.random.default_rng(seed)
        factors = tuple(
            np.linalg.qr(rng.standard_normal((length, rank)))[0] * decay ** np.arange(rank)
            for length, rank in zip(shape, ranks, strict=True)
        )
        tensor = TuckerModel(rng.standard_normal(ranks), factors).reconstruct()
        return tensor / np.sqrt(np.mean(tensor**2)) + noise * rng.standard_normal(shape)

    return make


@pytest.fixture
def error():
    """Measures ‖tensor − model‖/‖tensor‖ from a reconstruction."""
    return lambda model, tensor: (
        np.linalg.norm(model.reconstruct() - tensor) / np.linalg.norm(np.asarray(tensor, float))
    )


@pytest.fixture(params=["in memory", "out of core"])
def memory(request, monkeypatch):
    """Runs a test a second time with limits so low that small tensors take the large ones' path."""
    if request.param == "out of core":
        monkeypatch.setattr(arrays, "HOST_LIMITS", arrays.Limits(piece=2000, kept=4000))
        monkeypatch.setattr("tensorzip.tensor.slabs.TASK_SAMPLES", 2000)
