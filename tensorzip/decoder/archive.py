"""A .tzp as a source: whole, cropped, downsampled or salvaged."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import BinaryIO, cast

import xxhash

from tensorzip.container import attachments, gaps, records
from tensorzip.container.reader import SALVAGE_HINT, Container
from tensorzip.container.records import Key
from tensorzip.core.dataset import (
    CONTENT,
    Alteration,
    BoxWriter,
    Planes,
    SharedWriter,
    Slab,
    Source,
)
from tensorzip.core.regions import Box, Region, bounding_box, box_shape
from tensorzip.decoder import picks
from tensorzip.decoder.content import Content
from tensorzip.decoder.history import loss_statement
from tensorzip.decoder.selection import Selection
from tensorzip.decoder.variable import Loss, VariableDecoder
from tensorzip.errors import DamagedError
from tensorzip.parallel.workers import Workers


class Archive(Source):
    """The decoded content of a container."""

    def __init__(
        self,
        container: Container,
        workers: Workers,
        selection: Selection = Selection(),  # noqa: B008  It is frozen.
        salvage: bool = False,
        progress: Callable[[float], None] = lambda samples: None,
    ) -> None:
        self._container, self._salvage, self._progress = container, salvage, progress
        self.losses: list[Loss] = []
        """What a salvage has not recovered so far."""
        stored = container.description
        self._regions = selection.regions(stored)
        partitions = {index: container.header.partitions[index] for index in self._regions}
        selection.check_trim(partitions.values())
        self.decoders = [
            VariableDecoder(
                stored.variables[index],
                index,
                partition,
                container.location,
                workers,
                self.losses if salvage else None,
                *selection.trim(stored.variables[index], partition),
            )
            for index, partition in partitions.items()
        ]
        self._owners, self._regions_in_order = list(self._regions), list(self._regions.values())
        variables = (stored.variables[i].cropped(region) for i, region in self._regions.items())
        self.description = replace(stored, variables=tuple(variables))
        self._attachments: dict[str, BinaryIO] | None = None
        self._is_local = workers.shares_memory
        self._is_size_checked = bool(container.summaries)
        self.altered = not container.summaries or any(s.max_error for s in container.summaries)
        self._trim = selection.ranks, selection.blocks
        self.loss = loss_statement(container, self._regions, any(self._trim))

    def alteration(self, index: int) -> Alteration | None:
        container, owner = self._container, self._owners[index]
        variable, summaries = container.description.variables[owner], container.summaries
        if variable.exact or not (summaries[owner].max_error if summaries else self.loss):
            return None
        sizes, errors = container.record_sizes(owner), summaries and summaries[owner].rmse
        facts = container.header.settings, sizes, errors, self._trim
        fingerprint = xxhash.xxh3_128_hexdigest(repr(facts).encode())
        return Alteration(variable.nbytes / max(1, sum(sizes)), fingerprint)

    def slabs(self, index: int) -> Iterator[Slab]:
        self._prepare(index)
        for slab in self.decoders[index].slabs(self._regions_in_order[index]):
            yield slab
            self._progress(sum(plane.size for plane in slab.planes))

    def fill(self, index: int, writer: BoxWriter) -> None:
        self._prepare(index)
        for box in self.decoders[index].fill(self._regions_in_order[index], writer):
            self._report(box)

    def offer(self, index: int, writer: SharedWriter) -> bool:
        if self._is_local:
            return False
        self._prepare(index)
        return self.decoders[index].offer(self._regions_in_order[index], writer, self._report)

    def read(self, index: int) -> Planes:
        self._prepare(index)
        return self.decoders[index].read(self._regions_in_order[index])

    def attachments(self) -> Mapping[str, BinaryIO]:
        if self._attachments is None:
            self._container.expect(self._container.keys(records.ATTACHMENT))
        if self._attachments is None and self.description.is_opaque:
            self._attachments = {CONTENT: cast(BinaryIO, Content(self._container, self._lose))}
        if self._attachments is None:
            found = {}
            for keys in self._container.attachment_chunks().values():
                try:
                    first, others = self._container.read(keys[0]), keys[1:]
                    chunks = itertools.chain([first], map(self._container.read, others))
                    found[attachments.name_in(first)] = attachments.joined(chunks)
                except DamagedError as error:
                    self._lose("stored metadata, audio or subtitles", error)
            self._attachments = found
        for stream in self._attachments.values():
            stream.seek(0)
        return self._attachments

    def check_other_records(self) -> None:
        """Check the records that hold no samples, since a writer may never ask for them."""
        self.attachments()
        for key in self._container.keys():  # noqa: SIM118  It is no mapping.
            if key.kind not in (records.BRICK, records.MODEL, records.ATTACHMENT):
                try:
                    self._container.read(key)
                except DamagedError as error:
                    self._lose("a record that holds no samples", error)

    def close(self) -> None:
        for stream in (self._attachments or {}).values():
            stream.close()

    def has_labels(self, index: int) -> bool:
        """A .tzp marks only the labels that its source did. Any others are stored without loss."""
        decoder, owner = self.decoders[index], self._owners[index]
        variable, summaries = decoder.variable, self._container.summaries
        if not picks.may_hold_labels(variable):
            return False
        if picks.is_marked_as_labels(variable):
            return True
        if not summaries or summaries[owner].max_error:
            return False
        return picks.looks_like_labels(variable, *decoder.busiest_brick(self._regions[owner]))

    def _report(self, box: Box) -> None:
        self._progress(math.prod(box_shape(box)))

    def _prepare(self, index: int) -> None:
        if not self._is_size_checked:
            gaps.check_worth_salvaging(self._container, self._regions)
            self._is_size_checked = True
        owner, region = self._owners[index], self._regions_in_order[index]
        if any(part.step > 1 for part in region):
            self.decoders[index].has_labels = self.has_labels(index)
        self._container.expect(self._keys(owner, region))

    def _keys(self, owner: int, region: Region) -> Iterator[Key]:
        """The records that a region of a stored variable is decoded from."""
        partition, box = self._container.header.partitions[owner], bounding_box(region)
        shape = self._container.description.variables[owner].shape
        if partition.model:
            yield from (Key(records.MODEL, owner, n) for n in partition.models(shape).touching(box))
        yield from (Key(records.BRICK, owner, n) for n in partition.bricks(shape).touching(box))

    def _lose(self, what: str, error: DamagedError) -> None:
        loss = Loss(what, str(error))
        if not self._salvage:
            raise DamagedError(f"{loss}; {SALVAGE_HINT}") from error
        self.losses.append(loss)


def find_damage(container: Container, workers: Workers) -> list[str]:
    """Check every record of a container that was opened to salvage, and decode every brick."""
    with Archive(container, workers, salvage=True) as archive:
        archive.check_other_records()
        for stream in archive.attachments().values():
            while stream.read(attachments.CHUNK_BYTES):  # A carried file is checked as it is read.
                pass
        container.expect(container.keys(records.BRICK, records.MODEL))
        for decoder in archive.decoders:
            decoder.check(container)
        return [*container.problems, *dict.fromkeys(map(str, archive.losses))]
