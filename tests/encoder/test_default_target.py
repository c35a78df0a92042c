"""With no target, labels are exact and measurements get an error from their own range."""

import numpy as np
import pytest
from encoder.cases import compress, field, laid_out

import tensorzip

pytestmark = pytest.mark.filterwarnings("error")


def labels(kind):
    rng, smooth = np.random.default_rng(0), field((24, 48, 56), noise=0)
    return {
        "mask": (smooth > 0.5).astype("u1"),
        "white mask": (smooth > 0.5).astype("u1") * 255,
        "speckled mask": (rng.random(smooth.shape) < 0.3).astype("u1") * 255,
        "ragged mask": (field(smooth.shape, noise=0.1) > 0.5).astype("u1") * 255,
        "one dot": (smooth == 1).astype("u2") * 1000,
        "booleans": smooth > 0.5,
        "organs": (smooth * 7).astype("u1"),
        "cells": rng.permutation(1000)
        .astype("i4")[: 6 * 8 * 7]
        .reshape(6, 8, 7)
        .repeat(4, 0)
        .repeat(6, 1)
        .repeat(8, 2),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "mask",
        "white mask",
        "speckled mask",
        "ragged mask",
        "one dot",
        "booleans",
        "organs",
        "cells",
    ],
)
@pytest.mark.parametrize("layout", ["C", "F"])
def test_masks_and_labels_are_lossless_by_default(kind, layout):
    array = laid_out(labels(kind), layout)
    np.testing.assert_array_equal(tensorzip.decompress(compress(array)), array)
