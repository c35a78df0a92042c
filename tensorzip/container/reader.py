"""Finds the records of a .tzp: by its index, or by a scan where that is gone."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tensorzip.container import attachments, records
from tensorzip.container.header import Header, check_brick_count
from tensorzip.container.records import Key, Location, Origin, parse_head, read_range, unpack_record
from tensorzip.container.trailer import POINTER_BYTES, Run, Summary, parse_trailer
from tensorzip.core import binary, limits
from tensorzip.core.binary import Parser, require
from tensorzip.core.dataset import Variable
from tensorzip.core.versions import START_BYTES
from tensorzip.errors import DamagedError, InputError
from tensorzip.storage.pinned_file import PinnedFile
from tensorzip.storage.ranges import RangeReader

SCAN_BYTES = 1 << 16
SALVAGE_HINT = "decode --salvage recovers what is left"


class Container:
    """An opened file. Only its header and index are read, and checked, at first."""

    def __init__(self, origin: Origin, salvage: bool = False) -> None:
        """With `salvage`, damage to the index or the first bytes goes into `problems`."""
        self.size = _size_of(origin)
        # A salvage may look into a file that is still being written.
        if isinstance(origin, str | os.PathLike) and not salvage:
            origin = PinnedFile(origin)
        self.origin = origin
        self.problems: list[str] = []
        self.summaries: list[Summary] = []
        """Empty if the trailer is lost."""
        self._extents: dict[tuple[int, int], dict[int, tuple[int, int]]] = defaultdict(dict)
        self.header, start = self._read_header(salvage)
        try:
            self._read_index(start)
        except DamagedError as error:
            problem = f"the file is cut short or its index is damaged ({error})"
            if not salvage:
                raise DamagedError(f"{problem}; {SALVAGE_HINT}") from error
            self.problems.append(problem)
            self.summaries = []
            self._extents.clear()
            self._scan(start)
        variables = tuple(map(self._with_length, range(len(self.header.partitions))))
        check_brick_count(variables, self.header.partitions)
        attached = sum(kind == records.ATTACHMENT for kind, _ in self._extents)
        limits.check(attached, limits.ATTACHMENTS, "attachments")
        self.description = replace(self.header.description, variables=variables)

    def location(self, key: Key) -> Location | None:
        found = self._extents.get(key[:2], {}).get(key.number)
        if found is None:
            return None
        location = Location(self.origin, self.version, key, *found)
        return location.self_contained() if isinstance(self.origin, bytes) else location

    def keys(self, *kinds: int) -> Iterator[Key]:
        """The keys of the records of some kinds, or of all records."""
        for (kind, owner), extents in self._extents.items():
            if kind in kinds or not kinds:
                yield from (Key(kind, owner, number) for number in extents)

    def numbers(self, kind: int, owner: int, count: int) -> list[int]:
        """Which of the first `count` records of a kind and owner are there."""
        return sorted(number for number in self._extents.get((kind, owner), ()) if number < count)

    def read(self, key: Key) -> bytes:
        location = self.location(key)
        if location is None:
            raise DamagedError("a record is missing")
        return location.read()

    def expect(self, keys: Iterable[Key]) -> None:
        """Announce records that are about to be read, so that neighbours are fetched together."""
        if isinstance(self.origin, RangeReader):
            places = filter(None, map(self.location, keys))
            self.origin.expect((each.offset, each.size) for each in places)

    def attachment_chunks(self) -> dict[int, list[Key]]:
        owners = (owner for kind, owner in self._extents if kind == records.ATTACHMENT)
        return {
            owner: [
                Key(records.ATTACHMENT, owner, n)
                for n in range(len(self._extents[records.ATTACHMENT, owner]))
            ]
            for owner in owners
        }

    def record_sizes(self, owner: int) -> list[int]:
        """Of a variable's models and bricks."""
        extents = (self._extents.get((kind, owner), {}) for kind in (records.MODEL, records.BRICK))
        return [size for each in extents for _, size in each.values()]

    @property
    def track_bytes(self) -> int:
        return sum(
            sum(size for _, size in self._extents[records.ATTACHMENT, owner].values())
            for owner, keys in self.attachment_chunks().items()
            if self._holds_tracks(keys[0])
        )

    def _holds_tracks(self, key: Key) -> bool:
        if not isinstance(self.origin, RangeReader):
            return attachments.name_in(self.read(key)) == attachments.TRACKS
        # The checksum would cost megabytes of download, for the sake of a name.
        name = binary.text(attachments.TRACKS)
        offset = self._extents[key[:2]][key.number][0]
        start = self.origin.read(offset, records.LONGEST_HEAD + len(name))
        return start.startswith(name, parse_head(start)[1])

    def _read_header(self, salvage: bool) -> tuple[Header, int]:
        offset = START_BYTES
        head = read_range(self.origin, 0, offset + records.LONGEST_HEAD)
        try:
            size = min(
                parse_head(head[offset:])[2], limits.HEADER_BYTES + records.LONGEST_HEAD, self.size
            )
        except DamagedError:
            size = 0
        data = read_range(self.origin, offset, size)
        self.version = records.find_version(head[:offset], data)
        try:
            records.check_start(head[:offset], self.version)
        except DamagedError as error:
            if not salvage:
                raise
            self.problems.append(str(error))
        try:
            payload = unpack_record(data, self.version, Key(records.HEADER))[1]
            return Header.parse(payload, self.version), offset + size
        except DamagedError as error:
            raise DamagedError(
                f"the header is damaged or cut short, so all is lost ({error})"
            ) from error

    def _read_index(self, offset: int) -> None:
        end = self.size - POINTER_BYTES
        size = int.from_bytes(read_range(self.origin, end, POINTER_BYTES), "little")
        if not 0 < size <= min(end - offset, limits.RECORD_BYTES):
            raise DamagedError("its last bytes point nowhere")
        payload = Location(self.origin, self.version, Key(records.TRAILER), end - size, size).read()
        self.summaries, runs = parse_trailer(payload, len(self.header.partitions), self.version)
        for run in runs:
            offset = self._add_run(run, offset)
        require(offset == end - size, "the index does not add up")

    def _add_run(self, run: Run, offset: int) -> int:
        records.check_kind(run.kind)
        require(run.sizes and run.kind not in (records.HEADER, records.TRAILER), "a run of records")
        extents = self._extents[run.kind, run.owner]
        for size in run.sizes:
            extents[len(extents)] = (offset, size)
            offset += size
        return offset

    def _scan(self, offset: int) -> None:
        """Take each stretch of bytes that passes for a record."""
        # False markers that all claim to be long would otherwise take quadratic time.
        patience = 16 * self.size
        while offset < self.size and patience > 0:
            try:
                size = parse_head(read_range(self.origin, offset, records.LONGEST_HEAD))[2]
                require(offset + size <= self.size, "a record runs past the end")
                patience -= size
                key, _ = unpack_record(read_range(self.origin, offset, size), self.version)
            except DamagedError:
                found = read_range(self.origin, offset + 1, SCAN_BYTES + 1).find(records.MARKER)
                offset += 1 + (found if found >= 0 else SCAN_BYTES)
            else:
                self._extents[key[:2]].setdefault(key.number, (offset, size))
                offset += size

    def _with_length(self, index: int) -> Variable:
        variable, partition = (
            self.header.description.variables[index],
            self.header.partitions[index],
        )
        stored = self.summaries[index].length if self.summaries else 0
        length = variable.shape[0] or stored or self._salvaged_length(index)
        require(stored in (0, length), "the header and the trailer disagree")
        variable = variable.with_length(length)
        partition.check(variable)
        if self.summaries:
            # Each record takes bytes, so a small file cannot claim to be a vast array.
            kind, grid = (
                (records.MODEL, partition.models)
                if partition.model
                else (records.BRICK, partition.bricks)
            )
            found = len(self._extents.get((kind, index), ()))
            require(found == grid(variable.shape).count, "the index does not match the shape")
            bricks = len(self._extents.get((records.BRICK, index), ()))
            require(bricks in (0, partition.bricks(variable.shape).count), "bricks are missing")
        return variable

    def _salvaged_length(self, index: int) -> int:
        """A stream states its length before a last layer that is short."""
        if location := self.location(Key(records.LENGTH, index)):
            return Parser(location.read()).varint(least=1)
        shape, partition = (
            self.header.description.variables[index].shape,
            self.header.partitions[index],
        )
        per_layer = partition.bricks((1, *shape[1:])).count
        bricks = self._extents[records.BRICK, index]
        first = max(bricks, default=0) // per_layer * per_layer
        if first and not (first in bricks and sum(bricks.get(first - 1, ())) == bricks[first][0]):
            # The gap may have held the length, and at a wrong depth bricks give wrong values.
            for number in [number for number in bricks if number >= first]:
                del bricks[number]
        return (first // per_layer + 1) * partition.brick[0]


def _size_of(origin: Origin) -> int:
    if isinstance(origin, bytes):
        return len(origin)
    if isinstance(origin, PinnedFile | RangeReader):
        return origin.size
    if not os.path.isfile(origin):
        raise InputError("not a file" if os.path.exists(origin) else "no such file; check the path")
    return os.path.getsize(origin)
