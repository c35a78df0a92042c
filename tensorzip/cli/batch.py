"""Runs a command's files, and prints what became of each."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tensorzip.cli import interrupts, terminal
from tensorzip.errors import ArgumentError
from tensorzip.jobs.batch import Job, T, results
from tensorzip.parallel import open_workers

if TYPE_CHECKING:
    from tensorzip.jobs.plans import Plan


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


def say_notes(notes: Sequence[str], quiet: bool) -> None:
    terminal.say(*(f"note: {note}" for note in notes if not quiet))


def run_plan(
    plan: "Plan[T]",
    outcome_of: Callable[[T], Outcome],
    output_dir: str | None,
    threads: int | None,
    quiet: bool,
    scheduler: str | None,
) -> None:
    from tensorzip.jobs.mirror import mirrored

    def conclude(outcomes: list[Outcome]) -> None:
        if not any(outcome.problems for outcome in outcomes):
            plan.conclude()

    say_notes(plan.notes, quiet)
    with mirrored(plan.found.folders, output_dir):
        run_jobs(plan.jobs, threads, quiet, scheduler, conclude, outcome_of)


def run_jobs(
    jobs: Sequence[Job[Any]],
    threads: int | None = None,
    quiet: bool = False,
    scheduler: str | None = None,
    conclude: Callable[[list[Outcome]], None] = lambda outcomes: None,
    outcome_of: Callable[[Any], Outcome] = lambda result: result,
) -> None:
    """Print each job's outcome in order, and exit with 1 or 2 if any has failed."""
    outcomes = []
    with (
        open_workers(threads, scheduler) as workers,
        terminal.progress_bar("all", len(jobs), quiet or len(jobs) == 1, " files") as advance,
        closing(results(jobs, workers)) as running,
    ):
        for job, result in zip(jobs, running, strict=True):
            outcome = _failure(result) if isinstance(result, Exception) else outcome_of(result)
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


def _failure(error: Exception) -> Outcome:
    interrupts.keep_stopping()
    return Outcome(problems=[terminal.explain(error)], wrong_usage=isinstance(error, ArgumentError))


def _print(name: str, outcome: Outcome, quiet: bool) -> None:
    terminal.show(*outcome.lines)
    if not quiet:
        terminal.say(*(f"{name}: note: {note}" for note in dict.fromkeys(outcome.notes)))
        terminal.say(*filter(None, [outcome.summary]))
    terminal.say(*(f"tensorzip: {name}: {problem}" for problem in outcome.problems))
