"""tensorzip decode"""

from functools import partial
from typing import TYPE_CHECKING

import click

from tensorzip.cli import options, terminal
from tensorzip.cli.batch import Outcome, run_plan
from tensorzip.core import notation
from tensorzip.formats.common.options import MOST_CRF, WriteOptions

if TYPE_CHECKING:
    from tensorzip.jobs.decoding import Decoded


@click.command(short_help="Restore .tzp files, or parts or previews of them.")
@options.inputs
@options.outputs
@click.option(
    "--region",
    multiple=True,
    metavar="A:B,:,C",
    help="A part; axes as for --ranks, or by name, as in time=0:10.",
)
@click.option("--frames", metavar="A:B", help="A part of the slowest axis, from 0.")
@click.option(
    "--downsample",
    type=options.NUMBERS,
    metavar="N",
    help="Average N samples along each axis but channels (video: not time); or a factor for each.",
)
@click.option("--ranks", type=options.NUMBERS, help="Preview a --ranks file at lower ranks.")
@click.option("--blocks", type=click.IntRange(min=1), metavar="K", help="Use the first K blocks.")
@click.option(
    "--variable",
    "variables",
    multiple=True,
    metavar="NAME",
    help="One array of a file that holds several. May be repeated.",
)
@click.option(
    "--crf",
    type=click.IntRange(0, MOST_CRF),
    metavar="N",
    help="Write a small, inexact video for ordinary players; 20 suits most.",
)
@click.option("--window", metavar="LOW:HIGH", help="Pictures: the values for black and white.")
@click.option("--salvage", is_flag=True, help="Recover what is left of a damaged file.")
@options.batch
@options.scheduler
def decode(
    inputs: tuple[str, ...],
    output: str | None,
    output_dir: str | None,
    force: bool,
    region: tuple[str, ...],
    frames: str | None,
    downsample: tuple[int, ...] | None,
    ranks: tuple[int, ...] | None,
    blocks: int | None,
    variables: tuple[str, ...],
    crf: int | None,
    window: str | None,
    salvage: bool,
    recursive: bool,
    threads: int | None,
    quiet: bool,
    scheduler: str | None,
) -> None:
    """Decode each of INPUTS into NAME.decoded, as the kind of file that it came from.

    The suffix of -o picks another kind, and no suffix means a folder of slices. Standard output
    gets Y4M for a video, bare samples for a raw file, and .npy otherwise. With --recursive, a tree
    comes back under its own names.

    \b
    Examples:
      tensorzip decode scan.tzp
      tensorzip decode scan.tzp --region 100:164,:,40 -o part.nii.gz
      tensorzip decode run.tzp --region time=0:10 -o start.nc
      tensorzip decode clip.tzp --frames 100:200 --crf 20 -o preview.mp4
      tensorzip decode packed/ --recursive --output-dir restored/
      tensorzip decode clip.tzp -o - | ffplay -
    """
    from tensorzip.decoder.selection import Selection
    from tensorzip.jobs.decoding import plan_decode
    from tensorzip.jobs.plans import Places

    selection = Selection.of(
        notation.parse_region(",".join(region)) if region else (),
        None if frames is None else notation.parse_span("--frames", frames),
        downsample,
        ranks,
        blocks,
        variables,
    )
    write = WriteOptions(crf, None if window is None else notation.parse_window(window))
    places = Places(inputs, output, output_dir, force, recursive)
    progress = partial(terminal.progress_bar, quiet=quiet)
    plan = plan_decode(places, selection, write, salvage, progress)
    run_plan(plan, _outcome, output_dir, threads, quiet, scheduler)


def _outcome(done: "Decoded") -> Outcome:
    if done.problems or done.target.is_stream:
        return Outcome(notes=done.notes, problems=done.problems)
    size = "a link" if done.is_link else terminal.size_text(done.size)
    return Outcome(notes=done.notes, summary=f"{done.given.name}: wrote {done.place}, {size}")
