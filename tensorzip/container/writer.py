"""Writes a .tzp from front to back, so that it can go to a pipe."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

from tensorzip.container import attachments, records
from tensorzip.container.header import Header
from tensorzip.container.records import Key, pack_record, record_parts
from tensorzip.container.trailer import POINTER_BYTES, Run, Summary, pack_trailer
from tensorzip.core import binary
from tensorzip.core.versions import CURRENT
from tensorzip.storage.files import path_of

BATCH_BYTES = 2 << 20
Map = Callable[..., Iterator[Any]]


class _Batch(NamedTuple):
    """Records that follow each other in the file at `path`."""

    path: str
    offset: int
    records: list[tuple[Key, bytes]]

    def write(self) -> None:
        with open(self.path, "r+b") as file:
            file.seek(self.offset)
            for key, payload in self.records:
                file.writelines(record_parts(key, payload))


class ContainerWriter:
    def __init__(self, stream: BinaryIO, header: Header) -> None:
        self._stream = stream
        self._runs: list[Run] = []
        self._counts: Counter[tuple[int, int]] = Counter()
        self._earlier_runs_bytes = 0
        self.size = self.track_bytes = 0
        self._write(CURRENT.start + pack_record(Key(records.HEADER), header.pack()))

    def add(self, kind: int, owner: int, payload: bytes) -> None:
        self._stream.writelines(record_parts(self._listed(kind, owner, len(payload)), payload))

    def add_all(self, kind: int, owner: int, payloads: Iterable[bytes], run: Map) -> None:
        """In a regular file, the tasks that `run` maps add the checksums and do the writing."""
        if not (path := path_of(self._stream)):
            for payload in payloads:
                self.add(kind, owner, payload)
            return
        self._stream.flush()
        origin = self._stream.tell() - self.size

        def batches() -> Iterator[_Batch]:
            batch = _Batch(path, origin + self.size, [])
            for payload in payloads:
                batch.records.append((self._listed(kind, owner, len(payload)), payload))
                if origin + self.size - batch.offset >= BATCH_BYTES:
                    yield batch
                    batch = _Batch(path, origin + self.size, [])
            yield batch

        deque(run(_Batch.write, batches()), maxlen=0)
        self._stream.seek(origin + self.size)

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

    def _listed(self, kind: int, owner: int, payload_bytes: int) -> Key:
        """Enter the next record in the index, and count its bytes."""
        key = Key(kind, owner, self._counts[kind, owner])
        self._counts[kind, owner] += 1
        if not self._runs or self._runs[-1][:2] != (kind, owner):
            self._earlier_runs_bytes = self._runs_bytes()
            self._runs.append(Run(kind, owner, []))
        self._runs[-1].sizes.append(size := _record_size(key, payload_bytes))
        self.size += size
        return key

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
