"""How each golden file of motion was made. test_motion_files.py checks what they hold.

Most follow random fields, which use more of the format than a search of so few samples would.
"""

from functools import partial
from unittest import mock

import numpy as np
from encoder.cases import source_of
from encoder.clips import LONGEST_VECTOR, lifted_at_random, moving_clip, panning
from golden.valid_cases import EXACT, SINGLE, array, encoded, with_holes

from tensorzip.codec.brick import motion, tiles
from tensorzip.container.header import Partition
from tensorzip.core import limits
from tensorzip.encoder import partitioning, targets


def clip(shape, colour, subsampling=(2, 2), bits=8, grain=5, **options):
    pair = moving_clip(shape, colour, subsampling, bits, grain=grain)
    return encoded(source_of(pair), **options)


def at_random(levels, make, *arguments, reach=24, seed=0, **options):
    with lifted_at_random(levels, reach, seed):
        return make(*arguments, **options)


def in_small_cells(*arguments, **options):
    with (
        mock.patch.object(limits, "BRICK_SAMPLES", motion.LEAST_CELL),
        mock.patch.object(targets, "choose_partition", return_value=Partition((4, 8, 12))),
        mock.patch.object(partitioning, "VIDEO_DEPTH", 300),
    ):
        return at_random(*arguments, **options)


def cases():
    smooth = panning((6, 19, 21), grain=4).astype("f4")
    holed, signed = with_holes(smooth, np.nan, -9999), np.sinh(8 * smooth - 2)
    makers = {
        "searched": partial(clip, (6, 33, 41), "", grain=1.5, psnr=42),
        "blocks": partial(at_random, 3, clip, (19, 19, 75), "", seed=3, psnr=40),
        "yuva420": partial(at_random, 2, clip, (4, 69, 21), "YUVA", psnr=42),
        "yuv410": partial(at_random, 2, clip, (4, 21, 35), "YUV", (4, 4), psnr=44),
        "yuv422": partial(at_random, 1, clip, (3, 18, 27), "YUV", (1, 2), 10),
        "rgb": partial(at_random, 2, clip, (5, 17, 22), "RGB", psnr=42, effort="fast"),
        "six_levels": partial(at_random, 6, clip, (35, 9, 11), "", psnr=40),
        "far": partial(at_random, 2, clip, (4, 20, 30), "YUV", reach=LONGEST_VECTOR, psnr=40),
        "one_row": partial(at_random, 2, clip, (7, 1, 90), "YUV", psnr=40),
        "bound": partial(at_random, 2, clip, (5, 19, 23), "", bits=16, psnr=40, max_error=1200),
        "holes": partial(at_random, 2, array, holed, psnr=45, fill_value=-9999),
        "cells": partial(in_small_cells, 2, clip, (5, 66, 62), "YUV", grain=12, psnr=38),
        "unlifted": partial(in_small_cells, 0, clip, (6, 37, 45), "YUV", psnr=42),
        "unlifted_deep": partial(in_small_cells, 0, array, deep(), psnr=40),
    }
    for name, make in makers.items():
        yield f"motion_{name}", 4 * SINGLE, make
    yield "motion_logarithms", 64 * SINGLE, partial(at_random, 2, array, signed, max_rel_error=0.05)
    yield "motion_exact_cells", EXACT, exact_cells


def exact_cells():
    with mock.patch.object(tiles, "write", lambda plan, log_step: plan.samples.exact):
        return in_small_cells(0, clip, (6, 13, 18), "YUV")


def deep():
    """Even cells of 4 × 4 are too large at this depth."""
    return np.rint(255 * panning((300, 7, 4), speed=(0, 1), grain=20)).astype("u1")
