"""Each .tzp into the file or the folder that it came from, or into another kind."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tensorzip import formats
from tensorzip.container.reader import Container
from tensorzip.core.dataset import Source
from tensorzip.decoder.selection import Selection
from tensorzip.errors import ArgumentError
from tensorzip.formats.common import names
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.dicom.listing import holds_mainly_dicom
from tensorzip.jobs import stored
from tensorzip.jobs.batch import Job, Progress, failed_job, is_small, no_progress
from tensorzip.jobs.inputs import Input, archive_trees, stdin
from tensorzip.jobs.outputs import Target, plan_targets
from tensorzip.jobs.plans import Places, Plan
from tensorzip.jobs.staging import Stager
from tensorzip.jobs.stamps import Stamp
from tensorzip.jobs.trees import Role
from tensorzip.parallel.workers import Workers


class Decoded(NamedTuple):
    given: Input
    target: Target
    notes: Sequence[str]
    place: str = ""
    """Where the output is, in words."""
    size: int = 0
    is_link: bool = False
    problems: Sequence[str] = ()
    """What a salvage has not recovered. Any of these makes the file a failure."""


def plan_decode(
    places: Places,
    selection: Selection,
    write: WriteOptions,
    salvage: bool,
    progress: Progress = no_progress,
    storage_options: Mapping[str, Any] | None = None,
) -> Plan[Decoded]:
    output, output_dir = places.output, places.output_dir
    found, in_place = archive_trees(places.inputs, places.recursive, output_dir), output_dir is None
    archives = [replace(each, storage_options=storage_options) for each in found.inputs]
    defaults = [
        _Default() if output else _default(each, salvage, write, in_place) for each in archives
    ]
    targets = plan_targets(archives, [each.name for each in defaults], output, output_dir)
    if write.crf is not None and targets[0].is_stream:
        raise ArgumentError("--crf needs a file to write; use -o NAME.mp4")
    if write.window is not None and targets[0].is_stream:
        raise ArgumentError("--window needs a picture to write; use -o NAME.png")
    stager = Stager((each.path for each in archives), places.force, not in_place)
    decoder = _Decoder(selection, write, salvage, stager, progress)
    jobs = [
        failed_job(each.name, default.error)
        if default.error
        else Job(each.name, partial(decoder.run, each, target, default.loose), default.small)
        for each, target, default in zip(archives, targets, defaults, strict=True)
    ]
    return Plan(found, targets, jobs, [] if in_place else found.notes("no .tzp"))


class _Default(NamedTuple):
    name: str | None = None
    """Of the default output. It comes from the .tzp's own name, as a stored one may be hostile."""
    small: bool = False
    loose: bool = False
    """The output is a folder whose files go beside it."""
    error: Exception | None = None


def _default(given: Input, salvage: bool, write: WriteOptions, in_place: bool) -> _Default:
    if given.is_pipe:
        return _Default()
    try:
        with given.open_container(salvage) as container:
            description = container.description
        suffix, small = formats.default_suffix(description, write), is_small(description)
        name = formats.restored_name(given.stem, description, write)
    except Exception as error:
        return _Default(error=error)
    if given.role is Role.DATA and name not in (".", ".."):
        loose = stored.is_loose(description)
        # Beside its archive a name may still be the original's, which no decode replaces.
        is_taken = _holds_source(given.folder) if loose else os.path.lexists(given.folder / name)
        if not (in_place and is_taken):
            return _Default(name, small, loose)
    stem = given.stem[: len(given.stem) - len(names.matching_suffix(given.stem, [suffix.lower()]))]
    return _Default(f"{stem or given.stem}.decoded{suffix}", small)


def _holds_source(folder: Path) -> bool:
    has_slices = any(map(names.is_slice, os.listdir(folder)))
    return names.is_zarr(folder) or has_slices or holds_mainly_dicom(folder)


@dataclass(frozen=True)
class _Decoder:
    selection: Selection
    write: WriteOptions
    salvage: bool
    stager: Stager
    progress: Progress

    def run(self, given: Input, target: Target, loose: bool, workers: Workers) -> Decoded:
        from tensorzip.decoder.stream import open_piped

        taken = b""
        is_plain = self.selection == Selection() and not self.salvage
        # Only Y4M can be written before the tracks and timestamps, which come last, are known.
        if given.is_pipe and target.is_stream and is_plain:
            opened = open_piped(stdin(), workers)
            if isinstance(opened, Source):
                notes, _ = self._write(opened, given, target, loose, workers)
                return Decoded(given, target, notes)
            taken = opened
        with given.open_container(self.salvage, taken) as container:
            return self._decode(container, given, target, loose, workers)

    def _decode(
        self, container: Container, given: Input, target: Target, loose: bool, workers: Workers
    ) -> Decoded:
        from tensorzip.decoder.archive import Archive

        whole, name = container.description, given.name
        selection = Selection() if whole.is_opaque and given.role is Role.DATA else self.selection
        regions = selection.regions(whole).items()
        total = sum(whole.variables[index].cropped(region).samples for index, region in regions)
        with (
            self.progress(name, total) as progress,
            Archive(container, workers, selection, self.salvage, progress) as archive,
        ):
            if not selection.is_cropped:
                archive.check_other_records()
            notes, size = self._write(archive, given, target, loose, workers)
        written = f"its files in {target.path.parent}" if loose and target.path else target.name
        problems = [*container.problems, *dict.fromkeys(map(str, archive.losses))]
        if problems:
            problems.append(f"what is left is in {written}")
        is_link = bool(whole.is_opaque and whole.metadata.get("link"))
        return Decoded(given, target, notes, written, size, is_link, problems)

    def _write(
        self, source: Source, given: Input, target: Target, loose: bool, workers: Workers
    ) -> tuple[list[str], int]:
        """Return the notes, and the bytes of the files that were written."""
        if target.path is None or target.is_stream:
            with target.open(self.stager) as stream:
                return formats.write_stream(source, stream), 0
        stamp = None if given.is_pipe or given.is_url else Stamp.of([given.path.stat()])
        with self.stager.staged(target.path, stamp, loose=loose) as path:
            write = formats.write_source if target.is_named else formats.restore
            local = workers.local()
            options = replace(self.write, map=local.with_lag(local.threads + 1).map)
            notes, own = write(source, path, options), source.description
            size = sum(each.stat().st_size for each in path.parent.rglob("*") if each.is_file())
        if given.role is Role.DATA and given.stem == own.name != formats.restored_name(
            own.name, own
        ):
            notes.append(
                f"{Path(own.name).suffix} cannot hold these frames, so the name is another"
            )
        return notes, size
