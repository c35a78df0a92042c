import numpy as np
import pytest

from tensorzip.codec.holes import fill_smoothly


@pytest.mark.parametrize("mask", ["read-only", "broadcast"])
def test_holes_are_filled_whatever_holds_their_mask(mask):
    values = np.random.default_rng(0).uniform(1, 2, (6, 9, 11)).astype("f4")
    holes = np.broadcast_to(values[0] > 1.7, values.shape)
    if mask == "read-only":
        holes = holes.copy()
        holes.flags.writeable = False
    filled = np.where(holes, np.nan, values)
    fill_smoothly(filled, holes)
    np.testing.assert_array_equal(filled[~holes], values[~holes])
    assert 1 <= filled.min() <= filled.max() <= 2
