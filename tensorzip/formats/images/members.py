"""The files of a folder as one attachment, and the folder written from it.

Each file is a source of its own. It has a line of JSON, `[name, format, variables, metadata,
attachments]`, and then the bytes of its attachments. Its variables are steps of the folder's.
"""

import io
import itertools
import json
import os
import shutil
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tensorzip.core.dataset import Description, Slab, Source, Variable, slab_boxes
from tensorzip.errors import OutputError
from tensorzip.formats import opaque
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import attachment, main_index
from tensorzip.formats.images import picture
from tensorzip.storage.regrouping import regrouped

NAME = "files"
_FOLDER = "folder"
_LINE_BYTES = 16 << 20
_MOST_OTHERS = 1 << 16


class _Member(NamedTuple):
    name: str
    format: str
    variables: list[tuple[int, str]]
    """For each of its variables that is decoded: the index of the folder's, and its own name."""
    metadata: dict[str, Any]
    attachments: dict[str, tuple[int, int]]
    """Where each starts in the folder's attachment, and its length."""


def add(index: BinaryIO, name: str, source: Source, titles: list[str]) -> None:
    """`titles` names the folder's variable that each of the file's is a step of."""
    description, streams = source.description, source.attachments()
    variables = [
        [title, each.name] for title, each in zip(titles, description.variables, strict=True)
    ]
    lengths = {key: stream.seek(0, io.SEEK_END) for key, stream in streams.items()}
    _add_line(index, [name, description.format, variables, description.metadata, lengths])
    for stream in streams.values():
        stream.seek(0)
        shutil.copyfileobj(stream, index)


def add_other(index: BinaryIO, name: str, path: Path) -> None:
    if path.is_dir():
        _add_line(index, [name, _FOLDER, [], {}, {}])
        return
    with opaque.read(path, ReadOptions()) as source:
        add(index, name, source, [])


def _add_line(index: BinaryIO, fields: list[Any]) -> None:
    index.write(json.dumps(fields, separators=(",", ":")).encode() + b"\n")


def are_stored(source: Source) -> bool:
    return attachment(source, NAME) is not None


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    members, notes = _members(source), list[str]()
    targets = _targets(members)
    path.mkdir(exist_ok=True)
    steps = _Steps(source)

    def pictures() -> Iterator[tuple[Source, Path]]:
        """The other files may not fit in memory, so they are written in passing."""
        for member in members:
            target = path / targets[member.name]
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.format == _FOLDER:
                target.mkdir(exist_ok=True)
                continue
            part = _MemberSource(source, member, steps)
            if part.description.is_opaque or member.format == "tiff":
                notes.extend(_write_streamed(part, target))
                part.skip_unread()
            else:
                part.load()
                yield part, target

    for written in options.map(lambda each: picture.write(*each), pictures()):
        notes += written
    if any(name != target for name, target in targets.items()):
        notes.append("some slices are .png files, as their own kind would change them")
    return list(dict.fromkeys(notes))


def write_single(source: Source, path: Path) -> list[str]:
    main = main_index(source)
    members = [member for member in _members(source) if main in dict(member.variables)]
    if len(members) != 1:
        raise OutputError(
            f"a {path.suffix} file holds one slice; leave out the suffix for a folder"
        )
    return picture.write(_MemberSource(source, members[0], _Steps(source)), path)


def _write_streamed(source: Source, path: Path) -> list[str]:
    if source.description.is_opaque:
        with open(path, "xb") as file:  # Never as a link, which a later member could pass through.
            return opaque.write_stream(source, file)
    from tensorzip.formats.tiff import writer

    return writer.write(source, path, WriteOptions())


def _steps_of(variable: Variable) -> range:
    return variable.region[0] if variable.region else range(variable.shape[0])


