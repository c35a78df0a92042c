"""tensorzip verify"""

from functools import partial

import click

from tensorzip.cli import options
from tensorzip.cli.batch import Outcome, run_jobs
from tensorzip.jobs.batch import Job
from tensorzip.jobs.inputs import Input, find_archives
from tensorzip.parallel.workers import Workers


@click.command(short_help="Check that .tzp files are whole and can be restored.")
@options.inputs
@options.batch
def verify(inputs: tuple[str, ...], recursive: bool, threads: int | None, quiet: bool) -> None:
    """Prove that INPUTS can be restored to their own kinds of file.

    It checks every checksum, decodes every brick, and tries the format's writer on the stored
    metadata. Damage is reported with the region that is lost. Any doubt makes the exit status 1.

    \b
    Examples:
      tensorzip verify scan.tzp && rm scan.nii.gz
      tensorzip verify packed/ --recursive --quiet
    """
    archives = find_archives(inputs, recursive)
    jobs = [Job(each.name, partial(_verify, each), each.is_small_archive()) for each in archives]
    run_jobs(jobs, threads, quiet)


def _verify(given: Input, workers: Workers) -> Outcome:
    from tensorzip.decoder.verification import find_problems

    with given.open_container(salvage=True) as container:
        problems = find_problems(container, workers, hint=True)
    return Outcome(summary="" if problems else f"{given.name}: OK", problems=problems)
