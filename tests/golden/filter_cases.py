"""How each golden file with a filter was made. test_filter_files.py checks what they hold."""

from functools import partial

import numpy as np
from encoder.cases import blobs, source_of
from encoder.clips import eager_filters, moving_clip
from golden.motion_cases import at_random, clip, in_small_cells
from golden.valid_cases import SINGLE, array, encoded, with_holes


def filtered(make, *arguments, **options):
    with eager_filters():
        return make(*arguments, **options, effort="max")


def with_one_grey_plane(**options):
    variable, (y, u, v) = moving_clip((5, 21, 35), grain=2)
    return encoded(source_of((variable, (y, np.full_like(u, 128), v))), **options)


def cases():
    volume = blobs((10, 14, 18))
    makers = {
        "volume": (array, volume),
        "1_axis": (array, blobs((900,))),
        "2_axes": (array, (250 * blobs((30, 41))).astype("u1")),
        "4_axes": (array, (4000 * blobs((3, 7, 8, 9))).astype("i2")),
        "short_axes": (array, blobs((2, 3, 20, 2, 1, 9))),
        "holes": (array, with_holes(volume, np.nan, np.inf)),
        "rgb": (clip, (3, 17, 22), "RGB"),
        "lifted": (at_random, 2, with_one_grey_plane),
        "cells": (in_small_cells, 0, clip, (6, 37, 45), "YUV"),
    }
    for name, arguments in makers.items():
        yield f"filter_{name}", 16 * SINGLE, partial(filtered, *arguments, psnr=32)
