"""A source into a .tzp."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO

from tensorzip.container import records
from tensorzip.container.header import DTYPES, Header, Partition
from tensorzip.container.report import Report
from tensorzip.container.trailer import Summary, pack_summary
from tensorzip.container.writer import ContainerWriter
from tensorzip.core import binary, limits
from tensorzip.core.dataset import UNKNOWN_LENGTH, BoxReader, Description, Source, Variable
from tensorzip.core.settings import Settings
from tensorzip.encoder.brick_set import BrickSet
from tensorzip.encoder.budget import Budget
from tensorzip.encoder.ledger import Worst
from tensorzip.encoder.motion_probe import target_partition
from tensorzip.encoder.notes import noise_note
from tensorzip.encoder.partitioning import VIDEO_DEPTH, choose_partition
from tensorzip.encoder.size_limit import Shares, size_limit, too_small
from tensorzip.encoder.targets import LOSSLESS_BY_DEFAULT, TargetEncoder, must_be_exact
from tensorzip.errors import ArgumentError, InputError, listing
from tensorzip.parallel.workers import Workers, one_blas_thread, with_pooled_memory
from tensorzip.storage.spool import Spool, in_layers

Progress = Callable[[float], None]
"""Called with each number of samples that is done. A model's fit reports each of its passes."""


@dataclass(frozen=True)
class Encoded:
    report: Report
    choice: str = ""
    """The target that was chosen, where the settings name none."""
    notes: list[str] = field(default_factory=list)


def encode(
    source: Source,
    stream: BinaryIO,
    settings: Settings,
    workers: Workers,
    progress: Progress = lambda samples: None,
    label: str | None = None,
    reports: bool = True,
) -> Encoded:
    """`label` is the text that the file keeps as its settings, if it is not just `settings`.

    Without `reports`, the noise is not estimated for the sake of summaries and notes.
    """
    with one_blas_thread(), ExitStack() as cleanup:
        job = _Job(source, settings, workers, progress, cleanup, reports)
        return with_pooled_memory(job.run, stream, str(settings) if label is None else label)


