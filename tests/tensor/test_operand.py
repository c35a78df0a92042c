"""Slabs and planes give the same results as the dense tensor that they stand for."""

import dataclasses
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import array_api_strict
import numpy as np
import pytest

from tensorzip.core.regions import whole
from tensorzip.errors import ArgumentError
from tensorzip.parallel.workers import Workers
from tensorzip.tensor import (
    Operand,
    arrays,
    cp_als,
    hooi,
    hosvd,
    incremental_hooi,
    project,
    residual,
)
from tensorzip.tensor.products import multiply
from tensorzip.tensor.slabs import LazySlab

DECOMPOSITIONS = {
    "hosvd": lambda tensor: hosvd(tensor, 3),
    "hooi": lambda tensor: hooi(tensor, (3, 4, 5, 2)[: len(tensor.shape)], tol=0, max_iter=5),
    "cp": lambda tensor: cp_als(tensor, 3, init="dct", max_iter=3),
}
each = pytest.mark.parametrize("decompose", DECOMPOSITIONS.values(), ids=DECOMPOSITIONS)
LAYOUTS = {
    "grey": ((24, 30, 32), None),
    "444": ((24, 30, 32), (1, 1, 1)),
    "422": ((40, 20, 22), (1, 1, 2)),
    "420": ((12, 110, 120), (1, 2, 2)),
    "odd 420": ((24, 31, 33), (1, 2, 2)),
    "odd 410": ((24, 30, 35), (1, 4, 4)),
}


def in_slabs(planes, steps=(), frames=5, **options):
    shape = (*planes[0].shape, len(planes)) if steps else planes[0].shape
    starts = range(0, shape[0], frames)
    slabs = [[plane[i : min(i + frames, shape[0]), ...] for plane in planes] for i in starts]
    return Operand(shape, lambda: slabs, steps, **options)


@pytest.fixture(params=LAYOUTS.values(), ids=LAYOUTS)
def clip(request, low_rank):
    """An operand, its planes, and its dense tensor."""
    shape, step = request.param
    full = low_rank((*shape, 3), (6, 6, 6, 3), noise=0.1, decay=0.6)
    full = (full * 20 + 100).clip(0, 255).astype(np.uint8)
    if step is None:
        return in_slabs([full[..., 0]]), [full[..., 0]], full[..., 0]
    steps = ((1, 1, 1), step, step)
    planes = [full[:, :: s[1], :: s[2], n] for n, s in enumerate(steps)]
    dense = [
        plane.repeat(s[1], 1).repeat(s[2], 2)[:, : shape[1], : shape[2]] / np.sqrt(s[1] * s[2])
        for plane, s in zip(planes, steps, strict=True)
    ]
    return in_slabs(planes, steps), planes, np.stack(dense, axis=-1)


@pytest.mark.parametrize(
    ("decompose", "tolerance"),
    # The forms take the modes in different orders, so only a unique optimum must agree closely.
    [
        (DECOMPOSITIONS["hosvd"], 0.06),
        (DECOMPOSITIONS["hooi"], 0.01),
        (lambda x: cp_als(x, 1), 1e-4),
    ],
    ids=DECOMPOSITIONS,
)
def test_operand_agrees_with_the_dense_tensor(clip, error, memory, decompose, tolerance):
    operand, _, dense = clip
    expected = error(decompose(dense), dense)
    assert error(decompose(operand), dense) == pytest.approx(expected, rel=tolerance)


@each
def test_fit_is_that_of_the_dense_tensor(clip, error, memory, decompose):
    operand, _, dense = clip
    model = decompose(operand)
    assert error(model, dense) == pytest.approx(1 - model.fits[-1], rel=0.002)


@each
def test_threads_change_no_bit(low_rank, memory, decompose):
    operand = in_slabs([low_rank((24, 30, 32), (6, 6, 6), noise=0.1)])
    with ThreadPoolExecutor(3) as pool:
        threaded = decompose(dataclasses.replace(operand, map=pool.map))
    np.testing.assert_array_equal(threaded.reconstruct(), decompose(operand).reconstruct())


@pytest.mark.parametrize("frames", [1, 5])
@pytest.mark.parametrize(
    "decompose",
    [*DECOMPOSITIONS.values(), lambda tensor: incremental_hooi(tensor, 4, 2)],
    ids=[*DECOMPOSITIONS, "blocks"],
)
def test_lazy_slabs_are_read_by_workers(low_rank, error, memory, decompose, frames, monkeypatch):
    monkeypatch.setattr("tensorzip.tensor.slabs.GROUP_SLABS", 4)
    dense, readers = low_rank((24, 30, 32), (6, 6, 6), noise=0.1), set()

    def load(start):
        readers.add(threading.current_thread())
        return [dense[start : start + frames]]

    lazy = [LazySlab(min(frames, 24 - i), partial(load, i)) for i in range(0, 24, frames)]
    model = decompose(Operand(dense.shape, lambda: lazy, workers=Workers(3)))
    assert readers and threading.current_thread() not in readers
    assert error(model, dense) == pytest.approx(1 - model.fits[-1], rel=0.002)
    alone = decompose(Operand(dense.shape, lambda: lazy, workers=Workers(1)))
    np.testing.assert_array_equal(model.reconstruct(), alone.reconstruct())


