"""tensorzip encode"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from tensorzip.cli import options, summaries, terminal
from tensorzip.cli.batch import Outcome, run_plan
from tensorzip.cli.targets import error_options
from tensorzip.core.settings import CHOICES, Settings
from tensorzip.errors import ArgumentError
from tensorzip.formats.common.options import ReadOptions

if TYPE_CHECKING:
    from tensorzip.jobs.encoding import Encoded, Written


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
    from tensorzip.jobs.encoding import plan_encode
    from tensorzip.jobs.plans import Places

    places = Places(inputs, output, output_dir, force, recursive)
    read, progress = replace(read, audio=not no_audio), partial(terminal.progress_bar, quiet=quiet)
    plan = plan_encode(places, Settings.of(**given), read, skip_existing, progress)
    if as_json and plan.targets[0].path is None:
        raise ArgumentError("--json and the .tzp cannot share standard output; use -o FILE")
    run_plan(plan, partial(_outcome, as_json), output_dir, threads, quiet, scheduler)


def _outcome(as_json: bool, done: "Encoded") -> Outcome:
    lines = [summaries.json_line(_values(each)) for each in done.archives if as_json]
    if len(done.archives) != 1:
        summary = f"{done.given.name}: {len(done.archives)} files carried"
    elif (only := done.archives[0]).is_skipped:
        summary = f"{only.target.name}: skipped, as it is encoded already"
    else:
        summary = f"{only.target.name}: {summaries.one_line(only.report.as_dict(), only.choice)}"
    return Outcome(lines, done.notes, summary)


def _values(archive: "Written") -> dict[str, Any]:
    values = {"file": archive.target.name, **archive.report.as_dict()}
    if archive.is_skipped:
        return values | {"skipped": True}
    return values | {"skipped": False, "choice": archive.choice or None, "notes": archive.notes}
