"""A record of what a command's main thread does, and of each task that it gives to the workers.

The command runs as it would with many threads, so it keeps its own limits on work in flight. Only
its pool is replaced, by one that runs each task at once on the calling thread. All times are that
thread's processor time, so waits for other programs and for the disk do not count. The parts that
a task would share with idle threads stay inside it.

Time under the GIL is sampled. A timer interrupts the thread 4,000 times a second, and the handler,
which is compiled, asks `PyGILState_Check`. That gives a share for each kind of task.
"""

import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from tensorzip.cli import main
from tensorzip.parallel import workers

TICK_SECONDS = 1 / 4000


class Task(NamedTuple):
    kind: str
    seconds: float


class Step(NamedTuple):
    """The main thread works for `seconds`, and then starts the numbered task or waits for it."""

    seconds: float
    task: int | None
    waits: bool


class Recording:
    """It stands in for the pool of threads."""

    def __init__(self):
        self.steps, self.tasks = [], []
        self._sampled, self._held = Counter(), Counter()
        self._mark = time.thread_time()

    def gil_share(self, kind):
        """A kind of task that was too quick for any tick counts as holding it."""
        return self._held[kind] / self._sampled[kind] if self._sampled[kind] else 1.0

    def submit(self, function, *arguments):
        number, kind = len(self.tasks), getattr(function, "func", function).__qualname__
        self.step(number, extra=_pool_seconds())
        before, start = _gil_ticks().seconds(), time.thread_time()
        value = workers.with_pooled_memory(function, *arguments)
        self.tasks.append(Task(kind, time.thread_time() - start))
        after = _gil_ticks().seconds()
        self._sampled[kind] += after[0] - before[0]
        self._held[kind] += after[1] - before[1]
        self._mark = time.thread_time()
        return _Done(self, number, value)

    def step(self, task, waits=False, extra=0.0):
        self.steps.append(Step(time.thread_time() - self._mark + extra, task, waits))
        self._mark = time.thread_time()


class _Done(NamedTuple):
    """It stands in for a future."""

    recording: Recording
    number: int
    value: object

    def result(self):
        self.recording.step(self.number, waits=True)
        return self.value

    def cancel(self):
        return False

    def exception(self):
        self.result()


def record(arguments, threads):
    """Run `tensorzip` with these arguments in this process."""
    _pool_seconds()
    _gil_ticks().handle(signal.SIGALRM)
    signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
    recording = Recording()
    try:
        with patch.object(workers, "_pool", lambda threads: recording):
            run([*arguments, "--threads", threads])
        recording.step(None)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return recording


def run(arguments):
    try:
        main(list(map(str, arguments)))
    except SystemExit as end:
        if end.code:
            raise


@cache
def _pool_seconds(count=5000):
    """What a real pool spends on a task, which is all charged to the main thread."""
    with ThreadPoolExecutor(2) as pool:
        start = time.process_time()
        for _ in range(count // 50):
            list(pool.map(int, range(50)))
        return (time.process_time() - start) / count


@cache
def _gil_ticks():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("gil_ticks.py"), folder)
        build = [sys.executable, "-m", "Cython.Build.Cythonize", "-i3", "gil_ticks.py"]
        subprocess.run(build, cwd=folder, check=True, capture_output=True)
        with patch.object(sys, "path", [folder]):
            return import_module("gil_ticks")
