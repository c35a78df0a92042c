"""A simulation of 64 workers on a 1024³ volume, and the measured speed-up of two threads.

    python benchmarks/scheduling.py [--folder FOLDER] [--only psnr] [--no-real] [--no-simulation]

Each command really runs, and `recording.py` notes its tasks and where the main thread waits for
them. That record is then played on the workers. All of the main thread's work, and every task's
time under the GIL, take turns on one lock. The speed-up is the total work over the time that this
takes, from the opening of the input to the finished output.

Left out are Python's start, the disk, locks inside the system (most file systems let one thread
write to a file at a time), the bandwidth of memory, and the cost of handing the GIL over. A real
machine does worse for each of these. The default needs 12 GB in the folder and 4 GB of memory.
"""

import argparse
import heapq
import itertools
import tempfile
import time
from collections import Counter, deque
from pathlib import Path

import numpy as np
from commands import TENSORZIP, seconds_and_megabytes
from fields import field
from measuring import header, row
from recording import record, run

from tensorzip.jobs.snapshot import SETTLED_SECONDS

TARGETS = {
    "none": (),
    "psnr": ("--psnr", 60),
    "max-error": ("--max-error", 0.03),
    "max-rel-error": ("--max-rel-error", 0.01),
    "ratio": ("--ratio", 20),
    "lossless": ("--lossless",),
    "ranks": ("--ranks", 64),
}
TURNS = 8
"""A task takes the GIL this many times, evenly spaced."""


def volume(folder, shape):
    """Fields that grow louder and rougher along the first axis. A file that is there is kept."""
    path = folder / f"volume_{'x'.join(map(str, shape[::-1]))}_float32.raw"
    if not path.exists():
        smooth, rough = field((120, 250, 270)), field((100, 230, 210), 1, noise=0.05)
        with open(path.with_suffix(".part"), "wb") as file:
            for index in range(shape[0]):
                first, second = (
                    np.pad(cube[index % len(cube)], [(0, n) for n in shape[1:]], "wrap")
                    for cube in (smooth, rough)
                )
                share = index / shape[0]
                corner = np.s_[: shape[1], : shape[2]]
                (first[corner] * (0.3 + share) + second[corner] * share**2).tofile(file)
        path.with_suffix(".part").rename(path)
    return path


class Simulation:
    """Each thread is a generator of what it needs next: the lock, some time, or a task's end."""

    def __init__(self, recording, workers):
        self._recording, self._idle = recording, workers
        self._queued, self._done, self._awaited = deque(), set(), {}
        self._agenda, self._order = [], itertools.count()
        self.seconds = lock_is_free = 0.0
        self._resume(self._main(), 0.0)
        while self._agenda:
            self.seconds, _, thread = heapq.heappop(self._agenda)
            match next(thread, None):
                case "locked", seconds:
                    lock_is_free = max(lock_is_free, self.seconds) + seconds
                    self._resume(thread, lock_is_free)
                case "free", seconds:
                    self._resume(thread, self.seconds + seconds)
                case "wait", task:
                    self._awaited[task] = thread

    def _resume(self, thread, when):
        heapq.heappush(self._agenda, (when, next(self._order), thread))

    def _main(self):
        for step in self._recording.steps:
            yield "locked", step.seconds
            if step.waits and step.task not in self._done:
                yield "wait", step.task
            elif not step.waits and step.task is not None:
                self._queued.append(step.task)
                if self._idle:
                    self._idle -= 1
                    self._resume(self._worker(), self.seconds)

    def _worker(self):
        while self._queued:
            number = self._queued.popleft()
            kind, seconds = self._recording.tasks[number]
            held = seconds * self._recording.gil_share(kind)
            for _ in range(TURNS):
                yield "locked", held / TURNS
                yield "free", (seconds - held) / TURNS
            self._done.add(number)
            if number in self._awaited:
                self._resume(self._awaited.pop(number), self.seconds)
        self._idle += 1


def simulate(name, recording, workers, details):
    by_kind = Counter()
    for kind, seconds in recording.tasks:
        by_kind[kind] += seconds
    main = sum(step.seconds for step in recording.steps)
    held = sum(seconds * recording.gil_share(kind) for kind, seconds in by_kind.items())
    work, taken = main + by_kind.total(), Simulation(recording, workers).seconds
    bounds = {
        "the workers": by_kind.total() / workers,
        "the main thread" if main > held else "the GIL": main + held,
        "waits for tasks": Simulation(recording, len(recording.tasks)).seconds - main - held,
    }
    times = (f"{each:.2f}" for each in (work, main, held, taken))
    row(name, len(recording.tasks), *times, f"{work / taken:.1f}×", max(bounds, key=bounds.get))
    for kind, count in Counter(task.kind for task in recording.tasks).items() if details else ():
        seconds = by_kind[kind]
        row(f"… {kind}", count, f"{seconds:.2f}", "", f"{seconds * recording.gil_share(kind):.2f}")


def commands(source, folder, options):
    """The name and the arguments of each command. Its output lasts only while it is needed."""
    stored, decoded = folder / "volume.tzp", folder / "decoded.raw"
    for name in options.only:
        flags = *TARGETS[name], "--effort", options.effort
        yield f"encode, {name}", ("encode", source, *flags, "-o", stored, "-q"), stored
        yield f"decode, {name}", ("decode", stored, "-o", decoded, "-q"), decoded
        decoded.unlink()
        stored.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, help="where the volume is kept between runs")
    parser.add_argument("--shape", type=int, nargs=3, default=[1024] * 3)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--effort", default="default")
    parser.add_argument("--details", action="store_true", help="list each kind of task")
    parser.add_argument("--no-simulation", action="store_true")
    parser.add_argument("--no-real", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        source = volume(options.folder or folder, options.shape)
        # A file that has just been written is hashed twice.
        time.sleep(max(source.stat().st_ctime + SETTLED_SECONDS - time.time(), 0))
        if not options.no_simulation:
            for _, arguments, _ in commands(volume(folder, (64, 64, 64)), folder, options):
                run(arguments)  # Imports are part of Python's start.
            print(f"A SIMULATION of {options.workers} workers. Times are in seconds.\n")
            times = "Work", "Main thread", "Under the GIL", "Taken"
            header("Command", "Tasks", *times, "Speed-up", "Limited most by")
            for name, arguments, _ in commands(source, folder, options):
                simulate(name, record(arguments, options.workers), options.workers, options.details)
        if not options.no_real:
            print("\nMeasured on this machine, in wall time.\n")
            header("Command", "One thread, s", "Two threads, s", "Speed-up", "Peak MB of two")
            for name, arguments, output in commands(source, folder, options):
                one, _ = seconds_and_megabytes(TENSORZIP, *map(str, arguments), "--threads", "1")
                output.unlink()
                two, peak = seconds_and_megabytes(TENSORZIP, *map(str, arguments), "--threads", "2")
                row(name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}×", f"{peak:.0f}")


if __name__ == "__main__":
    main()
