"""One input into one .tzp, which gets its name only once it is known to be sound."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorzip import formats
from tensorzip.cli import stored, summaries, terminal
from tensorzip.cli.batch import Outcome
from tensorzip.cli.inputs import Input
from tensorzip.cli.mirror import mirrored
from tensorzip.cli.outputs import Target
from tensorzip.cli.snapshot import Snapshot
from tensorzip.cli.staging import Stager
from tensorzip.cli.targets import RuleCheck
from tensorzip.cli.trees import SUFFIX, Role
from tensorzip.container.reader import Container
from tensorzip.container.report import Report
from tensorzip.core.dataset import Source
from tensorzip.core.settings import Settings
from tensorzip.errors import MissingLibraryError, OutputError, TensorzipError, UnsupportedError
from tensorzip.formats.common.options import ReadOptions
from tensorzip.parallel.workers import Workers


@dataclass(frozen=True)
class Encoder:
    settings: Settings
    rule_check: RuleCheck
    read: ReadOptions
    stager: Stager
    skip_existing: bool
    quiet: bool
    as_json: bool

    def run(self, given: Input, target: Target, workers: Workers) -> Outcome:
        try:
            return self._encode(given, target, workers)
        except UnsupportedError as error:
            if given.role not in (Role.DATA, Role.LOOSE) or not target.path or target.is_named:
                raise
            note = f"carried as it is: {str(error).partition(';')[0]}"
        done = self._carry(given, target.path, workers, note)
        summary = done[0].summary if len(done) == 1 else f"{given.name}: {len(done)} files carried"
        lines = [line for each in done for line in each.lines]
        return Outcome(lines, [note for each in done for note in each.notes], summary)

    def _carry(self, given: Input, archive: Path, workers: Workers, note: str) -> list[Outcome]:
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

    def _encode(self, given: Input, target: Target, workers: Workers, *given_notes: str) -> Outcome:
        from tensorzip.encoder.job import encode

        is_carried = given.role in (Role.CARRIED, Role.LINK)
        label = "" if is_carried else stored.label_of(self.settings, self.read)
        snapshot = Snapshot(given, self.read, workers)
        if self.skip_existing and (done := self._finished(given, snapshot, label, target)):
            self.rule_check.see(done.description)
            lines = self._json(target, done, skipped=True)
            return Outcome(lines, summary=f"{target.name}: skipped, as it is encoded already")
        notes = list(given_notes)
        with snapshot.blamed(), given.open_source(self.read) as source:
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
                terminal.progress_bar(given.name, _samples(source), self.quiet) as progress,
            ):
                encoded = encode(source, stream, settings, workers, progress, label)
        done, choice, notes = encoded.report, encoded.choice, [*encoded.notes, *notes]
        return Outcome(
            self._json(target, done, skipped=False, choice=choice or None, notes=notes),
            notes,
            f"{target.name}: {summaries.one_line(done.as_dict(), choice)}",
        )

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

    def _json(self, target: Target, report: Report, **more: Any) -> list[str]:
        if not self.as_json:
            return []
        return [summaries.json_line({"file": target.name, **report.as_dict(), **more})]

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
