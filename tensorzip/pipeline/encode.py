"""A source into a .tzp."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from tensorzip import binary, limits
from tensorzip.container import records
from tensorzip.container.header import DTYPES, Cuts, Header
from tensorzip.container.records import Key
from tensorzip.container.trailer import Summary
from tensorzip.container.writer import ContainerWriter, stored_size
from tensorzip.dataset import UNKNOWN_LENGTH, BoxReader, Description, Source, Variable
from tensorzip.errors import ArgumentError, InputError
from tensorzip.pipeline.cutting import VIDEO_DEPTH, choose_cuts
from tensorzip.pipeline.size_limit import run_size, size_limit, too_small
from tensorzip.pipeline.survey import Part, Survey
from tensorzip.pipeline.tiled import TiledEncoder, must_be_exact
from tensorzip.pipeline.workers import Workers, one_blas_thread
from tensorzip.report import Report, axis_names
from tensorzip.settings import Settings
from tensorzip.spool import Spool, in_layers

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
) -> Encoded:
    """`label` is the text that the file keeps as its settings, if it is not just `settings`."""
    with one_blas_thread(), ExitStack() as cleanup:
        job = _Job(source, settings, workers, progress, cleanup)
        return job.run(stream, str(settings) if label is None else label)


class _Job:
    def __init__(
        self,
        source: Source,
        settings: Settings,
        workers: Workers,
        progress: Progress,
        cleanup: ExitStack,
    ) -> None:
        self._source, self._settings, self._workers = source, settings, workers
        self._progress, self._cleanup = progress, cleanup
        self._variables = [self._checked(variable) for variable in source.description.variables]
        self._lossy = [
            i for i, each in enumerate(self._variables) if not must_be_exact(each, settings)
        ]
        self._spools: dict[int, Spool] = {}
        self._summaries: dict[int, Summary] = {}
        self._notes: list[str] = []
        self._choices: list[str] = []
        if len(self._lossy) > 1 and (settings.rmse or settings.max_error):
            names = ", ".join(self._variables[index].name for index in self._lossy[:8])
            raise ArgumentError(
                f"an absolute target needs one variable, as units differ; "
                f"add --variable with one of {names}"
            )

    def run(self, stream: BinaryIO, label: str) -> Encoded:
        layers = self._open_stream()
        cuts = [self._cuts(index) for index in range(len(self._variables))]
        described = [self._variables[0].with_length(UNKNOWN_LENGTH)] if layers else self._variables
        writer = ContainerWriter(stream, Header(self._description(described), tuple(cuts), label))
        if layers:
            self._encode_stream(writer, layers, cuts[0])
        # Ahead of the samples where possible, so that a file that is cut short still has them.
        writer.add_attachments(self._source.attachments())
        if not layers:
            self._encode_variables(writer, cuts)
        summaries = [self._summaries[index] for index in range(len(cuts))]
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
        return Encoded(report, choice, [*self._source.notes, *self._notes])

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
        whole = self._settings.ranks or self._settings.targets_size or variable.dtype.kind == "f"
        layers = in_layers(self._source.slabs(0), variable.with_length(0 if whole else VIDEO_DEPTH))
        first = next(layers, None)
        if first is None:
            raise InputError("it holds no frames")
        self._spools[0], self._variables[0] = first, variable.with_length(first.length)
        self._cleanup.callback(first.close)
        return layers if not whole and first.length == VIDEO_DEPTH else None

    def _cuts(self, index: int) -> Cuts:
        variable = self._variables[index]
        if not self._settings.ranks or index not in self._lossy:
            return choose_cuts(variable, large=self._settings.effort == "max")
        from tensorzip.pipeline import modelled

        tile = modelled.tile_shape(variable, self._settings)
        wanted, usable = modelled.usable_ranks(variable, tile, self._settings)
        names = (
            ("the model",)
            if len(wanted) == 1
            else (*variable.listed(axis_names(variable)), "colour")
        )
        self._notes += [
            f"the rank for {name} is lowered from {asked} to {rank}, the most that it can use"
            for name, asked, rank in zip(names, wanted, usable, strict=False)
            if rank < asked
        ]
        if self._settings.blocks > (most := max(usable[: len(tile)])):
            raise ArgumentError(f"--blocks must be from 1 to {most}, the largest rank")
        return choose_cuts(variable, tile)

    def _part(self, index: int, cuts: Cuts) -> Part:
        variable = self._variables[index]
        readers: tuple[BoxReader, ...] | None = (
            None if index in self._spools else self._source.readers(index)
        )
        if readers is None and index not in self._spools:
            self._spools[index] = Spool(variable)
            self._cleanup.callback(self._spools[index].close)
            for slab in self._source.slabs(index):
                self._spools[index].append(slab.planes)
        return Part(
            variable, readers or self._spools[index].readers(), cuts.bricks(variable.shape).boxes()
        )

    def _release(self, index: int) -> None:
        if index in self._spools:
            self._spools.pop(index).close()

    def _encode_stream(self, writer: ContainerWriter, layers: Iterator[Spool], cuts: Cuts) -> None:
        variable = self._variables[0]
        encoder = TiledEncoder(variable, self._settings, self._workers)
        layer: Spool | None = self._spools.pop(0)
        length = 0
        reader = ThreadPoolExecutor(1)
        # After a failure, a pipe that has stalled must not hold up the clean-up.
        self._cleanup.callback(reader.shutdown, wait=False)
        while layer is not None:
            following = reader.submit(next, layers, None)
            length += layer.length
            cuts.check(variable.with_length(length))
            if layer.length < VIDEO_DEPTH:
                writer.add(records.LENGTH, 0, binary.varint(length))
            with closing(layer):
                shaped = variable.with_length(layer.length)
                part = Part(shaped, layer.readers(), cuts.bricks(shaped.shape).boxes())
                self._add_bricks(writer, 0, encoder, part, encoder.survey(part))
            del part
            writer.flush()
            layer = following.result()

    def _encode_variables(self, writer: ContainerWriter, cuts: list[Cuts]) -> None:
        sized = self._lossy if self._settings.targets_size else []
        for index, variable in enumerate(self._variables):
            if index in sized:
                continue
            part = self._part(index, cuts[index])
            if cuts[index].tile:
                self._add_models(writer, index, part, cuts[index])
            else:
                encoder = TiledEncoder(variable, self._settings, self._workers)
                self._add_bricks(writer, index, encoder, part, encoder.survey(part))
            self._release(index)
        if self._settings.targets_size:
            self._encode_to_size(writer, {index: self._part(index, cuts[index]) for index in sized})

    def _add_models(self, writer: ContainerWriter, index: int, part: Part, cuts: Cuts) -> None:
        from tensorzip.pipeline.modelled import ModelEncoder

        done, samples = 0.0, part.variable.samples / cuts.tiles(part.variable.shape).count

        def progress(share: float) -> None:
            nonlocal done
            self._progress((share - done) * samples)
            done = share % 1

        encoder = ModelEncoder(part, cuts, self._settings, self._workers, progress)
        for kind, payload in encoder.records():
            writer.add(kind, index, payload)
        if encoder.too_coarse:
            self._notes.append(
                "quantisation costs more than 0.05 dB, as the values lie far from zero "
                "for their range; subtract their mean, or use a quality target"
            )
        self._summaries[index] = encoder.summary()

    def _add_bricks(
        self,
        writer: ContainerWriter,
        index: int,
        encoder: TiledEncoder,
        part: Part,
        survey: Survey | None,
        room: int = 0,
    ) -> None:
        for data in encoder.bricks(
            part, survey, room, lambda n, size: stored_size(Key(records.BRICK, index, n), size)
        ):
            writer.add(records.BRICK, index, data)
            self._progress(part.variable.samples / len(part.boxes))
        self._summaries[index] = encoder.summary()
        self._choices.append(encoder.choice)

    def _encode_to_size(self, writer: ContainerWriter, parts: dict[int, Part]) -> None:
        """The bytes beyond the smallest possible file are shared out by valid samples."""
        raw = sum(variable.nbytes for variable in self._variables)
        limit = size_limit(self._settings, raw, writer.track_bytes)
        encoders = {
            index: TiledEncoder(part.variable, self._settings, self._workers)
            for index, part in parts.items()
        }
        waiting = {
            index: survey
            for index, part in parts.items()
            if (survey := encoders[index].survey(part))
        }
        for index, survey in waiting.items():
            variable = parts[index].variable
            self._summaries[index] = Summary(
                variable.shape[0], holes=variable.samples - survey.valid, sentinels=survey.sentinels
            )

        def smallest() -> int:
            return writer.size_when_finished(list(self._summaries.values())) + sum(
                run_size(records.BRICK, index, [finding.floor for finding in survey.findings])
                for index, survey in waiting.items()
            )

        if smallest() > limit:
            raise too_small(self._settings, smallest(), raw, writer.track_bytes)
        for index, survey in list(waiting.items()):
            share = survey.valid / (sum(each.valid for each in waiting.values()) or 1)
            room = math.floor((limit - smallest()) * share)
            del waiting[index]
            self._add_bricks(writer, index, encoders[index], parts[index], survey, room)
        if (
            not any(summary.max_error for summary in self._summaries.values())
            and smallest() < 0.98 * limit
        ):
            self._notes.append("the file is smaller than asked for, since it is lossless already")
