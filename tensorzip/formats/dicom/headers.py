"""The headers that a decode writes. Only those that a loss or a region makes false are changed."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tensorzip.core.dataset import Alteration
from tensorzip.errors import DamagedError
from tensorzip.formats.common import checks, names
from tensorzip.formats.dicom import cropping, library, marks
from tensorzip.formats.dicom.image import describe
from tensorzip.formats.dicom.members import Member
from tensorzip.formats.dicom.pixels import Layout

_EXTREMES = ("SmallestImagePixelValue", "LargestImagePixelValue")


class Crop(NamedTuple):
    frames: tuple[int, ...]
    rows: range
    columns: range


class Output(NamedTuple):
    """An image file to write."""

    member: Member
    layout: Layout
    """Of the frames that are written."""
    alteration: Alteration | None
    crop: Crop | None

    @property
    def frame_count(self) -> int:
        return len(self.crop.frames if self.crop else self.member.places)

    @property
    def is_derived(self) -> bool:
        return bool(self.alteration or self.crop)


class Surroundings(NamedTuple):
    """The bytes before and after those that samples fill."""

    head: bytes
    tail: bytes
    extremes_at: tuple[int | None, ...] = ()
    """Where the head states the least and the greatest sample, if those may have changed."""


@contextmanager
def stored_header(member: Member) -> Iterator[library.Header]:
    try:
        with library.discreet():
            header = library.read_header(io.BytesIO(member.head.read()))
            count = int(header.dataset.get("NumberOfFrames") or 1)
            checks.check_stored(count == len(member.places), "number of frames")
            yield header
    except (library.BadHeader, library.Carried):
        raise DamagedError(f"a stored DICOM header is not valid; {checks.SAMPLES_HINT}") from None


class Headers:
    """A file that refers to a changed one changes with it, and so gets a new UID in its turn."""

    def __init__(self, images: Sequence[Output], others: Sequence[Member]) -> None:
        self._uids: dict[str, str] = {}
        """The new UID of each file that changes, by the file's name."""
        self._renamed: dict[str, str] = {}
        for output in (each for each in images if each.is_derived):
            with stored_header(output.member) as header:
                old = marks.instance_uid(header.dataset)
            self._rename(output.member, old, output.alteration, output.crop)
        self._derived = set(self._uids.values())
        if self._derived:
            self._follow([*(each.member for each in images if not each.is_derived), *others])

    def of_image(self, output: Output) -> Surroundings:
        member, crop = output.member, output.crop
        head, tail = member.head.read(), member.tail.read()
        if member.name not in self._uids:
            return Surroundings(head, tail)
        with stored_header(member) as header:
            dataset, pixels = header
            assert pixels is not None
            element, old = head[pixels.start :], marks.instance_uid(dataset)
            if crop:
                whole = describe(header)
                cropping.crop(dataset, whole.frames, *crop)
                length = output.layout.needed_bytes(output.frame_count)
                length += length % 2
                order = "big" if output.layout.big_endian else "little"
                element = element[:-4] + length.to_bytes(4, order)  # type: ignore[arg-type]
                padding = length - output.layout.filled_bytes(output.frame_count)
                after = pixels.length - whole.layout.filled_bytes(len(member.places))
                tail = bytes(padding) + tail[after:]
            marks.rename(dataset, self._uids[member.name], self._renamed)
            if output.is_derived:
                marks.mark_derived(dataset, old)
            if output.alteration:
                marks.mark_lossy(dataset, output.alteration.ratio)
            head = library.written(dataset) + element
            is_stated = output.is_derived and any(key in dataset for key in _EXTREMES)
            return Surroundings(head, tail, _extremes_at(head) if is_stated else ())

    def of_other(self, member: Member) -> bytes:
        content = member.head.read()
        if member.name not in self._uids:
            return content
        with suppress(library.BadHeader), library.discreet():
            dataset, pixels = library.read_header(io.BytesIO(content))
            if library.is_deflated(dataset):
                dataset = library.pydicom().dcmread(io.BytesIO(content), force=True)
            marks.rename(dataset, self._uids[member.name], self._renamed)
            if "DirectoryRecordSequence" in dataset:
                return marks.written_directory(dataset, self._derived)
            return library.written(dataset) + (content[pixels.start :] if pixels else b"")
        return content

    def _rename(self, member: Member, old: str, *causes: object) -> None:
        new = self._uids[member.name] = marks.new_uid(old or member.name, *causes)
        if old:
            self._renamed[old] = new

    def _follow(self, members: list[Member]) -> None:
        referring = defaultdict(list)
        for member in members:
            if not _is_dicom(member):
                continue
            with suppress(library.BadHeader), library.discreet():
                dataset = library.read_header(io.BytesIO(member.head.read())).dataset
                own = marks.instance_uid(dataset)
                for uid in marks.references(dataset):
                    referring[uid].append((member, own))
        waiting, cause = list(self._renamed), marks.new_uid(*sorted(self._derived))
        while waiting:
            for member, own in referring.pop(waiting.pop(), ()):
                if member.name not in self._uids:
                    self._rename(member, own, cause)
                    waiting.append(own)


def _is_dicom(member: Member) -> bool:
    start = member.head._replace(length=min(member.head.length, names.DICOM_START_BYTES))
    return names.starts_as_dicom(start.read())


def _extremes_at(head: bytes) -> tuple[int | None, ...]:
    dataset = library.read_header(io.BytesIO(head)).dataset
    elements = (dataset.get_item(key) for key in _EXTREMES)
    return tuple(e.value_tell if e and e.is_raw and e.length == 2 else None for e in elements)
