"""Runs the jobs of several files: small ones side by side, large ones in turn, past failures."""

import itertools
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Generic, TypeVar

from tensorzip.core.dataset import Description
from tensorzip.parallel.workers import Workers

T = TypeVar("T")

SMALL_BYTES = 4 << 20
"""Samples up to this size make too few bricks to keep several threads busy."""
TINY_BYTES = 128 << 10
"""Up to this size decoding is mostly Python, and threads would only queue for its lock."""

Progress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]
"""From a file's name and its samples, it makes a function to call with each amount that is done."""


def no_progress(name: str, total: float) -> AbstractContextManager[Callable[[float], None]]:
    return nullcontext(lambda amount: None)


@dataclass(frozen=True)
class Job(Generic[T]):
    name: str
    run: Callable[[Workers], T]
    small: bool = False


def failed_job(name: str, error: Exception) -> Job:
    """For an error in planning, which is reported in its turn."""

    def fail(workers: Workers) -> None:
        raise error

    return Job(name, fail, small=True)


def is_small(description: Description) -> bool:
    """Whether a .tzp gains from being decoded beside others."""
    return TINY_BYTES < sum(variable.nbytes for variable in description.variables) <= SMALL_BYTES


def results(jobs: Sequence[Job[T]], workers: Workers) -> Generator[T | Exception, None, None]:
    """What each job returns or raises, in order."""
    for small, group in itertools.groupby(jobs, lambda job: job.small):
        alike = list(group)
        if small and workers.shares_memory and 1 < workers.threads <= 2 * (len(alike) - 1):
            with ThreadPoolExecutor(workers.threads) as pool:
                yield from pool.map(_attempt, alike, itertools.repeat(Workers(1)))
        else:
            yield from (_attempt(job, workers) for job in alike)


def _attempt(job: Job[T], workers: Workers) -> T | Exception:
    try:
        return job.run(workers)
    except BrokenPipeError:
        raise
    except Exception as error:
        # The error is kept, and its frames would keep the file's samples with it.
        traceback.clear_frames(error.__traceback__)
        return error
