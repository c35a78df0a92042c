import numpy as np
import pytest

from tensorzip.codec.kernels.quartiles import clipped_means


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-30), ("f4", 1), ("f8", 1e200)])
def test_each_group_gets_its_deviation_in_spite_of_outliers_and_holes(dtype, scale):
    random, deviations = np.random.default_rng(0), np.array([3, 0, 0.01, 50]) * scale
    groups = random.integers(4, size=40_000, dtype=np.int32)
    magnitudes = np.abs(random.normal(size=len(groups)) * deviations[groups]).astype(dtype)
    magnitudes[::100], magnitudes[1::9], magnitudes[2::50] = 1e6 * scale, np.nan, np.inf
    means, errors = clipped_means(magnitudes, groups, 4, 6)
    assert means == pytest.approx(deviations, rel=0.05, abs=0)
    assert errors == pytest.approx(0.01, rel=0.1)


def test_a_group_with_too_few_magnitudes_has_no_deviation():
    groups = np.repeat(np.int32([0, 2, 3]), [6, 5, 6])
    magnitudes = np.r_[np.ones(16), np.nan]
    means, _ = clipped_means(magnitudes, groups, 5, 6)
    assert np.isnan(means).tolist() == [False, True, True, True, True]
