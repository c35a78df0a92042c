"""tensorzip decode"""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from tensorzip import formats
from tensorzip.cli import options, stored, terminal
from tensorzip.cli.batch import Job, Outcome, failed_job, is_small, run_jobs
from tensorzip.cli.inputs import Input, archive_trees, stdin
from tensorzip.cli.mirror import mirrored
from tensorzip.cli.outputs import Target, plan_targets
from tensorzip.cli.staging import Stager
from tensorzip.cli.stamps import Stamp
from tensorzip.cli.trees import Role
from tensorzip.container.reader import Container
from tensorzip.core import notation
from tensorzip.core.dataset import Source
from tensorzip.core.settings import whole_numbers
from tensorzip.decoder.selection import Selection
from tensorzip.errors import ArgumentError
from tensorzip.formats.common import names
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.dicom.listing import holds_mainly_dicom
from tensorzip.parallel.workers import Workers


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
    type=click.IntRange(0, 51),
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
    selection = Selection(
        notation.parse_region(",".join(region)) if region else (),
        None if frames is None else notation.parse_span("--frames", frames),
        whole_numbers("downsample", downsample, 1) if downsample else (),
        ranks and whole_numbers("ranks", ranks, 1),
        blocks,
        variables,
    )
    write = WriteOptions(crf, None if window is None else notation.parse_window(window))
    found = archive_trees(inputs, recursive, output_dir)
    found.note_others("no .tzp", quiet or output_dir is None)
    archives, in_place = found.inputs, output_dir is None
    plans = [_Plan() if output else _plan(each, salvage, write, in_place) for each in archives]
    targets = plan_targets(archives, [plan.name for plan in plans], output, output_dir)
    if crf is not None and targets[0].is_stream:
        raise ArgumentError("--crf needs a file to write; use -o NAME.mp4")
    if window is not None and targets[0].is_stream:
        raise ArgumentError("--window needs a picture to write; use -o NAME.png")
    stager = Stager((each.path for each in archives), force, output_dir is not None)
    decoder = _Decoder(selection, write, salvage, stager, quiet)
    jobs = [
        failed_job(each.name, plan.error)
        if plan.error
        else Job(each.name, partial(decoder.run, each, target, plan.loose), plan.small)
        for each, target, plan in zip(archives, targets, plans, strict=True)
    ]
    with mirrored(found.folders, output_dir):
        run_jobs(jobs, threads, quiet, scheduler)


class _Plan(NamedTuple):
    name: str | None = None
    """Of the default output. It comes from the .tzp's own name, as a stored one may be hostile."""
    small: bool = False
    loose: bool = False
    """The output is a folder whose files go beside it."""
    error: Exception | None = None


def _plan(given: Input, salvage: bool, write: WriteOptions, in_place: bool) -> _Plan:
    if given.is_pipe:
        return _Plan()
    try:
        with given.open_container(salvage) as container:
            description = container.description
        suffix, small = formats.default_suffix(description, write), is_small(description)
        name = formats.restored_name(given.stem, description, write)
    except Exception as error:
        return _Plan(error=error)
    if given.role is Role.DATA and name not in (".", ".."):
        loose = stored.is_loose(description)
        # Beside its archive a name may still be the original's, which no decode replaces.
        is_taken = _holds_source(given.folder) if loose else os.path.lexists(given.folder / name)
        if not (in_place and is_taken):
            return _Plan(name, small, loose)
    stem = given.stem[: len(given.stem) - len(names.matching_suffix(given.stem, [suffix.lower()]))]
    return _Plan(f"{stem or given.stem}.decoded{suffix}", small)


def _holds_source(folder: Path) -> bool:
    has_slices = any(map(names.is_slice, os.listdir(folder)))
    return names.is_zarr(folder) or has_slices or holds_mainly_dicom(folder)


@dataclass(frozen=True)
class _Decoder:
    selection: Selection
    write: WriteOptions
    salvage: bool
    stager: Stager
    quiet: bool

    def run(self, given: Input, target: Target, loose: bool, workers: Workers) -> Outcome:
        from tensorzip.decoder.stream import open_piped

        taken = b""
        is_plain = self.selection == Selection() and not self.salvage
        # Only Y4M can be written before the tracks and timestamps, which come last, are known.
        if given.is_pipe and target.is_stream and is_plain:
            opened = open_piped(stdin(), workers)
            if isinstance(opened, Source):
                return Outcome(notes=self._write(opened, given, target, loose)[0])
            taken = opened
        with given.open_container(self.salvage, taken) as container:
            return self._decode(container, given, target, loose, workers)

    def _decode(
        self, container: Container, given: Input, target: Target, loose: bool, workers: Workers
    ) -> Outcome:
        from tensorzip.decoder.archive import Archive

        whole, name = container.description, given.name
        selection = Selection() if whole.is_opaque and given.role is Role.DATA else self.selection
        regions = selection.regions(whole).items()
        total = sum(whole.variables[index].cropped(region).samples for index, region in regions)
        with (
            terminal.progress_bar(name, total, self.quiet) as progress,
            Archive(container, workers, selection, self.salvage, progress) as archive,
        ):
            if not selection.is_cropped:
                archive.check_other_records()
            notes, size = self._write(archive, given, target, loose)
        written = f"its files in {target.path.parent}" if loose and target.path else target.name
        problems = [*container.problems, *dict.fromkeys(map(str, archive.losses))]
        if problems:
            problems.append(f"what is left is in {written}")
        is_link = whole.is_opaque and whole.metadata.get("link") and not target.is_stream
        written += ", a link" if is_link else f", {terminal.size_text(size)}"
        summary = "" if problems or target.is_stream else f"{name}: wrote {written}"
        return Outcome(notes=notes, summary=summary, problems=problems)

    def _write(
        self, source: Source, given: Input, target: Target, loose: bool
    ) -> tuple[list[str], int]:
        """Return the notes, and the bytes of the files that were written."""
        if target.path is None or target.is_stream:
            with target.open(self.stager) as stream:
                return formats.write_stream(source, stream), 0
        stamp = None if given.is_pipe or given.is_url else Stamp.of([given.path.stat()])
        with self.stager.staged(target.path, stamp, loose=loose) as path:
            write = formats.write_source if target.is_named else formats.restore
            notes, own = write(source, path, self.write), source.description
            size = sum(each.stat().st_size for each in path.parent.rglob("*") if each.is_file())
        if given.role is Role.DATA and given.stem == own.name != formats.restored_name(
            own.name, own
        ):
            notes.append(
                f"{Path(own.name).suffix} cannot hold these frames, so the name is another"
            )
        return notes, size
