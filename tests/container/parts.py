"""A .tzp taken apart, to be put together again with valid checksums whatever it then says."""

import json
import zlib
from collections import Counter
from dataclasses import dataclass, replace

from tensorzip.container import records
from tensorzip.container.header import DTYPES, Header
from tensorzip.container.reader import Container
from tensorzip.container.records import Key, pack_record, parse_head
from tensorzip.container.trailer import POINTER_BYTES, Run, pack_trailer
from tensorzip.core import binary
from tensorzip.core.dataset import COLOURS
from tensorzip.core.versions import CURRENT, Version


def spans(data):
    """The key, start and end of each record of a valid file."""
    start = len(CURRENT.start)
    while start < len(data) - POINTER_BYTES:
        key, _, size = parse_head(data[start : start + records.LONGEST_HEAD])
        yield key, start, start + size
        start += size


@dataclass(frozen=True)
class Parts:
    header: Header
    body: tuple
    """The kind, owner and payload of each record between the header and the trailer."""
    summaries: tuple
    version: Version = CURRENT

    @classmethod
    def of(cls, data):
        container, keys = Container(data), [key for key, _, _ in spans(data)]
        body = tuple((key.kind, key.owner, container.read(key)) for key in keys[1:-1])
        return cls(container.header, body, tuple(container.summaries), container.version)

    def described(self, **changes):
        description = replace(self.header.description, **changes)
        return replace(self, header=replace(self.header, description=description))

    def with_variable(self, index=0, **changes):
        variables, summaries = self.header.description.variables, self.summaries
        variable = replace(variables[index], **changes)
        summary = replace(summaries[index], length=variable.shape[0] or summaries[index].length)
        changed = self.described(variables=replaced(variables, index, variable))
        return replace(changed, summaries=replaced(summaries, index, summary))

    def with_partition(self, index=0, **changes):
        partition = replaced(
            self.header.partitions, index, replace(self.header.partitions[index], **changes)
        )
        return replace(self, header=replace(self.header, partitions=partition))

    def with_payload(self, payload, index=-1):
        return replace(self, body=replaced(self.body, index, (*self.body[index][:2], payload)))

    def with_records(self, *added):
        return replace(self, body=(*self.body, *added))

    def pack(self, edit_header=bytes, edit_trailer=bytes, indexed=True):
        """The edits take and return a payload."""
        header = pack_record(
            Key(records.HEADER), edit_header(_unchecked(self.header)), self.version
        )
        pieces, runs, counts = [self.version.start, header], [], Counter()
        for kind, owner, payload in self.body:
            pieces.append(pack_record(Key(kind, owner, counts[kind, owner]), payload, self.version))
            runs.append(Run(kind, owner, [len(pieces[-1])]))
            counts[kind, owner] += 1
        if indexed:
            payload = edit_trailer(pack_trailer(self.summaries, runs, self.version))
            trailer = pack_record(Key(records.TRAILER), payload, self.version)
            pieces += [trailer, len(trailer).to_bytes(POINTER_BYTES, "little")]
        return b"".join(pieces)


def replaced(items, index, item):
    changed = list(items)
    changed[index] = item
    return tuple(changed)


def _unchecked(header):
    """Like Header.pack, which refuses what is past a limit."""
    description = header.description
    metadata = json.dumps(description.metadata).encode()
    fields = [
        *map(binary.text, (description.format, description.name, header.settings)),
        binary.varint(description.size),
        binary.blob(zlib.compress(metadata, 1) if description.metadata else b""),
        binary.varint(len(header.partitions)),
    ]
    for variable, partition in zip(description.variables, header.partitions, strict=True):
        scaling = (variable.scale, variable.offset)
        flags = (variable.fastest_first, variable.transposed, variable.exact, variable.axes)
        flags += (scaling != (1, 0), partition.model, variable.bits and not variable.video)
        flags += (variable.units, variable.valid_range, partition.may_move)
        numbers = (
            sum(bool(flag) << bit for bit, flag in enumerate(flags)),
            *(DTYPES.index(variable.dtype), variable.bits, COLOURS.index(variable.colour)),
            *(variable.subsampling if "U" in variable.colour else ()),
            *(len(variable.shape), *variable.shape, *partition.brick, *partition.model),
        )
        fields += [binary.varints(numbers), *map(binary.text, (variable.name, *variable.axes))]
        fields.append(binary.varint(len(variable.fill_values)))
        fields += map(binary.real, (*variable.fill_values, *(scaling if flags[4] else ())))
        fields += [binary.text(variable.units)] if variable.units else []
        fields += map(binary.real, variable.valid_range)
    return b"".join(fields)
