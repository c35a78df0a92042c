import numpy as np
import pytest

from tensorzip.errors import ArgumentError
from tensorzip.tensor import block_ranks, hooi, incremental_cp, incremental_hooi


@pytest.mark.parametrize("decompose", [incremental_hooi, incremental_cp])
def test_each_block_lowers_the_error(low_rank, error, memory, decompose):
    tensor = low_rank((20, 24, 28), (12, 12, 12), noise=0.05)
    model = decompose(tensor, 10, 3, max_iter=4)
    errors = [error(model.first(count), tensor) for count in (1, 2, 3)]
    assert 1 > errors[0] > errors[1] > errors[2] == error(model, tensor)
    assert model.fits == tuple(sorted(model.fits))
    assert model.fits[-1] == pytest.approx(1 - errors[2], abs=1e-5)


def test_core_is_block_diagonal(low_rank):
    tensor = low_rank((20, 24, 28), (12, 12, 12))
    model = incremental_hooi(tensor, (4, 5, 6), 2)
    assert model.blocks == ((2, 3, 3), (2, 2, 3))
    assert np.count_nonzero(model.core) == 2 * 3 * 3 + 2 * 2 * 3
    np.testing.assert_array_equal(model.core[:2, :3, :3], hooi(tensor, (2, 3, 3)).core)


def test_every_block_keeps_the_colour_rank():
    assert block_ranks((9, 40, 40, 3), (2, 8, 8, 3), 4, colour=True) == [(1, 2, 2, 3)] * 4


def test_too_many_blocks():
    with pytest.raises(ArgumentError, match="blocks must be a whole number from 1 to 3"):
        incremental_hooi(np.ones((5, 5, 5)), 3, 4)