def _members(source: Source) -> list[_Member]:
    """The files that a decode covers. Of slices that are averaged, the first stands for all."""
    index, variables = attachment(source, NAME), source.description.variables
    assert index is not None
    size, members = index.seek(0, io.SEEK_END), []
    numbers = {variable.name: number for number, variable in enumerate(variables)}
    seen, is_whole = Counter[str](), not any(variable.region for variable in variables)
    index.seek(0)
    while line := index.readline(_LINE_BYTES):
        name, kind, listed, metadata, lengths = json.loads(line)
        places = {}
        for key, length in lengths.items():
            checks.check_stored(0 <= length <= size - index.tell(), "list of files")
            places[key] = index.tell(), length
            index.seek(length, io.SEEK_CUR)
        own = []
        for title, own_name in listed:
            number = numbers.get(title, numbers.get(""))
            if number is not None and seen[title] in _steps_of(variables[number]):
                own.append((number, own_name))
            seen[title] += 1
        if own or (is_whole and not listed):
            members.append(_Member(name, kind, own, metadata, places))
    checks.check_stored(sum(not m.variables for m in members) <= _MOST_OTHERS, "list of files")
    counts = Counter(number for member in members for number, _ in member.variables)
    checks.check_stored(counts == {n: v.shape[0] for n, v in enumerate(variables)}, "list of files")
    return members


def _targets(members: list[_Member]) -> dict[str, str]:
    """The name that each file is written under. A stored one must stay inside the folder."""
    taken, targets = {member.name for member in members}, {}
    checks.check_stored(len(taken) == len(members), "list of files")
    for member in members:
        name = member.name
        checks.check_stored(names.is_inside(name), "file name")
        stem, own = os.path.splitext(name)
        suffix = member.metadata.get("suffix", own.lower())
        if suffix != own.lower():
            checks.check_stored(suffix == ".png", "file name")
            name = stem + suffix
            while name in taken:
                stem, name = stem + own, stem + own + suffix
            taken.add(name)
        targets[member.name] = name
    return targets


class _Steps:
    """Hands out each variable of a folder one step of its first axis at a time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._running: dict[int, Iterator[Iterator[Slab]]] = {}

    def next(self, number: int) -> Iterator[Slab]:
        if number not in self._running:
            self._running[number] = self._each(number)
        return next(self._running[number])

    def _each(self, number: int) -> Iterator[Iterator[Slab]]:
        variable = self._source.description.variables[number]
        boxes, count = list(slab_boxes(_one_step(variable, ""))), variable.shape[0]
        pieces = (slab.planes for slab in self._source.slabs(number))
        stacked = ((slice(n, n + 1), *box) for n in range(count) for box in boxes)
        slabs = regrouped(pieces, variable, stacked)

        def step(is_last: bool) -> Iterator[Slab]:
            for box, planes in itertools.islice(slabs, len(boxes)):
                yield Slab(box[1:], tuple(plane[0] for plane in planes))
            if is_last:
                next(pieces, None)  # The source runs to its end, where it may still raise.

        for n in range(count):
            yield step(n == count - 1)


def _one_step(variable: Variable, name: str) -> Variable:
    shape, axes = variable.full_shape[1:], variable.axes[1:]
    full = replace(variable, shape=shape, axes=axes, name=name, region=(), uncropped_shape=())
    return full.cropped(variable.region[1:]) if variable.region else full


class _MemberSource(Source):
    def __init__(self, folder: Source, member: _Member, steps: _Steps) -> None:
        self._slabs = [steps.next(number) for number, _ in member.variables]
        stacks = folder.description.variables
        variables = tuple(_one_step(stacks[number], name) for number, name in member.variables)
        name = member.name.rpartition("/")[2]
        self.description = Description(member.format, variables, member.metadata, name)
        self.altered = folder.altered
        index, self._attachments = attachment(folder, NAME), dict[str, bytes]()
        assert index is not None
        for key, (start, length) in member.attachments.items():
            index.seek(start)
            self._attachments[key] = index.read(length)

    def slabs(self, index: int) -> Iterator[Slab]:
        return self._slabs[index]

    def load(self) -> None:
        """Take a picture's samples from the folder now, so that another thread can write it."""
        axes = [len(each.shape) for each in self.description.variables]
        checks.check_stored(axes == [2], "list of files")
        self._slabs = [iter(list(each)) for each in self._slabs]

    def skip_unread(self) -> None:
        """A writer may leave a variable out, and the next file must still get its own step."""
        deque(itertools.chain(*self._slabs), maxlen=0)

    def attachments(self) -> Mapping[str, BinaryIO]:
        return {name: io.BytesIO(content) for name, content in self._attachments.items()}
