import numpy as np
import pytest
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorzip.errors import ArgumentError
from tensorzip.tensor import fold, mode_product, unfold, usable_ranks

shapes = st.lists(st.integers(1, 9), min_size=2, max_size=5).map(tuple)
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)

# The entry at (i, j, k) reads ijk, counting from 1.
WORKED = np.fromfunction(lambda i, j, k: 100 * i + 10 * j + k + 111, (4, 3, 2), dtype=int)


@pytest.mark.parametrize(
    ("mode", "order", "first_row"),
    [
        (0, "forward", [111, 121, 131, 112, 122, 132]),
        (1, "forward", [111, 112, 211, 212, 311, 312, 411, 412]),
        (2, "forward", [111, 211, 311, 411, 121, 221, 321, 421, 131, 231, 331, 431]),
        (0, "backward", [111, 112, 121, 122, 131, 132]),
        (1, "backward", [111, 211, 311, 411, 112, 212, 312, 412]),
        (2, "backward", [111, 121, 131, 211, 221, 231, 311, 321, 331, 411, 421, 431]),
    ],
)
def test_worked_unfolding(mode, order, first_row):
    rows = np.arange(WORKED.shape[mode])[:, None] * 10 ** (2 - mode)
    np.testing.assert_array_equal(unfold(WORKED, mode, order), rows + first_row)


@quick
@given(shapes, st.integers(0, 4), st.sampled_from(["forward", "backward"]))
def test_fold_undoes_unfold(shape, mode, order):
    tensor, mode = np.random.default_rng(0).random(shape), mode % len(shape)
    np.testing.assert_array_equal(fold(unfold(tensor, mode, order), mode, shape, order), tensor)


@quick
@given(shapes, st.integers(0, 4), st.integers(1, 6))
def test_mode_product_agrees_with_tensorly(shape, mode, rows):
    rng, mode = np.random.default_rng(0), mode % len(shape)
    tensor, matrix = rng.random(shape), rng.random((rows, shape[mode]))
    expected = tensorly.tenalg.mode_dot(tensor, matrix, mode)
    np.testing.assert_allclose(mode_product(tensor, matrix, mode), expected)


def test_mode_product_of_integers_does_not_wrap():
    full = np.full((2, 2), 255, np.uint8)
    assert mode_product(full, full, -1)[0, 0] == 2 * 255 * 255


@pytest.mark.parametrize(
    ("shape", "ranks", "expected"),
    [
        ((10, 191, 256), (15, 40, 40), (10, 40, 40)),
        ((1000, 1000, 5), (50, 2, 2), (4, 2, 2)),
        ((1, 64, 64), (5, 20, 30), (1, 20, 20)),
        ((6, 20, 20), 8, (6, 8, 8)),
    ],
)
def test_usable_ranks(shape, ranks, expected):
    assert usable_ranks(shape, ranks) == usable_ranks(shape, expected) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: unfold(WORKED, 3), "mode must be a whole number from -3 to 2"),
        (lambda: unfold(WORKED, 0, "kolda"), "order must be one of forward, backward"),
        (lambda: fold(np.ones((4, 5)), 0, (4, 3, 2)), r"matrix must have shape \(4, 6\)"),
        (lambda: mode_product(WORKED, np.ones((3, 5)), 1), "matrix must have .* 3 columns"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()
