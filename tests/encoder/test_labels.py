"""Labels and masks are exact under every error target, and measurements are not taken for them."""

import numpy as np
import pytest
from encoder.cases import compress, field, laid_out
from scipy import ndimage

import tensorzip

pytestmark = pytest.mark.filterwarnings("error")

SHAPE = (24, 48, 56)
SMOOTH, NOISY = field(SHAPE, noise=0), field(SHAPE, noise=0.03)
TARGETS = [
    {},
    {"psnr": 30},
    {"rmse": 2},
    {"rel_error": 0.1},
    {"max_error": 5},
    {"max_rel_error": 0.2},
]


def random(seed=0):
    return np.random.default_rng(seed)


def cells(count):
    seeds = np.zeros(SHAPE, "i4")
    seeds.flat[random().choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    return seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1])]


def skeleton():
    lines = np.zeros(SHAPE, "u2")
    for label in range(1, 30):
        walk = np.cumsum(random(label).integers(-1, 2, (80, 3)), axis=0) + random(label).integers(
            SHAPE
        )
        lines[tuple((walk % SHAPE).T)] = 37 * label
    return lines


LABELS = {
    "mask": lambda: (SMOOTH > 0.5).astype("u1"),
    "float mask": lambda: np.where(SMOOTH > 0.5, 0.75, 0.25).astype("f4"),
    "speckled mask": lambda: (random().random(SHAPE) < 0.3).astype("u1") * 255,
    "ragged mask": lambda: (field(SHAPE, noise=0.1) > 0.5).astype("u1") * 255,
    "one dot": lambda: (SMOOTH == 1).astype("u2") * 1000,
    "booleans": lambda: SMOOTH > 0.5,
    "organs": lambda: (SMOOTH * 7).astype("u1"),
    "cells": lambda: cells(300),
    "small cells": lambda: cells(1200),
    "float atlas": lambda: np.where(SMOOTH > 0.3, cells(200), 0).astype("f4"),
    "atlas in NaN": lambda: np.where(SMOOTH > 0.3, cells(200), np.nan).astype("f4"),
    "specks": lambda: ndimage.label(random().normal(size=SHAPE) > 1)[0],
    "blobs": lambda: ndimage.label(ndimage.gaussian_filter(random().normal(size=SHAPE), 1) > 0.15)[
        0
    ],
    "slice by slice": lambda: np.stack([each[0] * 7 % 200 for each in map(cells, range(300, 308))]),
    "skeleton": skeleton,
}
MEASUREMENTS = {
    "CT": lambda: np.where(SMOOTH > 0.4, 2000 * NOISY, -1024).astype("i2"),
    "MRI": lambda: np.where(SMOOTH > 0.6, 250 * NOISY, 0).astype("u1"),
    "slope": lambda: (255 * field((24, 48, 560), noise=0)).astype("u1"),
    "saturated": lambda: np.clip(900 * NOISY - 300, 0, 255).astype("u1"),
    "still video": lambda: (
        np.repeat((255 * NOISY[:2]).astype("u1"), 12, axis=0) + (random().random(SHAPE) < 0.1)
    ),
    "whole floats": lambda: np.rint(4095 * NOISY).astype("f4"),
    "spectra": lambda: np.load("samples/pines.npy")[:30],
}


@pytest.mark.parametrize("kind", LABELS)
def test_masks_and_labels_are_exact_under_every_error_target(kind):
    labels = LABELS[kind]()
    for target, layout in zip(TARGETS, "CFCFCF", strict=True):
        array = laid_out(labels, layout)
        np.testing.assert_array_equal(tensorzip.decompress(compress(array, **target)), array)


@pytest.mark.parametrize("kind", MEASUREMENTS)
def test_measurements_get_the_error_that_was_asked_for(kind):
    assert 33 <= tensorzip.stats(compress(MEASUREMENTS[kind](), psnr=33))["psnr"] < 34
