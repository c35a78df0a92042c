import numpy as np
import pytest
import pyttb
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorly.decomposition import tucker
from threadpoolctl import threadpool_limits

from tensorzip.tensor import INITS, hooi, hosvd

both = pytest.mark.parametrize("decompose", [hosvd, hooi])


@pytest.mark.parametrize("shape", [(20, 24, 28), (30, 140, 160)])
def test_hooi_agrees_with_tensorly(low_rank, error, shape):
    tensor, ranks = low_rank(shape, (16, 20, 20), noise=0.05), (5, 8, 7)
    with threadpool_limits(1):  # On a busy machine, the threads of its SVDs wait for seconds.
        theirs = tensorly.tucker_to_tensor(tucker(tensor, ranks, n_iter_max=10, tol=1e-6))
    reference = np.linalg.norm(theirs - tensor) / np.linalg.norm(tensor)
    assert error(hooi(tensor, ranks, tol=0, max_iter=20), tensor) < reference * 1.002
    assert error(hooi(tensor, ranks), tensor) < reference * 1.02


@pytest.mark.parametrize("shape", [(20, 24, 28), (30, 140, 160)])
def test_hosvd_agrees_with_pyttb(low_rank, shape):
    tensor, ranks = low_rank(shape, (16, 20, 20), noise=0.05), [5, 8, 7]
    theirs = pyttb.hosvd(pyttb.tensor(tensor), 0, verbosity=0, ranks=list(ranks))
    np.testing.assert_allclose(hosvd(tensor, ranks).reconstruct(), theirs.full().data, atol=0.02)


@both
@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ((30, 40), (4, 4)),
        ((30, 130, 140), (4, 9, 7)),
        ((6, 20, 20, 20), (3, 4, 5, 6)),
        ((5, 6, 7, 8, 9), (2, 3, 2, 3, 2)),
        ((60_000, 3, 4), (3, 2, 2)),
        ((3, 4, 60_000), (2, 2, 3)),
        ((2100, 2100), (3, 3)),
    ],
)
def test_known_rank_is_recovered(low_rank, error, decompose, shape, ranks):
    tensor = low_rank(shape, ranks)
    model = decompose(tensor, ranks)
    assert error(model, tensor) < 1e-12
    assert model.precision == "float64"


@pytest.mark.parametrize("init", INITS)
def test_fit_never_falls(low_rank, error, init):
    tensor = low_rank((20, 110, 30), (15, 20, 20), noise=0.1)
    models = [hooi(tensor, (4, 5, 6), init=init, max_iter=n, tol=0) for n in range(1, 6)]
    measured = [1 - error(model, tensor) for model in models]
    assert np.all(np.diff(measured) > 0)
    np.testing.assert_allclose(models[-1].fits, measured, atol=1e-5)


@both
def test_singular_values_too_small_for_a_gram_matrix(low_rank, error, decompose):
    tensor = low_rank((20, 22, 24), (6, 6, 6), decay=0.01)
    assert error(decompose(tensor, 6), tensor) < 1e-13


@both
@pytest.mark.parametrize("mean", [10, 30, 100, 1e4])
def test_large_mean_costs_nothing(low_rank, decompose, mean):
    detail = low_rank((30, 110, 120), (6, 8, 8), noise=0.3)
    tensor = (detail + mean).astype(np.float32)
    left = decompose(tensor, (7, 9, 9)).reconstruct() - tensor
    assert np.sqrt(np.mean(left**2)) < 0.3 * 1.003


def test_content_that_a_sample_would_miss(error):
    tensor = np.zeros((60, 120, 130), np.uint8)
    tensor[7, 11, 13], tensor[41, 90, 77] = 255, 100
    assert error(hooi(tensor, 2), tensor) < 1e-12


@both
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 14)), min_size=2, max_size=4))
def test_any_model_is_an_orthogonal_projection(decompose, axes):
    shape, ranks = zip(*axes, strict=True)
    tensor = np.random.default_rng(1).standard_normal(shape)
    model = decompose(tensor, ranks)
    core, factors = model
    for factor in factors:
        np.testing.assert_allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-12)
    expected = tensorly.tenalg.multi_mode_dot(tensor, factors, transpose=True)
    np.testing.assert_allclose(core, expected, atol=1e-4)
    np.testing.assert_allclose(tensorly.tucker_to_tensor(model), model.reconstruct(), atol=1e-12)
