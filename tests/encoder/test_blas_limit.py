from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from tensorzip.parallel.workers import one_blas_thread


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_the_limit_holds_when_threads_take_turns():
    with one_blas_thread():
        pass
    before = blas_threads()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for opener, closer in [(first, second), (second, first), (first, first), (second, second)]:
            limit = one_blas_thread()
            opener.submit(limit.__enter__).result()
            assert set(blas_threads()) == {1}
            closer.submit(limit.__exit__, None, None, None).result()
            assert blas_threads() == before
