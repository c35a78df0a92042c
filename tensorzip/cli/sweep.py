"""The `sweep` command, which estimates what each PSNR would cost."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tensorzip.cli import options, summaries, terminal
from tensorzip.cli.batch import Job, Outcome, run_jobs
from tensorzip.cli.inputs import Input, find_sources
from tensorzip.cli.outputs import plot_paths
from tensorzip.cli.staging import Stager
from tensorzip.formats import stem
from tensorzip.formats.common.options import ReadOptions
from tensorzip.parallel.workers import Workers

if TYPE_CHECKING:
    from tensorzip.analysis.sweep import Sweep


@click.command()
@options.inputs
@options.as_json
@click.option("--plot", type=options.PATH, help="Draw the curve, as in curve.png.")
@click.option("--output-dir", type=options.PATH, metavar="FOLDER", help="Put the plots here.")
@options.force
@options.reading
@options.batch
def sweep(
    inputs: tuple[str, ...],
    as_json: bool,
    plot: str | None,
    output_dir: str | None,
    force: bool,
    read: ReadOptions,
    recursive: bool,
    threads: int | None,
    quiet: bool,
) -> None:
    """Estimate what each PSNR would cost for each of INPUTS, to choose a target.

    It lists the size that --psnr would give, the ranks that --ranks would need, and the noise
    floor, above which the bytes mostly store noise.

    \b
    Examples:
      tensorzip sweep scan.nii.gz
      tensorzip sweep clip.mp4 --plot curve.png
      tensorzip sweep climate.nc --variable wind --json
    """
    sources = find_sources(inputs, recursive, quiet)
    paths = plot_paths(sources, [stem(each.argument) for each in sources], plot, output_dir)
    kept = [path for each in sources for path in (each.path, *each.files(read))]
    run = partial(_run, read, Stager(kept, force, output_dir is not None), as_json)
    jobs = [
        Job(each.name, partial(run, each, path)) for each, path in zip(sources, paths, strict=True)
    ]
    run_jobs(jobs, threads, quiet)


def _run(
    read: ReadOptions,
    stager: Stager,
    as_json: bool,
    given: Input,
    plot: Path | None,
    workers: Workers,
) -> Outcome:
    from tensorzip.analysis import plots
    from tensorzip.analysis import sweep as sweeping

    if plot:
        plots.check_picture(plot)
        stager.check(plot)
    with given.open_source(read) as source:
        result = sweeping.sweep(source, workers)
    if plot:
        with stager.staged(plot) as staged:
            plots.plot_sweep(result, staged)
    if as_json:
        return Outcome([summaries.json_line({"file": given.name, **result.as_dict()})])
    return Outcome([given.name, *_table(result), _noise_line(result)])


def _table(result: "Sweep") -> list[str]:
    rows = [["--psnr", "RMSE", "size", "ratio", f"--ranks {','.join(result.rank_axes)}"]]
    rows += [
        [
            f"{point.psnr:g}",
            f"{point.rmse:.3g}",
            terminal.size_text(point.size),
            f"{result.variable.nbytes / point.size:,.1f}",
            ",".join(map(str, point.ranks)) if point.ranks else "too large",
        ]
        for point in result.points
    ]
    return terminal.table(rows, left=0)


def _noise_line(result: "Sweep") -> str:
    if result.noise_psnr is None:
        return "No noise floor shows."
    return (
        f"The noise floor is about {result.noise_psnr:.1f} dB (RMSE {result.noise_rmse:.3g}); "
        "above it, added bytes mostly store noise."
    )
