"""Finds the records of a .tzp: by its index, or by a scan where that is gone."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tensorzip import limits
from tensorzip.binary import Parser, require
from tensorzip.container import attachments, records
from tensorzip.container.header import Header, check_brick_count
from tensorzip.container.records import Key, Origin, Place, parse_head, read_range, unpack_record
from tensorzip.container.trailer import POINTER_BYTES, Run, Summary, parse_trailer
from tensorzip.dataset import Variable
from tensorzip.errors import DamagedError, InputError

SCAN_BYTES = 1 << 16
SALVAGE_HINT = "decode --salvage recovers what is left"


class Container:
    """An opened file. Only its header and index are read, and checked, at first."""

    def __init__(self, origin: Origin, salvage: bool = False) -> None:
        """With `salvage`, damage to the index or the first bytes goes into `problems`."""
        self.origin = origin
        self.size = len(origin) if isinstance(origin, bytes) else _file_size(origin)
        self.problems: list[str] = []
        self.summaries: list[Summary] = []
        """Empty if the trailer is lost."""
        self._places: dict[tuple[int, int], dict[int, tuple[int, int]]] = defaultdict(dict)
        self.header, start = self._read_header(salvage)
        try:
            self._read_index(start)
        except DamagedError as error:
            problem = f"the file is cut short or its index is damaged ({error})"
            if not salvage:
                raise DamagedError(f"{problem}; {SALVAGE_HINT}") from error
            self.problems.append(problem)
            self.summaries = []
            self._places.clear()
            self._scan(start)
        variables = tuple(map(self._with_length, range(len(self.header.cuts))))
        check_brick_count(variables, self.header.cuts)
        attached = sum(kind == records.ATTACHMENT for kind, _ in self._places)
        limits.check(attached, limits.ATTACHMENTS, "attachments")
        self.description = replace(self.header.description, variables=variables)

    def place(self, key: Key) -> Place | None:
        found = self._places.get(key[:2], {}).get(key.number)
        if found is None:
            return None
        if isinstance(self.origin, bytes):
            # A place must be cheap to send to another process.
            return Place(read_range(self.origin, *found), key, 0, found[1])
        return Place(self.origin, key, *found)

    def keys(self, *kinds: int) -> Iterator[Key]:
        """Of the records of some kinds, or of all."""
        for (kind, owner), places in self._places.items():
            if kind in kinds or not kinds:
                yield from (Key(kind, owner, number) for number in places)

    def numbers(self, kind: int, owner: int, count: int) -> list[int]:
        """Which of the first `count` records of a kind and owner are there."""
        return sorted(number for number in self._places.get((kind, owner), ()) if number < count)

    def read(self, key: Key) -> bytes:
        place = self.place(key)
        if place is None:
            raise DamagedError("a record is missing")
        return place.read()

    def attachment_chunks(self) -> dict[int, list[Key]]:
        owners = (owner for kind, owner in self._places if kind == records.ATTACHMENT)
        return {
            owner: [
                Key(records.ATTACHMENT, owner, n)
                for n in range(len(self._places[records.ATTACHMENT, owner]))
            ]
            for owner in owners
        }

    @property
    def track_bytes(self) -> int:
        return sum(
            sum(size for _, size in self._places[records.ATTACHMENT, owner].values())
            for owner, keys in self.attachment_chunks().items()
            if attachments.name_in(self.read(keys[0])) == attachments.TRACKS
        )

    def _read_header(self, salvage: bool) -> tuple[Header, int]:
        offset = len(records.START)
        head = read_range(self.origin, 0, offset + records.LONGEST_HEAD)
        try:
            size = min(
                parse_head(head[offset:])[2], limits.HEADER_BYTES + records.LONGEST_HEAD, self.size
            )
        except DamagedError:
            size = 0
        data = read_range(self.origin, offset, size)
        try:
            records.check_start(head[:offset], data)
        except DamagedError as error:
            if not salvage:
                raise
            self.problems.append(str(error))
        try:
            return Header.parse(unpack_record(data, Key(records.HEADER))[1]), offset + size
        except DamagedError as error:
            raise DamagedError(
                f"the header is damaged or cut short, so all is lost ({error})"
            ) from error

    def _read_index(self, offset: int) -> None:
        end = self.size - POINTER_BYTES
        size = int.from_bytes(read_range(self.origin, end, POINTER_BYTES), "little")
        if not 0 < size <= min(end - offset, limits.RECORD_BYTES):
            raise DamagedError("its last bytes point nowhere")
        payload = Place(self.origin, Key(records.TRAILER), end - size, size).read()
        self.summaries, runs = parse_trailer(payload, len(self.header.cuts))
        for run in runs:
            offset = self._add_run(run, offset)
        require(offset == end - size, "the index does not add up")

    def _add_run(self, run: Run, offset: int) -> int:
        records.check_kind(run.kind)
        require(run.sizes and run.kind not in (records.HEADER, records.TRAILER), "a run of records")
        places = self._places[run.kind, run.owner]
        for size in run.sizes:
            places[len(places)] = (offset, size)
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
                key, _ = unpack_record(read_range(self.origin, offset, size))
            except DamagedError:
                found = read_range(self.origin, offset + 1, SCAN_BYTES + 1).find(records.MARKER)
                offset += 1 + (found if found >= 0 else SCAN_BYTES)
            else:
                self._places[key[:2]].setdefault(key.number, (offset, size))
                offset += size

    def _with_length(self, index: int) -> Variable:
        variable, cuts = self.header.description.variables[index], self.header.cuts[index]
        stored = self.summaries[index].length if self.summaries else 0
        length = variable.shape[0] or stored or self._salvaged_length(index)
        require(stored in (0, length), "the header and the trailer disagree")
        variable = variable.with_length(length)
        cuts.check(variable)
        if self.summaries:
            # Each record takes bytes, so a small file cannot claim to be a vast array.
            kind, grid = (records.MODEL, cuts.tiles) if cuts.tile else (records.BRICK, cuts.bricks)
            found = len(self._places.get((kind, index), ()))
            require(found == grid(variable.shape).count, "the index does not match the shape")
            bricks = len(self._places.get((records.BRICK, index), ()))
            require(bricks in (0, cuts.bricks(variable.shape).count), "bricks are missing")
        return variable

    def _salvaged_length(self, index: int) -> int:
        """A stream states its length before a last layer that is short."""
        if place := self.place(Key(records.LENGTH, index)):
            return Parser(place.read()).varint(least=1)
        shape, cuts = self.header.description.variables[index].shape, self.header.cuts[index]
        per_layer = cuts.bricks((1, *shape[1:])).count
        bricks = self._places[records.BRICK, index]
        first = max(bricks, default=0) // per_layer * per_layer
        if first and not (first in bricks and sum(bricks.get(first - 1, ())) == bricks[first][0]):
            # The gap may have held the length, and at a wrong depth bricks give wrong values.
            for number in [number for number in bricks if number >= first]:
                del bricks[number]
        return (first // per_layer + 1) * cuts.brick[0]


def _file_size(path: str | os.PathLike[str]) -> int:
    if not os.path.isfile(path):
        raise InputError("not a file" if os.path.exists(path) else "no such file; check the path")
    return os.path.getsize(path)
