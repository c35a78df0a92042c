"""Every decomposition on awkward arrays and wrong arguments."""

import subprocess
import sys

import array_api_strict
import numpy as np
import pytest

from tensorzip.errors import ArgumentError
from tensorzip.tensor import (
    INITS,
    cp_als,
    fold,
    hooi,
    hosvd,
    incremental_cp,
    incremental_hooi,
    mode_product,
    unfold,
)

DECOMPOSITIONS = {
    "hosvd": lambda tensor: hosvd(tensor, 4),
    "hooi": lambda tensor: hooi(tensor, 4),
    "cp": lambda tensor: cp_als(tensor, 4, max_iter=4),
    "blocks": lambda tensor: incremental_hooi(tensor, 4, 1 + (min(tensor.shape) > 1)),
    "cp blocks": lambda tensor: incremental_cp(tensor, 4, 1 + (min(tensor.shape) > 1), max_iter=3),
}
each = pytest.mark.parametrize("decompose", DECOMPOSITIONS.values(), ids=DECOMPOSITIONS)


@pytest.fixture
def tensor(low_rank):
    return low_rank((18, 20, 22), (8, 8, 8), noise=0.05)


@each
def test_layout_and_storage_change_nothing(tensor, tmp_path, decompose):
    samples = (tensor * 1000).astype(np.int16)
    np.save(tmp_path / "x.npy", samples)
    expected = decompose(samples).reconstruct()
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for form in mapped, np.asfortranarray(samples), samples.astype(">i2"), samples.astype(">f8"):
        np.testing.assert_array_equal(decompose(form).reconstruct(), expected)


@each
@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e-11, 1e15, 1e30, 1e200])
def test_scale_changes_nothing(tensor, decompose, scale):
    scaled = decompose(tensor * scale).reconstruct() / scale
    np.testing.assert_allclose(scaled, decompose(tensor).reconstruct(), atol=5e-3)


@each
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 64, 64), (20, 20, 20), (7, 1, 9, 1)])
@pytest.mark.parametrize("value", [0, 7])
def test_constant_tensors_are_exact(decompose, shape, value):
    model = decompose(np.full(shape, value, np.uint8))
    np.testing.assert_allclose(model.reconstruct(), np.full(shape, value), atol=1e-9)
    assert model.fits[-1] == pytest.approx(1)


@each
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite(tensor, decompose, bad):
    tensor[3, 4, 5] = bad
    with pytest.raises(ArgumentError, match="NaN or infinity"):
        decompose(tensor)


@each
@pytest.mark.parametrize(
    ("shape", "noise", "scale"),
    [((40, 110, 120), 0.05, 1), ((4, 5, 700), 0.05, 1e200), ((9, 10, 11, 3), 0, 1)],
)
def test_another_array_library(low_rank, decompose, shape, noise, scale):
    tensor = low_rank(shape, np.minimum(shape, 4), noise) * scale
    device = array_api_strict.Device("device1")
    result = decompose(array_api_strict.asarray(tensor, device=device)).reconstruct()
    assert result.device == device
    result = np.asarray(result.to_device(array_api_strict.Device("CPU_DEVICE")))
    np.testing.assert_allclose(result / scale, decompose(tensor).reconstruct() / scale, atol=5e-3)


def test_products_in_another_array_library(tensor):
    strict = array_api_strict.asarray(tensor)
    product = mode_product(strict, 2 * array_api_strict.eye(20), 1)
    np.testing.assert_allclose(np.asarray(fold(unfold(product, 1), 1, tensor.shape)), 2 * tensor)


@pytest.mark.parametrize("decompose", [hooi, cp_als])
@pytest.mark.parametrize("init", INITS)
def test_only_a_random_start_depends_on_the_seed(tensor, decompose, init):
    first, again, other = (decompose(tensor, 4, init=init, max_iter=2, seed=s) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.reconstruct(), again.reconstruct())
    assert (first.fits != other.fits) == (init == "random")


@pytest.mark.parametrize("decompose", [hooi, cp_als])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tensor", np.ones(5)),
        ("tensor", np.ones((3, 0))),
        ("tensor", np.ones((3, 3), complex)),
        ("tensor", [[1, 2], [3]]),
        ("tensor", np.ma.masked_equal(np.eye(3), 0)),
        ("tensor", np.full((9, 9), 1e308)),
        ("ranks", (2, 2)),
        ("ranks", 0),
        ("ranks", 2.5),
        ("ranks", "222"),
        ("init", "svd"),
        ("max_iter", 0),
        ("tol", float("nan")),
        ("seed", -1),
    ],
)
def test_bad_arguments_are_named(tensor, decompose, name, value):
    with pytest.raises(ArgumentError, match=f"^{name} .*must"):
        decompose(**{"tensor": tensor, "ranks": 2, name: value})


def test_numpy_arrays_need_no_slow_imports():
    code = (
        "import sys, numpy, tensorzip.tensor as t; t.hooi(numpy.ones((4, 4, 4)), 2);"
        "assert not {'scipy.linalg', 'array_api_compat'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
