import numpy as np
import pytest
import tensorly
from tensorly.decomposition import parafac

from tensorzip.tensor import INITS, CPModel, cp, cp_als


def known_rank(shape, rank):
    rng = np.random.default_rng(2)
    factors = tuple(rng.standard_normal((length, rank)) for length in shape)
    return CPModel(np.arange(1.0, rank + 1), factors).reconstruct()


def test_sweeps_agree_with_tensorly(low_rank):
    # With axes of falling length the modes are updated in TensorLy's order.
    tensor = low_rank((24, 20, 16), (8, 8, 8), noise=0.05)
    start = cp_als(tensor, 5, max_iter=1)
    theirs = parafac(tensor, 5, n_iter_max=6, tol=0, init=tensorly.cp_tensor.CPTensor(start))
    ours = cp_als(tensor, 5, max_iter=7, tol=0)
    np.testing.assert_allclose(ours.reconstruct(), tensorly.cp_to_tensor(theirs), atol=1e-3)


@pytest.mark.parametrize("shape", [(30, 40), (20, 24, 28), (6, 9, 8, 7), (30_000, 5, 4)])
def test_known_rank_is_recovered(error, shape):
    tensor = known_rank(shape, 3)
    assert error(cp_als(tensor, 3, max_iter=300), tensor) < 1e-6


@pytest.mark.parametrize("init", INITS)
def test_fit_never_falls(low_rank, error, init):
    tensor = low_rank((5, 30, 32), (5, 12, 12), noise=0.1)
    models = [cp_als(tensor, 8, init=init, max_iter=n, tol=0) for n in range(1, 6)]
    measured = [1 - error(model, tensor) for model in models]
    assert np.all(np.diff(measured) > 0)
    np.testing.assert_allclose(models[-1].fits, measured, atol=1e-5)


def test_a_slow_run_gains_from_relaxation(low_rank, error, monkeypatch):
    tensor = low_rank((24, 20, 16), (8, 8, 8), noise=0.05)
    models = [cp_als(tensor, 12, max_iter=n, tol=0) for n in range(cp.PLAIN_SWEEPS, 21)]
    measured = [1 - error(model, tensor) for model in models]
    assert np.all(np.diff(measured) > 0)
    np.testing.assert_allclose(models[-1].fits[cp.PLAIN_SWEEPS - 1 :], measured, atol=1e-5)
    monkeypatch.setattr(cp, "RELAXATION", 1.0)
    assert cp_als(tensor, 12, max_iter=20, tol=0).fits[-1] < measured[-1]


def test_model_is_normalised_and_unpacks(low_rank):
    model = cp_als(low_rank((9, 10, 11), (5, 5, 5)), 4)
    weights, factors = model
    assert np.all(np.diff(weights) <= 0) and weights[-1] > 0
    np.testing.assert_allclose([np.linalg.norm(factor, axis=0) for factor in factors], 1)
    np.testing.assert_allclose(tensorly.cp_to_tensor(model), model.reconstruct(), atol=1e-12)


def test_large_mean_costs_nothing():
    detail = known_rank((20, 24, 28), 2)
    tensor = (1e4 + detail / detail.std()).astype(np.float32)
    assert np.std(cp_als(tensor, 3).reconstruct() - tensor) < 0.01
