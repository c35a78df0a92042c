"""Each input into one .tzp, which gets its name only once it is known to be sound."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tensorzip import formats
from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.core.dataset import Source
from tensorzip.core.rules import EXACT
from tensorzip.core.settings import Settings
from tensorzip.errors import (
    ArgumentError,
    MissingLibraryError,
    OutputError,
    TensorzipError,
    UnsupportedError,
)
from tensorzip.formats.common.options import ReadOptions
from tensorzip.jobs import stored
from tensorzip.jobs.batch import Job, Progress, no_progress
from tensorzip.jobs.inputs import Input, source_trees
from tensorzip.jobs.mirror import mirrored
from tensorzip.jobs.outputs import Target, plan_targets
from tensorzip.jobs.plans import Places, Plan
from tensorzip.jobs.rule_check import RuleCheck
from tensorzip.jobs.snapshot import Snapshot
from tensorzip.jobs.staging import Stager
from tensorzip.jobs.trees import SUFFIX, Role
from tensorzip.parallel.workers import Workers


class Written(NamedTuple):
    target: Target
    report: Report
    choice: str = ""
    """The target that was chosen, where the settings name none."""
    notes: Sequence[str] = ()
    is_skipped: bool = False


class Encoded(NamedTuple):
    given: Input
    archives: list[Written]
    """There are several where each file of the input was carried by itself."""

    @property
    def notes(self) -> list[str]:
        return [note for each in self.archives for note in each.notes]


def plan_encode(
    places: Places,
    settings: Settings,
    read: ReadOptions,
    skip_existing: bool,
    progress: Progress = no_progress,
) -> Plan[Encoded]:
    as_data = tuple(rule.pattern for rule in settings.rules if rule.option != EXACT)
    is_exact = settings.max_error == 0 and not as_data
    read = replace(read, as_data=as_data, keep_spelling=is_exact)
    found = source_trees(places.inputs, places.recursive, places.output_dir)
    sources = found.inputs
    names = [each.archive_name for each in sources]
    targets = plan_targets(sources, names, places.output, places.output_dir)
    if skip_existing and sources[0].is_pipe:
        raise ArgumentError("--skip-existing cannot recognise standard input; name a file")
    files = [each.files(read) for each in sources]
    kept = [each.path for each in sources if each.role is not Role.LINK]
    kept += [path for group in files for path in group]
    stager = Stager(kept, places.force, make_folders=places.output_dir is not None)
    rule_check = RuleCheck(settings, len(sources))
    is_one_folder = len(sources) == 1 and sources[0].path.is_dir()
    listed = {sources[0].path: files[0]} if is_one_folder else {}
    encoder = _Encoder(settings, rule_check, read, stager, skip_existing, progress, listed)
    jobs = [
        Job(each.name, partial(encoder.run, each, target), each.is_small(group))
        for each, target, group in zip(sources, targets, files, strict=True)
    ]
    notes = found.notes("neither file, folder nor link")
    return Plan(found, targets, jobs, notes, rule_check.refuse_unmatched)


@dataclass(frozen=True)
class _Encoder:
    settings: Settings
    rule_check: RuleCheck
    read: ReadOptions
    stager: Stager
    skip_existing: bool
    progress: Progress
    listed: dict[Path, list[Path]]
    """The files of a folder that is encoded at once. In a batch they may change while it waits."""

    def run(self, given: Input, target: Target, workers: Workers) -> Encoded:
        try:
            return Encoded(given, [self._encode(given, target, workers)])
        except UnsupportedError as error:
            if given.role not in (Role.DATA, Role.LOOSE) or not target.path or target.is_named:
                raise
            note = f"carried as it is: {str(error).partition(';')[0]}"
        return Encoded(given, self._carry(given, target.path, workers, note))

    def _carry(self, given: Input, archive: Path, workers: Workers, note: str) -> list[Written]:
        """Carry each file of an input that would have become `archive`."""
        if given.path.is_dir():
            files, home = given.files(self.read), given.path
            mirror = archive.parent if given.role is Role.LOOSE else archive.with_suffix("")
        else:
            files, home = [given.path, *formats.data_files(given.path)], given.path.parent
            mirror = archive.parent
        targets = [Target(mirror / f"{path.relative_to(home)}{SUFFIX}") for path in files]
        with mirrored([Input(str(home))], mirror):
            return [
                self._encode(Input(str(path), role=Role.CARRIED), target, workers, note)
                for path, target in zip(files, targets, strict=True)
            ]

    def _encode(self, given: Input, target: Target, workers: Workers, *given_notes: str) -> Written:
        from tensorzip.encoder.job import encode

        is_carried = given.role in (Role.CARRIED, Role.LINK)
        label = "" if is_carried else stored.label_of(self.settings, self.read)
        files = self.listed.get(given.path) or given.files(self.read)
        snapshot = Snapshot(given, self.read, files, workers)
        if self.skip_existing and (done := self._finished(given, snapshot, label, target)):
            self.rule_check.see(done.description)
            return Written(target, done, is_skipped=True)
        notes = list(given_notes)
        with snapshot.blamed(), given.open_source(self.read, files) as source:
            self.rule_check.see(source.description)
            if given.role in (Role.DATA, Role.LOOSE):
                notes += self._tree_notes(given, source)
            stored.mark(source, snapshot.digest, loose=given.role is Role.LOOSE)
            is_exempt = given.role is not Role.NAMED and source.description.is_opaque
            settings = Settings() if is_exempt else self.settings

            def approve(path: Path | None) -> None:
                notes.extend(self._rehearse(given, path, source, encoded.report, workers))
                snapshot.check()

            with (
                target.open(self.stager, snapshot.stamp, approve, durable=True) as stream,
                self.progress(given.name, _samples(source)) as progress,
            ):
                encoded = encode(source, stream, settings, workers, progress, label)
        return Written(target, encoded.report, encoded.choice, [*encoded.notes, *notes])

    def _tree_notes(self, given: Input, source: Source) -> list[str]:
        """Say if a name will change. Refuse a source that --lossless is better off carrying."""
        name = formats.restored_name(source.description.name, source.description)
        is_renamed = name != source.description.name
        is_exact = self.settings.for_variable("", source.description.name).max_error == 0
        if is_exact and source.was_lossy:
            raise UnsupportedError(
                "it was coded with loss, so its exact samples would take more room"
            )
        if is_exact and is_renamed:
            raise UnsupportedError(f"{given.path.suffix} cannot hold the decoded frames")
        return [f"it comes back as {name}, which can hold the decoded frames"] * is_renamed

    def _rehearse(
        self, given: Input, path: Path | None, source: Source, report: Report, workers: Workers
    ) -> list[str]:
        """Try the writer on the archive at `path`, or on the source if that went to a pipe."""
        from tensorzip.decoder.archive import Archive
        from tensorzip.formats.rehearsal import rehearse

        data_files = formats.data_files(given.path) if given.role is Role.DATA else []
        name = given.path.name if data_files else ""
        try:
            if path is None:
                source.description = report.description
                written = rehearse(source, name)
            else:
                with Archive(Container(path), workers) as archive:
                    written = rehearse(archive, name)
        except MissingLibraryError as error:
            return [f"it could not be proved to decode to its own kind of file: {error}"]
        except TensorzipError as error:
            cause = str(error).partition(";")[0]
            raise UnsupportedError(
                f"it would not decode to its own kind of file ({cause}); please report it"
            ) from error
        if any(each.name not in written for each in data_files):
            raise UnsupportedError("its data file would come back under another name")
        return []

    def _finished(
        self, given: Input, snapshot: Snapshot, label: str, target: Target
    ) -> Report | None:
        """The report of an output that this same encode has written. Any other needs --force."""
        if target.path is None or not os.path.isfile(target.path):
            return None
        try:
            container = Container(target.path)
            stored.check_made_from(container, formats.source_name(given.path), snapshot.digest)
            if container.header.settings != label:
                raise OutputError(f"it was made with {container.header.settings or 'no options'}")
            stored.check_checksums(container)
        except TensorzipError as error:
            if self.stager.force:
                return None
            cause = str(error).partition(";")[0]
            raise OutputError(
                f"{target.path} exists and cannot be skipped: {cause}; add --force to replace it"
            ) from error
        snapshot.check()
        if snapshot.stamp:
            snapshot.stamp.apply(target.path)
        return Report.of(container)


def _samples(source: Source) -> int:
    """A video's length is only an estimate, and a stream's is 0."""
    frames = source.frames_hint
    return sum(
        each.with_length(each.shape[0] or frames).samples for each in source.description.variables
    )
