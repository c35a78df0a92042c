"""tensorzip verify"""

from functools import partial

import click

from tensorzip.cli import options
from tensorzip.cli.batch import Job, Outcome, run_jobs
from tensorzip.cli.inputs import Input, find_archives
from tensorzip.container.reader import SALVAGE_HINT
from tensorzip.parallel.workers import Workers


@click.command(short_help="Check that .tzp files are whole.")
@options.inputs
@options.batch
def verify(inputs: tuple[str, ...], recursive: bool, threads: int | None, quiet: bool) -> None:
    """Check every checksum of INPUTS and decode every brick, writing nothing.

    Damage is reported with the region that is lost, and makes the exit status 1.

    \b
    Examples:
      tensorzip verify scan.tzp && rm scan.nii.gz
      tensorzip verify packed/ --recursive --quiet
    """
    archives = find_archives(inputs, recursive)
    jobs = [Job(each.name, partial(_verify, each), each.is_small_archive()) for each in archives]
    run_jobs(jobs, threads, quiet)


def _verify(given: Input, workers: Workers) -> Outcome:
    from tensorzip.decoder.archive import find_damage

    with given.open_container(salvage=True) as container:
        damage = find_damage(container, workers)
    if not damage:
        return Outcome(summary=f"{given.name}: OK")
    return Outcome(problems=[*damage[:-1], f"{damage[-1]}; {SALVAGE_HINT}"])
