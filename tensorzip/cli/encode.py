"""tensorzip encode"""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from tensorzip import formats
from tensorzip.cli import options, stored, summaries, terminal
from tensorzip.cli.batch import Job, Outcome, run_jobs
from tensorzip.cli.inputs import SUFFIX, Input, find_sources
from tensorzip.cli.outputs import Target, plan_targets
from tensorzip.cli.staging import Stager
from tensorzip.cli.targets import RuleCheck, error_options
from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.core.dataset import Source
from tensorzip.core.settings import CHOICES, Settings
from tensorzip.errors import ArgumentError, OutputError, TensorzipError
from tensorzip.formats.common.options import ReadOptions
from tensorzip.parallel.workers import Workers


def _choice(name: str, text: str) -> options.Decorator:
    text += f"  [default: {getattr(Settings, name)}]"
    return click.option(f"--{name}", type=click.Choice(CHOICES[name]), help=text)


def _number(flag: str, kind: type, metavar: str, text: str) -> options.Decorator:
    return click.option(flag, type=kind, metavar=metavar, help=text)


_settings = options.together(
    error_options,
    _number("--ratio", float, "R", "Target: at least R:1 against the raw samples."),
    _number("--size", str, "SIZE", "Target: a file of at most this size, as in 2MB."),
    click.option(
        "--ranks",
        type=options.NUMBERS,
        help="Target: a model of these ranks (video: width,height,frames); or one for all axes.",
    ),
    _choice("effort", "More gives a smaller file."),
    click.option(
        "--fill-value",
        type=float,
        multiple=True,
        metavar="V",
        help="A value that means missing, and is kept exactly. May be repeated.",
    ),
    _choice("model", "With --ranks: the decomposition."),
    click.option("--tile", type=options.NUMBERS, help="With --ranks: a model a tile; 0 is whole."),
    _number("--blocks", int, "B", "With --ranks: an incremental model of B blocks."),
    _choice("quantizer", "With --ranks: how core and factors are rounded."),
    _number("--core-bits", int, "N", "With --quantizer fixed or log."),
    _number("--factor-bits", int, "N", "With --quantizer fixed or log."),
    _choice("init", "With --ranks: the first factors."),
    _number("--max-iter", int, "N", "With --ranks: the most sweeps."),
    _number("--tol", float, "T", "With --ranks: stop when a sweep gains less."),
    _number("--seed", int, "N", "With --ranks: for a random start."),
)


@click.command(short_help="Compress video, volumes and arrays into .tzp files.")
@options.inputs
@options.outputs
@click.option("--skip-existing", is_flag=True, help="Skip inputs that this command has encoded.")
@_settings
@options.reading
@click.option("--no-audio", is_flag=True, help="Drop audio and subtitles.")
@options.batch
@options.scheduler
@options.as_json
def encode(
    inputs: tuple[str, ...],
    output: str | None,
    output_dir: str | None,
    force: bool,
    skip_existing: bool,
    read: ReadOptions,
    no_audio: bool,
    recursive: bool,
    threads: int | None,
    quiet: bool,
    scheduler: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Compress each of INPUTS into NAME.tzp.

    An input is a video, a volume, an array, a folder or quoted pattern of slices, or - for standard
    input. With no target, the error is a quarter of the data's own noise, a video gets a quality
    for viewing, and labels, masks and grids are exact. An error option also takes NAME=VALUE, for
    the variables or files of that name or pattern.

    \b
    Examples:
      tensorzip encode scan.nii.gz
      tensorzip encode run.nc --max-error temp=0.01 --max-rel-error 'q*=0.001' --exact weights
      tensorzip encode clip.mp4 --ranks 40,40,15
      tensorzip encode scan.raw --dims 256,256,128 --dtype uint8 --max-error 2
      tensorzip encode data/ --recursive --output-dir packed/ --skip-existing
      ffmpeg -i clip.mp4 -f yuv4mpegpipe - | tensorzip encode - -o clip.tzp
    """
    settings, read = Settings.of(**given), replace(read, audio=not no_audio)
    sources = find_sources(inputs, recursive, quiet)
    names = [formats.stem(each.argument) + SUFFIX for each in sources]
    targets = plan_targets(sources, names, output, output_dir)
    if as_json and targets[0].path is None:
        raise ArgumentError("--json and the .tzp cannot share standard output; use -o FILE")
    if skip_existing and sources[0].is_pipe:
        raise ArgumentError("--skip-existing cannot recognise standard input; name a file")
    files = [each.files(read) for each in sources]
    kept = [*(each.path for each in sources), *(path for group in files for path in group)]
    stager = Stager(kept, force, make_folders=output_dir is not None)
    encoder = _Encoder(
        settings, RuleCheck(settings, len(sources)), read, stager, skip_existing, quiet, as_json
    )
    jobs = [
        Job(each.name, partial(encoder.run, each, target), each.is_small(group))
        for each, target, group in zip(sources, targets, files, strict=True)
    ]
    run_jobs(jobs, threads, quiet, scheduler, encoder.rule_check.conclude)


@dataclass(frozen=True)
class _Encoder:
    settings: Settings
    rule_check: RuleCheck
    read: ReadOptions
    stager: Stager
    skip_existing: bool
    quiet: bool
    as_json: bool

    @property
    def label(self) -> str:
        return stored.label_of(self.settings, self.read)

    def run(self, given: Input, target: Target, workers: Workers) -> Outcome:
        from tensorzip.encoder.job import encode

        if self.skip_existing and target.path and (done := self._finished(given, target.path)):
            self.rule_check.see(done.description)
            lines = self._json(target, done, skipped=True)
            return Outcome(lines, summary=f"{target.name}: skipped, as it is encoded already")
        with (
            given.open_source(self.read) as source,
            target.open(self.stager) as stream,
            terminal.progress_bar(given.name, _samples(source), self.quiet) as progress,
        ):
            self.rule_check.see(source.description)
            encoded = encode(source, stream, self.settings, workers, progress, self.label)
        done, choice, notes = encoded.report, encoded.choice, encoded.notes
        return Outcome(
            self._json(target, done, skipped=False, choice=choice or None, notes=notes),
            notes,
            f"{target.name}: {summaries.one_line(done.as_dict(), choice)}",
        )

    def _json(self, target: Target, report: Report, **more: Any) -> list[str]:
        if not self.as_json:
            return []
        return [summaries.json_line({"file": target.name, **report.as_dict(), **more})]

    def _finished(self, given: Input, path: Path) -> Report | None:
        """The report of an output that this same encode has written. Any other needs --force."""
        if not os.path.isfile(path):
            return None
        wanted = formats.name_and_size(given.path, self.read)
        try:
            container = Container(path)
            if (container.description.name, container.description.size) != wanted:
                raise OutputError("its source had another name or size")
            if container.header.settings != self.label:
                raise OutputError(f"it was made with {container.header.settings or 'no options'}")
            stored.check_checksums(container)
            return Report.of(container)
        except TensorzipError as error:
            if self.stager.force:
                return None
            cause = str(error).partition(";")[0]
            raise OutputError(
                f"{path} exists and cannot be skipped: {cause}; add --force to replace it"
            ) from error


def _samples(source: Source) -> int:
    """A video's length is only an estimate, and a stream's is 0."""
    frames = source.frames_hint
    return sum(
        each.with_length(each.shape[0] or frames).samples for each in source.description.variables
    )