@pytest.mark.parametrize(("dtype", "is_cut"), [("f4", False), ("i2", True)])
def test_one_of_many_slabs_is_cut_only_to_be_converted(low_rank, dtype, is_cut, monkeypatch):
    monkeypatch.setattr(arrays, "HOST_LIMITS", arrays.Limits(piece=1000, kept=1 << 25))
    dense = (100 * low_rank((20, 30, 32), (6, 6, 6), noise=0.1)).astype(dtype)
    factors, sizes = hosvd(dense, 3).factors, []
    expected = project(dense, factors)

    def watched(tensor, matrices):
        sizes.append(tensor.size)
        return multiply(tensor, matrices)

    monkeypatch.setattr("tensorzip.tensor.operand.multiply", watched)
    core = project(in_slabs([dense], workers=Workers(2), many_slabs=True), factors, "float32")
    np.testing.assert_allclose(core, expected, atol=1e-5 * np.abs(expected).max())
    assert (max(sizes) < dense[:5].size) == is_cut


@each
def test_planes_in_another_array_library(clip, decompose):
    operand, planes, _ = clip
    planes = [array_api_strict.asarray(plane) for plane in planes]
    strict = in_slabs(planes, operand.steps, like=planes[0])
    assert decompose(strict).fits[-1] == pytest.approx(decompose(operand).fits[-1], abs=1e-4)


def test_projection_gives_the_core(clip, memory):
    operand, _, dense = clip
    model = hosvd(dense, 3)
    np.testing.assert_allclose(project(operand, model.factors), model.core, atol=0.05)


@each
def test_boxes_of_planes_average_the_repeats(clip, decompose):
    operand, planes, _ = clip
    model = decompose(operand)
    full = model.reconstruct().reshape(*planes[0].shape, -1)
    for number, (plane, steps) in enumerate(zip(planes, operand.plane_steps, strict=True)):
        expected = full[..., number]
        for axis, step in enumerate(steps):
            starts = np.arange(0, expected.shape[axis], step)
            counts = np.add.reduceat(np.ones_like(expected), starts, axis)
            expected = np.add.reduceat(expected, starts, axis) / counts * np.sqrt(step)
        box = (slice(2, 5), slice(1, plane.shape[1]), slice(3, plane.shape[2]))
        np.testing.assert_allclose(model.reconstruct_plane(number, steps, box), expected[box])


@each
@pytest.mark.parametrize("box", [np.s_[2:4, :, 5:6], np.s_[::-2,], np.s_[:, 3:3]])
def test_any_box_is_reconstructed(low_rank, decompose, box):
    model = decompose(low_rank((9, 10, 11), (5, 5, 5)))
    part = model.reconstruct(box, "float32")
    assert part.dtype == np.float32
    np.testing.assert_allclose(part, model.reconstruct()[box], atol=1e-5)


def test_residual_is_over_the_source_samples(clip, memory):
    operand, planes, _ = clip
    model = hooi(operand, 3)
    slabs = list(residual(operand, [model]).slabs())
    for number, (plane, steps) in enumerate(zip(planes, operand.plane_steps, strict=True)):
        expected = plane - model.reconstruct_plane(number, steps, whole(plane.shape))
        np.testing.assert_allclose(np.concatenate([s[number] for s in slabs]), expected, atol=1e-3)


def test_a_sweep_takes_two_passes_after_the_first(low_rank):
    shares = []
    operand = in_slabs(
        [low_rank((40, 110, 120), (9, 9, 9), 0.1)], frames=10, progress=shares.append
    )
    hooi(operand, 4, max_iter=2, tol=0)
    assert shares == [0.25, 0.5, 0.75, 1.0] * 5


@each
def test_memory_does_not_follow_the_input(monkeypatch, decompose):
    monkeypatch.setattr(arrays, "HOST_LIMITS", arrays.Limits(piece=1 << 15, kept=1 << 17))
    samples = np.random.default_rng(0).integers(0, 256, (300, 160, 160), np.uint8)
    tracemalloc.start()
    decompose(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 2


@pytest.mark.parametrize("length", [9, 11])
def test_slabs_that_do_not_match_the_shape(length):
    operand = dataclasses.replace(in_slabs([np.ones((10, 4, 4))]), shape=(length, 4, 4))
    with pytest.raises(ArgumentError, match=f"slabs must add up to length {length}"):
        hooi(operand, 2)
