"""The `sweep` command, which estimates what the default and each PSNR would cost."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tensorzip.cli import options, summaries, terminal
from tensorzip.cli.batch import Outcome, run_jobs, say_notes
from tensorzip.formats import stem
from tensorzip.formats.common.options import ReadOptions
from tensorzip.jobs.batch import Job
from tensorzip.jobs.inputs import Input, find_sources
from tensorzip.jobs.outputs import plot_paths
from tensorzip.jobs.staging import Stager
from tensorzip.parallel.workers import Workers

if TYPE_CHECKING:
    from tensorzip.analysis.sweep import Default, Point, Sweep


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
    """Estimate what the default and each PSNR would cost for each of INPUTS.

    It lists the size and the error of an encode with no target, the size that --psnr would give,
    the ranks that --ranks would need, and the data's own noise.

    \b
    Examples:
      tensorzip sweep scan.nii.gz
      tensorzip sweep clip.mp4 --plot curve.png
      tensorzip sweep climate.nc --variable wind --json
    """
    found = find_sources(inputs, recursive)
    say_notes(found.notes("no known input"), quiet)
    sources = found.inputs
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
        results = sweeping.sweep(source, workers, several=bool(read.variables))
    if plot:
        with stager.staged(plot) as staged:
            plots.plot_sweep(results, staged)
    if as_json:
        return Outcome([summaries.json_line({"file": given.name, **r.as_dict()}) for r in results])
    lines = []
    for result in results:
        title = ": ".join(filter(None, (given.name, result.variable.name)))
        lines += ["", title, *_table(result), _default_line(result), *_noise_lines(result)]
    return Outcome(lines[1:])


def _table(result: "Sweep") -> list[str]:
    """The default's row stands among the others, in the order of their errors."""

    def row(name: str, point: "Point | Default", ranks: str) -> list[str]:
        rmse = f"{point.rmse:.3g}" if point.rmse else "lossless"
        ratio = result.variable.nbytes / point.size
        return [name, rmse, terminal.size_text(point.size), f"{ratio:,.1f}", ranks]

    rows = [
        row(f"{point.psnr:g}", point, ",".join(map(str, point.ranks or ())) or "too large")
        for point in result.points
    ]
    coarser = sum(point.rmse > result.default.rmse for point in result.points)
    rows.insert(coarser, row("default", result.default, ""))
    titles = ["--psnr", "RMSE", "size", "ratio", f"--ranks {','.join(result.rank_axes)}"]
    return terminal.table([titles, *rows], left=0)


def _default_line(result: "Sweep") -> str:
    return f"The default, with no target, is {result.default.choice}."


def _noise_lines(result: "Sweep") -> list[str]:
    if result.noise_psnr is None:
        return ["No noise floor was found."]
    floor = (
        f"The noise floor, RMSE {result.noise_rmse:.3g} or {result.noise_psnr:.1f} dB, is no "
        "target: an error that large removes the noise that later statistics rest on."
    )
    uneven = (
        f"Some channels or levels have a noise of only {result.least_noise:.3g}. "
        "The default follows it; one PSNR for all does not."
    )
    return [floor, uneven] if result.least_noise < result.noise_rmse / 2 else [floor]
