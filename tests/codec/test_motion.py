"""Lifting, fields, the layout of bands, and the subtasks that share them among threads."""

import math
import threading

import numpy as np
import pytest
from encoder.clips import LONGEST_VECTOR, random_fields
from hypothesis import given, settings
from hypothesis import strategies as st
from teaching import bands as taught_bands
from teaching import lifting as taught_lifting
from teaching.motion import read_fields
from teaching.stream import LIFTED_PRIORS, Stream

from tensorzip.codec.motion import lifting
from tensorzip.codec.motion.bands import streams_of_cells
from tensorzip.codec.streams import new_reader, new_writer
from tensorzip.core.regions import box_shape
from tensorzip.core.subtasks import subtasks
from tensorzip.core.versions import CURRENT
from tensorzip.parallel.workers import Workers

sides = st.sampled_from([75, 66, 64, 33, 17, 9, 8, 5, 2, 1])
shapes = st.tuples(st.sampled_from([5, 2, 3, 4, 8]), sides, sides)
reaches = st.sampled_from([20, 2, 300, LONGEST_VECTOR])
subsamplings = st.tuples(st.just(1), *[st.sampled_from([1, 2, 4])] * 2)
seeds = st.integers(0, 1000)


def all_fields(shape, rng, reach):
    levels = range((shape[0] - 1).bit_length())
    return [random_fields(shape, level, rng, reach) for level in levels]


def coded(fields, frames):
    writer = new_writer(lifted=True)
    for level, each in enumerate(fields):
        lifting.code_motion(writer, each, frames, level)
    return writer.finish()


@settings(max_examples=40)
@given(shapes, subsamplings, reaches, seeds)
def test_lifting_inverts_and_does_so_as_the_format_says(shape, steps, reach, seed):
    rng = np.random.default_rng(seed)
    frames = rng.random([-(-side // n) for side, n in zip(shape, steps, strict=True)], "f4")
    fields, plane = all_fields(shape, rng, reach), frames.copy()
    for level, each in enumerate(fields):
        lifting.lift([plane], [steps], level, each)
    assert (plane != frames).any() == any(each[..., 1].any() for each in fields)

    stream, taught = Stream(coded(fields, shape[0]), LIFTED_PRIORS), plane.astype("f8")
    blocks = [read_fields(stream, shape, level) for level in range(len(fields))]
    taught_lifting.unlift(taught, shape, steps, blocks)
    lifting.unlift_all([plane], [steps], fields)
    np.testing.assert_allclose([plane, taught], [frames, frames], rtol=0, atol=1e-5)


@settings(max_examples=30)
@given(st.tuples(st.sampled_from([19, 2, 18, 36]), sides, sides), reaches, seeds)
def test_fields_come_back(shape, reach, seed):
    fields = all_fields(shape, np.random.default_rng(seed), reach)
    reader = new_reader(coded(fields, shape[0]), CURRENT, lifted=True)
    for level, each in enumerate(fields):
        lifting.code_motion(reader, found := lifting.new_fields(shape, level), shape[0], level)
        np.testing.assert_array_equal(found, each)
    reader.finish()


@settings(max_examples=40)
@given(st.tuples(st.integers(1, 400), sides, sides), st.integers(0, 6), st.integers(4096, 50_000))
def test_cells_cover_a_brick_once_in_streams_of_bounded_size(shape, levels, most):
    levels, covered = min(levels, (shape[0] - 1).bit_length()), np.zeros(shape, "u1")
    streams = streams_of_cells(shape, levels, most)
    for cells in streams:
        assert sum(math.prod(box_shape(cell.box)) for cell in cells) <= most
        for cell in cells:
            covered[cell.frames][cell.box] += 1
            assert cell.box[1].start % 4 == cell.box[2].start % 4 == 0
    assert (covered == 1).all()
    listed = [[(cell.band, cell.box) for cell in cells] for cells in streams]
    assert listed == taught_bands.streams_of_cells(shape, levels, most)


def in_pool(task, count=1):
    return list(Workers(3).map(task, range(count)))


def test_subtasks_use_idle_threads_and_keep_their_order():
    together, last_is_done = threading.Barrier(3, timeout=30), threading.Event()

    def part(number, letter):
        if number < 3:
            together.wait()
        if number == 0:
            assert last_is_done.wait(30)
        if number == 5:
            last_is_done.set()
        return letter

    assert in_pool(lambda _: subtasks(part, range(6), "abcdef")) == [list("abcdef")]


@pytest.mark.parametrize("in_caller", [True, False])
def test_a_subtasks_error_reaches_the_caller_once_the_others_have_stopped(in_caller):
    together, failing, ended = threading.Barrier(2, timeout=30), threading.Event(), []

    def part(caller):
        together.wait()
        if (threading.current_thread() is caller) == in_caller:
            failing.set()
            raise ZeroDivisionError
        failing.wait(30)
        ended.append(not threading.Event().wait(0.02))

    with pytest.raises(ZeroDivisionError):
        in_pool(lambda _: subtasks(part, [threading.current_thread()] * 2))
    assert ended == [True]


def test_nested_subtasks_finish_when_every_thread_is_busy():
    together = threading.Barrier(3, timeout=30)

    def task(number):
        together.wait()
        sums = subtasks(lambda n: sum(subtasks(abs, range(n))), range(5))
        together.wait()
        return number, sums

    assert in_pool(task, 3) == [(number, [0, 0, 1, 3, 6]) for number in range(3)]


def test_subtasks_need_no_pool():
    assert subtasks(pow, [2, 3], [3, 2]) == [8, 9] and subtasks(abs, []) == []
