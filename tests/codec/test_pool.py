import threading
from functools import wraps

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tensorzip
from tensorzip.codec.kernels import pool
from tensorzip.parallel.workers import Workers, with_pooled_memory

SMALLEST, LARGEST = 1 << 16, 1 << 25
SIZES = [0, 5, SMALLEST - 1, SMALLEST, 3 * SMALLEST + 1, LARGEST, LARGEST + 1]


def pooled(test):
    return wraps(test)(lambda **arguments: with_pooled_memory(lambda: test(**arguments)))


@pytest.mark.parametrize("size", SIZES)
@pooled
def test_zeros_are_zero_in_memory_that_was_used(size):
    np.full(size, 255, np.uint8)
    array = np.zeros(size, np.uint8)
    assert get_handler_name(array) == "tensorzip"
    assert array.ctypes.data % 64 == 0 and not array.any()


@pytest.mark.parametrize("after", SIZES[1:5])
@pytest.mark.parametrize("before", SIZES[1:5])
@pooled
def test_a_resized_array_keeps_its_samples(before, after):
    samples = np.random.default_rng(0).integers(256, size=before, dtype=np.uint8)
    array = samples.copy()
    array.resize(after, refcheck=False)
    assert np.array_equal(array[:before], samples[:after]) and not array[before:].any()


@pooled
def test_memory_is_used_again_only_when_its_last_view_has_gone():
    array = np.empty(SMALLEST, np.uint8)
    address, view = array.ctypes.data, array[5:]
    del array
    other = np.empty(SMALLEST, np.uint8)
    assert not np.may_share_memory(other, view)
    del view
    assert np.empty(SMALLEST + 1, np.uint8).ctypes.data != address
    assert np.empty(SMALLEST // 8).ctypes.data == address


@pooled
def test_what_waits_is_bounded_and_recent():
    most = pool.kept_bytes()
    arrays = [np.empty(LARGEST, np.uint8) for _ in range(2 * most // LARGEST)]
    del arrays
    assert most - LARGEST < pool.waiting_bytes() <= most
    address = np.empty(3 << 20, np.uint8).ctypes.data
    assert np.empty(3 << 20, np.uint8).ctypes.data == address


@pooled
def test_an_array_too_large_for_any_memory_is_refused():
    for make in np.empty, np.zeros:
        with pytest.raises(MemoryError):
            make(2**63 - 1, np.uint8)


def test_threads_never_share_a_block():
    together = threading.Barrier(4, timeout=60)

    def work(number):
        is_intact = True
        for _ in range(30):
            array = np.full(SMALLEST, number, np.uint8)
            together.wait()
            is_intact &= get_handler_name(array) == "tensorzip" and bool((array == number).all())
        return is_intact

    assert all(Workers(4).map(work, range(4)))


@pytest.mark.parametrize("threads", [1, 2])
def test_the_callers_own_arrays_are_left_to_numpy(threads):
    usual, array = get_handler_name(), np.random.default_rng(0).random((70, 80, 90))
    decoded = tensorzip.decompress(tensorzip.compress(array, threads=threads), threads=threads)
    with pytest.raises(ZeroDivisionError):
        list(Workers(threads).map(divmod, [1], [0]))
    assert get_handler_name() == get_handler_name(decoded) == usual
