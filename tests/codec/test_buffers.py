import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorzip.codec import buffers
from tensorzip.codec.buffers import REUSED_BYTES, aligned, reused

SIZE = REUSED_BYTES.start


@pytest.fixture(autouse=True)
def waiting(monkeypatch):
    monkeypatch.setattr(buffers, "_waiting", defaultdict(list))
    return lambda: sum(len(block) for blocks in buffers._waiting.values() for block in blocks)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f2", "f8", "?"])
@pytest.mark.parametrize("shape", [(), (3, 5), (SIZE,), (3, SIZE + 1)])
def test_arrays_are_as_asked(shape, dtype):
    for array in aligned(shape, dtype), reused(shape, dtype):
        assert (array.shape, array.dtype) == (shape, np.dtype(dtype))
        assert array.flags.c_contiguous and array.flags.writeable and array.flags.aligned
    assert aligned(shape, dtype).ctypes.data % 64 == 0


def slice_of_a_view(array):
    return array.view("u4").reshape(2, -1).T[5:][::-1]


@pytest.mark.parametrize(
    "view_of",
    [
        np.asarray,
        slice_of_a_view,
        memoryview,
        np.frombuffer,
        lambda array: np.broadcast_to(array[:1], (9,)),
        lambda array: np.lib.stride_tricks.sliding_window_view(array, 2),
    ],
)
def test_memory_is_used_again_only_when_its_last_view_has_gone(view_of, waiting):
    array = reused((SIZE,), "u1")
    address, view = array.ctypes.data, view_of(array)
    del array
    other = reused((SIZE,), "u1")
    assert not np.may_share_memory(other, np.asarray(view)) and not waiting()
    del view
    assert waiting() == SIZE
    assert reused((SIZE // 8,), "f8").ctypes.data == address


def test_a_block_never_serves_an_array_that_is_larger(waiting):
    reused((SIZE,), "u1")
    larger = reused((SIZE + 1,), "u1")
    assert waiting() == SIZE
    del larger
    assert waiting() > 2 * SIZE


def test_what_waits_is_bounded(waiting):
    arrays = [reused((size,), "u1") for size in (SIZE, 3 << 20, REUSED_BYTES[-1]) * 9]
    assert sum(map(np.size, arrays)) > 2 * buffers.KEPT_BYTES
    del arrays
    assert buffers.KEPT_BYTES / 2 < waiting() <= buffers.KEPT_BYTES


@pytest.mark.parametrize("size", [SIZE - 1, REUSED_BYTES.stop])
def test_small_and_vast_arrays_are_not_kept(size, waiting):
    reused((size,), "u1")
    assert not waiting()


def test_threads_never_share_a_block():
    together = threading.Barrier(4, timeout=60)

    def work(number):
        is_intact = True
        for _ in range(30):
            array = reused((SIZE,), "u1")
            array[:] = number
            together.wait()
            is_intact &= bool((array == number).all())
        return is_intact

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
