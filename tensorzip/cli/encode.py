"""tensorzip encode"""

from dataclasses import replace
from functools import partial
from typing import Any

import click

from tensorzip.cli import options
from tensorzip.cli.batch import Job, run_jobs
from tensorzip.cli.encoding import Encoder
from tensorzip.cli.inputs import source_trees
from tensorzip.cli.mirror import mirrored
from tensorzip.cli.outputs import plan_targets
from tensorzip.cli.staging import Stager
from tensorzip.cli.targets import RuleCheck, error_options
from tensorzip.cli.trees import Role
from tensorzip.core.rules import EXACT
from tensorzip.core.settings import CHOICES, Settings
from tensorzip.errors import ArgumentError
from tensorzip.formats.common.options import ReadOptions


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
    settings = Settings.of(**given)
    as_data = tuple(rule.pattern for rule in settings.rules if rule.option != EXACT)
    is_exact = settings.max_error == 0 and not as_data
    read = replace(read, audio=not no_audio, as_data=as_data, keep_spelling=is_exact)
    found = source_trees(inputs, recursive, output_dir)
    found.note_others("neither file, folder nor link", quiet)
    sources = found.inputs
    targets = plan_targets(sources, [each.archive_name for each in sources], output, output_dir)
    if as_json and targets[0].path is None:
        raise ArgumentError("--json and the .tzp cannot share standard output; use -o FILE")
    if skip_existing and sources[0].is_pipe:
        raise ArgumentError("--skip-existing cannot recognise standard input; name a file")
    files = [each.files(read) for each in sources]
    kept = [each.path for each in sources if each.role is not Role.LINK]
    kept += [path for group in files for path in group]
    stager = Stager(kept, force, make_folders=output_dir is not None)
    rule_check = RuleCheck(settings, len(sources))
    encoder = Encoder(settings, rule_check, read, stager, skip_existing, quiet, as_json)
    jobs = [
        Job(each.name, partial(encoder.run, each, target), each.is_small(group))
        for each, target, group in zip(sources, targets, files, strict=True)
    ]
    with mirrored(found.folders, output_dir):
        run_jobs(jobs, threads, quiet, scheduler, rule_check.conclude)