class _Job:
    def __init__(
        self,
        source: Source,
        settings: Settings,
        workers: Workers,
        progress: Progress,
        cleanup: ExitStack,
        reports: bool,
    ) -> None:
        self._source, self._settings, self._workers = source, settings, workers
        self._progress, self._cleanup, self._reports = progress, cleanup, reports
        self._variables = [self._checked(variable) for variable in source.description.variables]
        self._file_name = source.description.name
        self._targets = [settings.for_variable(v.name, self._file_name) for v in self._variables]
        self._choices: list[str] = []
        for index, target in enumerate(self._targets):
            if source.lossless_by_default and target.target is None and target.max_error is None:
                self._targets[index] = replace(target, max_error=0.0)
                self._choices.append(LOSSLESS_BY_DEFAULT)
        self._lossy = [
            index
            for index, variable in enumerate(self._variables)
            if not must_be_exact(variable, self._targets[index])
        ]
        self._spools: dict[int, Spool] = {}
        self._summaries: dict[int, Summary] = {}
        self._notes: list[str] = []
        self._worst: list[tuple[Variable, Worst]] = []
        are_unlike = len(self._lossy) > 1 and not source.is_one_quantity
        if are_unlike and (settings.rmse or settings.max_error) and not settings.rules:
            names = listing(self._variables[index].name for index in self._lossy)
            flag = "--rmse" if settings.rmse else "--max-error"
            raise ArgumentError(
                f"an absolute target needs one variable, as units differ; give {flag} NAME=E "
                f"for each of {names}, or {flag} '*=E' for all"
            )

    def run(self, stream: BinaryIO, label: str) -> Encoded:
        layers = self._open_stream()
        partitions = [self._partition(index) for index in range(len(self._variables))]
        described = [self._variables[0].with_length(UNKNOWN_LENGTH)] if layers else self._variables
        writer = ContainerWriter(
            stream, Header(self._description(described), tuple(partitions), label)
        )
        if layers:
            self._encode_stream(writer, layers, partitions[0])
        # Ahead of the samples where possible, so that a file that is cut short still has them.
        writer.add_attachments(self._source.attachments())
        if not layers:
            self._encode_variables(writer, partitions)
        summaries = [self._summaries[index] for index in range(len(partitions))]
        writer.finish(summaries)
        variables = [
            variable.with_length(summary.length)
            for variable, summary in zip(self._variables, summaries, strict=True)
        ]
        for variable, summary in zip(variables, summaries, strict=True):
            for value in summary.sentinels:
                where = f" in {variable.name}" if variable.name else ""
                self._notes.append(
                    f"{value:g}{where} lies far from all other values, "
                    "so it is kept exactly as a fill value"
                )
        report = Report(
            self._description(variables), tuple(summaries), label, writer.size, writer.track_bytes
        )
        choice = "; ".join(dict.fromkeys(filter(None, self._choices)))
        return Encoded(
            report,
            choice,
            [
                *self._source.notes,
                *self._notes,
                *noise_note(self._worst, not self._source.lossless_by_default),
            ],
        )

    def _description(self, variables: list[Variable]) -> Description:
        return replace(self._source.description, variables=tuple(variables))

    def _checked(self, variable: Variable) -> Variable:
        limits.check_variable(variable)
        if variable.dtype not in DTYPES:
            raise InputError(
                f"{variable.dtype} samples cannot be stored; convert them to real numbers"
            )
        fills = () if variable.exact else self._settings.fill_value
        return replace(variable, fill_values=tuple(dict.fromkeys((*variable.fill_values, *fills))))

    def _open_stream(self) -> Iterator[Spool] | None:
        """The layers of a source of unknown length, unless it is short or is needed whole."""
        if not self._variables or self._variables[0].shape[0] != UNKNOWN_LENGTH:
            return None
        variable = self._variables[0]
        whole = (
            self._targets[0].ranks or self._targets[0].targets_size or variable.dtype.kind == "f"
        )
        slabs = self._source.slabs(0)
        layers = (
            iter([Spool.of(variable, slabs)]) if whole else in_layers(slabs, variable, VIDEO_DEPTH)
        )
        first = next(layers, None)
        if first is None or not first.length:
            raise InputError("it holds no frames")
        self._spools[0], self._variables[0] = first, variable.with_length(first.length)
        self._cleanup.callback(first.close)
        return layers if not whole and first.length == VIDEO_DEPTH else None

    def _partition(self, index: int) -> Partition:
        variable = self._variables[index]
        if index not in self._lossy:
            return choose_partition(variable, effort=self._settings.effort)
        if not (settings := self._targets[index]).ranks:
            readers, is_alone = partial(self._readers, index), len(self._variables) == 1
            return target_partition(variable, settings, readers, is_alone, self._workers)
        from tensorzip.encoder import fixed_rank

        covered = fixed_rank.model_shape(variable, self._settings)
        wanted, usable = fixed_rank.usable_ranks(variable, covered, self._settings)
        names = (
            ("the model",)
            if len(wanted) == 1
            else (*variable.listed(variable.axis_names), "colour")
        )
        self._notes += [
            f"the rank for {name} is lowered from {asked} to {rank}, the most that it can use"
            for name, asked, rank in zip(names, wanted, usable, strict=False)
            if rank < asked
        ]
        if self._settings.blocks > (most := max(usable[: len(covered)])):
            raise ArgumentError(f"--blocks must be from 1 to {most}, the largest rank")
        return choose_partition(variable, covered)

    def _readers(self, index: int) -> tuple[BoxReader, ...]:
        if index not in self._spools:
            if readers := self._source.readers(index):
                return readers
            self._spools[index] = Spool.of(self._variables[index], self._source.slabs(index))
            self._cleanup.callback(self._spools[index].close)
        return self._spools[index].readers()

    def _bricks(self, index: int, partition: Partition) -> BrickSet:
        return BrickSet.of(self._variables[index], self._readers(index), partition)

    def _release(self, index: int) -> None:
        if index in self._spools:
            self._spools.pop(index).close()

    def _encode_stream(
        self, writer: ContainerWriter, layers: Iterator[Spool], partition: Partition
    ) -> None:
        variable = self._variables[0]
        encoder = self._encoder(0)
        layer: Spool | None = self._spools.pop(0)
        length = 0
        reader = ThreadPoolExecutor(1)
        # After a failure, a pipe that has stalled must not hold up the clean-up.
        self._cleanup.callback(reader.shutdown, wait=False)
        while layer is not None:
            following = reader.submit(next, layers, None)
            length += layer.length
            partition.check(variable.with_length(length))
            if layer.length < VIDEO_DEPTH:
                writer.add(records.LENGTH, 0, binary.varint(length))
            with closing(layer):
                shaped = variable.with_length(layer.length)
                bricks = BrickSet.of(shaped, layer.readers(), partition)
                encoder.analyse(bricks)
                self._add_bricks(writer, 0, encoder, bricks)
            del bricks
            writer.flush()
            layer = following.result()
        self._conclude(0, encoder)

    def _encode_variables(self, writer: ContainerWriter, partitions: list[Partition]) -> None:
        sized = [index for index in self._lossy if self._targets[index].targets_size]
        for index in (index for index in range(len(partitions)) if index not in sized):
            bricks = self._bricks(index, partitions[index])
            if partitions[index].model:
                self._add_models(writer, index, bricks, partitions[index])
            else:
                encoder = self._encoder(index)
                encoder.analyse(bricks)
                self._add_bricks(writer, index, encoder, bricks)
                self._conclude(index, encoder)
            self._release(index)
        if self._settings.targets_size:
            self._encode_to_size(writer, {index: partitions[index] for index in sized})

    def _encoder(self, index: int) -> TargetEncoder:
        variable, settings = self._variables[index], self._targets[index]
        # A target that spells out a variable's name is meant for it, whatever it looks like.
        own_name = variable.name or self._file_name
        is_named = any(rule.names(variable.name, own_name) for rule in settings.rules)
        return TargetEncoder(variable, settings, self._workers, not is_named, self._reports)

    def _add_models(
        self, writer: ContainerWriter, index: int, bricks: BrickSet, partition: Partition
    ) -> None:
        from tensorzip.encoder.fixed_rank import ModelEncoder

        done, samples = 0.0, bricks.variable.samples / partition.models(bricks.variable.shape).count

        def progress(share: float) -> None:
            nonlocal done
            self._progress((share - done) * samples)
            done = share % 1

        encoder = ModelEncoder(bricks, partition, self._settings, self._workers, progress)
        for kind, payload in encoder.records():
            writer.add(kind, index, payload)
        self._notes += encoder.notes()
        self._summaries[index] = encoder.summary()

    def _add_bricks(
        self,
        writer: ContainerWriter,
        index: int,
        encoder: TargetEncoder,
        bricks: BrickSet,
        budget: Budget | None = None,
    ) -> None:
        done, samples = 0, bricks.variable.samples / len(bricks.boxes)

        def on_coded(count: int) -> None:
            nonlocal done
            if count > done:
                self._progress((count - done) * samples)
                done = count

        def payloads() -> Iterator[bytes]:
            coded = encoder.encode(replace(bricks, on_coded=on_coded), budget)
            for count, payload in enumerate(coded, 1):
                on_coded(count)
                yield payload

        writer.add_all(records.BRICK, index, payloads(), self._workers.local().map)

    def _conclude(self, index: int, encoder: TargetEncoder) -> None:
        variable = self._variables[index]
        self._summaries[index] = encoder.ledger.summary()
        self._choices.append(encoder.choice)
        if self._targets[index].noise_share is None and (worst := encoder.ledger.worst):
            self._worst.append((variable, worst))

    def _encode_to_size(self, writer: ContainerWriter, partitions: dict[int, Partition]) -> None:
        raw = sum(variable.nbytes for variable in self._variables)
        limit = size_limit(self._settings, raw, writer.track_bytes)
        encoders = {index: self._encoder(index) for index in partitions}
        for index, encoder in encoders.items():
            encoder.analyse(self._bricks(index, partitions[index]))
            # Each of several variables is read again, as their spools could fill any memory.
            if len(encoders) > 1:
                self._release(index)

        written = sum(len(pack_summary(summary)) for summary in self._summaries.values())
        shares = Shares(encoders, lambda waiting: writer.size_when_finished(written + waiting))
        if (smallest := shares.least_size()) > limit:
            raise too_small(self._settings, smallest, raw, writer.track_bytes)
        for index, budget in shares.budgets(limit):
            bricks = self._bricks(index, partitions[index])
            self._add_bricks(writer, index, encoders[index], bricks, budget)
            self._conclude(index, encoders[index])
            self._release(index)
            written += len(pack_summary(self._summaries[index]))
        is_lossless = not any(summary.max_error for summary in self._summaries.values())
        if is_lossless and shares.least_size() < 0.98 * limit:
            self._notes.append("the file is smaller than asked for, since it is lossless already")
