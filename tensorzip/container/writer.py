"""Writes a .tzp from front to back, so that it can go to a pipe."""

from collections import Counter
from collections.abc import Mapping
from typing import BinaryIO

from tensorzip.container import attachments, records
from tensorzip.container.header import Header
from tensorzip.container.records import Key, pack_record
from tensorzip.container.trailer import POINTER_BYTES, Run, Summary, pack_trailer
from tensorzip.core import binary
from tensorzip.core.versions import CURRENT


class ContainerWriter:
    def __init__(self, stream: BinaryIO, header: Header) -> None:
        self._stream = stream
        self._runs: list[Run] = []
        self._counts: Counter[tuple[int, int]] = Counter()
        self._earlier_runs_bytes = 0
        self.size = self.track_bytes = 0
        self._write(CURRENT.start + pack_record(Key(records.HEADER), header.pack()))

    def add(self, kind: int, owner: int, payload: bytes) -> None:
        record = pack_record(Key(kind, owner, self._counts[kind, owner]), payload)
        self._counts[kind, owner] += 1
        if not self._runs or self._runs[-1][:2] != (kind, owner):
            self._earlier_runs_bytes = self._runs_bytes()
            self._runs.append(Run(kind, owner, []))
        self._runs[-1].sizes.append(len(record))
        self._write(record)

    def add_attachments(self, streams: Mapping[str, BinaryIO]) -> None:
        for owner, (name, stream) in enumerate(streams.items()):
            start = self.size
            for chunk in attachments.chunks_of(name, stream):
                self.add(records.ATTACHMENT, owner, chunk)
            self.track_bytes += (self.size - start) * (name == attachments.TRACKS)

    def size_when_finished(self, summary_bytes: int) -> int:
        """It is asked for each variable, so its cost does not grow with their number."""
        payload = summary_bytes + len(binary.varint(len(self._runs))) + self._runs_bytes()
        return self.size + _record_size(Key(records.TRAILER), payload) + POINTER_BYTES

    def finish(self, summaries: list[Summary]) -> None:
        trailer = pack_record(Key(records.TRAILER), pack_trailer(summaries, self._runs))
        self._write(trailer + len(trailer).to_bytes(POINTER_BYTES, "little"))

    def flush(self) -> None:
        self._stream.flush()

    def _runs_bytes(self) -> int:
        return self._earlier_runs_bytes + sum(len(run.pack()) for run in self._runs[-1:])

    def _write(self, data: bytes) -> None:
        self._stream.write(data)
        self.size += len(data)


def stored_size(key: Key, payload_bytes: int) -> int:
    """What a record adds to a file, its entry in the index included."""
    size = _record_size(key, payload_bytes)
    return size + len(binary.varint(size))


def _record_size(key: Key, payload_bytes: int) -> int:
    fields = len(binary.varints((*key, payload_bytes)))
    return len(records.MARKER) + fields + payload_bytes + records.CHECKSUM_BYTES
