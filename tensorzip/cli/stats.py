"""The `stats` command, which reports the size and the error of .tzp files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from tensorzip.cli import options, summaries, terminal
from tensorzip.cli.batch import Outcome, run_jobs
from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.core.dataset import CONTENT, Source
from tensorzip.core.versions import MAGIC
from tensorzip.errors import ArgumentError, InputError
from tensorzip.formats.common.options import ReadOptions
from tensorzip.jobs import stored
from tensorzip.jobs.batch import Job
from tensorzip.jobs.inputs import PIPE, Input, find_archives, stdin
from tensorzip.jobs.outputs import plot_paths
from tensorzip.jobs.staging import Stager
from tensorzip.jobs.trees import Role, is_tzp
from tensorzip.parallel.workers import Workers


@click.command(short_help="Report the size and the error of .tzp files.")
@options.inputs
@click.option("--original", type=options.PATH, help="Measure afresh against this source.")
@options.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print a header and one row a file.")
@click.option("--plot", type=options.PATH, help="Draw the errors, as in report.png.")
@click.option("--output-dir", type=options.PATH, metavar="FOLDER", help="Put the plots here.")
@options.force
@options.reading
@options.batch
def stats(
    inputs: tuple[str, ...],
    original: str | None,
    as_json: bool,
    as_csv: bool,
    plot: str | None,
    output_dir: str | None,
    force: bool,
    read: ReadOptions,
    recursive: bool,
    threads: int | None,
    quiet: bool,
) -> None:
    """Report the shape, ranks, size, ratio and error of each of INPUTS.

    Each variable and channel has a row, with its bias, its noise and its error against that noise.
    These are what the encoder measured. Given the original, with --original or as a second
    argument that is not a .tzp, they are measured afresh.

    \b
    Examples:
      tensorzip stats clip.tzp
      tensorzip stats clip.tzp clip.mp4 --plot report.png
      tensorzip stats packed/ --recursive --csv > sizes.csv
    """
    if original is None and len(inputs) == 2 and _is_original(inputs[1], recursive):
        original, inputs = inputs[-1], inputs[:-1]
    if as_json and as_csv:
        raise ArgumentError("--json and --csv are two forms of output; give only one")
    if plot is not None and original in (None, PIPE):
        raise ArgumentError("--plot needs the original as a file; give it with --original")
    archives = find_archives(inputs, recursive)
    if original == PIPE and (len(archives) > 1 or archives[0].is_pipe):
        raise ArgumentError("standard input can be read only once")
    plots = plot_paths(archives, [each.stem for each in archives], plot, output_dir)
    source = None if original is None else Input(original)
    kept = [each.path for each in archives] + ([source.path, *source.files(read)] if source else [])
    reporter = _Reporter(source, read, Stager(kept, force, output_dir is not None), as_json)
    jobs = [
        Job(each.name, partial(reporter.run, each, path), bool(source) and each.is_small_archive())
        for each, path in zip(archives, plots, strict=True)
    ]

    def conclude(outcomes: list[Outcome]) -> None:
        files = [outcome.value for outcome in outcomes if outcome.value]
        if as_csv:
            terminal.show(*summaries.csv_lines(files))
        elif files and not as_json:
            terminal.show(*summaries.overview(files) if len(jobs) > 1 else summaries.page(files[0]))

    run_jobs(jobs, threads, quiet, conclude=conclude)


def _is_original(argument: str, recursive: bool) -> bool:
    if is_tzp(Input(argument).path) or (recursive and os.path.isdir(argument)):
        return False
    if os.path.isfile(argument):
        with suppress(OSError), open(argument, "rb") as file:
            return file.read(len(MAGIC)) != MAGIC
    return True


@contextmanager
def _open_bytes(original: Input, container: Container) -> Iterator[BinaryIO]:
    """The original of a carried file or link."""
    if original.is_pipe:
        yield stdin()
        return
    is_link = container.description.metadata.get("link") and original.path.is_symlink()
    carried = replace(original, role=Role.LINK if is_link else Role.CARRIED)
    with carried.open_source(ReadOptions()) as source:
        yield source.attachments()[CONTENT]


@dataclass(frozen=True)
class _Reporter:
    original: Input | None
    read: ReadOptions
    stager: Stager
    as_json: bool

    def run(self, given: Input, plot: Path | None, workers: Workers) -> Outcome:
        with given.open_container() as container:
            if plot:
                self.stager.check(plot)
            if self.original is None:
                if not given.is_url:  # That would download all of it.
                    stored.check_checksums(container)
                report, remark = Report.of(container), ""
            else:
                report, remark = self._measure(container, self.original, plot, workers)
        values = {"file": given.name, **report.as_dict(), "measured": bool(self.original)}
        lines = [summaries.json_line(values)] if self.as_json else []
        return Outcome(lines, summary=remark, value=values)

    def _measure(
        self, container: Container, original: Input, plot: Path | None, workers: Workers
    ) -> tuple[Report, str]:
        """Compare with the original. Return the report, and a line about the plot if one is due."""
        from tensorzip.analysis.compare import compare, compare_carried

        if container.description.is_opaque:
            if plot:
                raise InputError("it is a carried file, with no samples to plot; leave out --plot")
            with _open_bytes(original, container) as content:
                return compare_carried(container, content, workers), ""
        with self._open_original(original, container) as source:
            comparison = compare(container, source, workers, by_frame=bool(plot))
        if not plot:
            return comparison.report, ""
        from tensorzip.analysis.plots import plot_report

        with self.stager.staged(plot) as staged:
            return comparison.report, f"{plot}: {plot_report(comparison, staged)}"

    def _open_original(self, original: Input, container: Container) -> Source:
        try:
            return original.open_source(stored.options_for_original(container, self.read))
        except InputError as error:
            raise InputError(f"the original {original.name}: {error}") from error
