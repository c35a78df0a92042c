"""Runs a command's files: small ones side by side, large ones in turn, past any that fail."""

import itertools
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from tensorzip.cli import interrupts, terminal
from tensorzip.core.dataset import Description
from tensorzip.errors import ArgumentError
from tensorzip.parallel import open_workers
from tensorzip.parallel.workers import Workers

SMALL_BYTES = 4 << 20
"""Samples up to this size make too few bricks to keep several threads busy."""
TINY_BYTES = 128 << 10
"""Up to this size decoding is mostly Python, and threads would only queue for its lock."""


@dataclass(frozen=True)
class Outcome:
    """What a file has to say. Nothing is printed from a job, so that lines keep their order."""

    lines: Sequence[str] = ()
    """For standard output."""
    notes: Sequence[str] = ()
    summary: str = ""
    problems: Sequence[str] = ()
    """Any of these makes the file a failure."""
    wrong_usage: bool = False
    value: Any = None
    """For the command's `conclude`."""


@dataclass(frozen=True)
class Job:
    name: str
    run: Callable[[Workers], Outcome]
    small: bool = False


def failure(error: Exception) -> Outcome:
    return Outcome(problems=[terminal.explain(error)], wrong_usage=isinstance(error, ArgumentError))


def failed_job(name: str, error: Exception) -> Job:
    """For an error in planning, which is reported in its turn."""
    return Job(name, lambda workers: failure(error), small=True)


def is_small(description: Description) -> bool:
    """Whether a .tzp gains from being decoded beside others."""
    return TINY_BYTES < sum(variable.nbytes for variable in description.variables) <= SMALL_BYTES


def run_jobs(
    jobs: Sequence[Job],
    threads: int | None = None,
    quiet: bool = False,
    scheduler: str | None = None,
    conclude: Callable[[list[Outcome]], None] = lambda outcomes: None,
) -> None:
    """Print each job's outcome in order, and exit with 1 or 2 if any has failed."""
    outcomes = []
    with (
        open_workers(threads, scheduler) as workers,
        terminal.progress_bar("all", len(jobs), quiet or len(jobs) == 1, " files") as advance,
        closing(_outcomes(jobs, workers)) as running,
    ):
        for job, outcome in zip(jobs, running, strict=True):
            outcomes.append(outcome)
            _print(job.name, outcome, quiet)
            advance(1)
    conclude(outcomes)
    failed = [job.name for job, outcome in zip(jobs, outcomes, strict=True) if outcome.problems]
    if failed and len(jobs) > 1:
        terminal.say(
            f"tensorzip: {len(failed)} of {len(jobs)} failed:", *(f"  {n}" for n in failed)
        )
    if failed:
        sys.exit(2 if all(outcome.wrong_usage for outcome in outcomes) else 1)


def _outcomes(jobs: Sequence[Job], workers: Workers) -> Generator[Outcome, None, None]:
    for small, group in itertools.groupby(jobs, lambda job: job.small):
        alike = list(group)
        if small and workers.shares_memory and 1 < workers.threads <= 2 * (len(alike) - 1):
            with ThreadPoolExecutor(workers.threads) as pool:
                yield from pool.map(_attempt, alike, itertools.repeat(Workers(1)))
        else:
            yield from (_attempt(job, workers) for job in alike)


def _attempt(job: Job, workers: Workers) -> Outcome:
    try:
        return job.run(workers)
    except BrokenPipeError:
        raise
    except Exception as error:
        interrupts.keep_stopping()
        return failure(error)


def _print(name: str, outcome: Outcome, quiet: bool) -> None:
    terminal.show(*outcome.lines)
    if not quiet:
        terminal.say(*(f"{name}: note: {note}" for note in dict.fromkeys(outcome.notes)))
        terminal.say(*filter(None, [outcome.summary]))
    terminal.say(*(f"tensorzip: {name}: {problem}" for problem in outcome.problems))
