"""The files of an input without their samples, as three attachments.

`files` has a line of JSON for each. `headers` has the bytes around the images' samples, under
LZMA, since headers repeat each other at distances that deflate does not reach. `others` has the
files that are carried.
"""

import io
import json
import lzma
import math
import shutil
import weakref
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tensorzip.core import limits
from tensorzip.core.dataset import Source, Variable
from tensorzip.errors import DamagedError, UnsupportedError
from tensorzip.formats.common import checks, names
from tensorzip.formats.common.sinks import WRITE_BYTES, attachment, parsed_once
from tensorzip.formats.common.sources import scratch_file
from tensorzip.formats.dicom.pixels import Layout

FILES, HEADERS, OTHERS = "files", "headers", "others"
_FILTERS = ({"id": lzma.FILTER_LZMA2, "preset": 2, "dict_size": 2 << 20},)
_LINE_BYTES = 64 << 20
_MOST_OTHERS = 1 << 16
_WHAT = "list of files"


def spare_bits_name(name: str) -> str:
    return f"{name}-spare-bits".lstrip("-")


def stack_shape(variable: Variable, layout: Layout) -> tuple[int, ...]:
    """The sides of the whole variable's axes before those of a frame."""
    frame = layout.shape[:2] if variable.colour else layout.shape
    return variable.full_shape[: -len(frame)]


class Packer:
    """Collects the attachments. `cleanup` closes them."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.kept = {key: cleanup.enter_context(scratch_file()) for key in (FILES, HEADERS, OTHERS)}
        self._headers = cleanup.enter_context(_lzma(self.kept[HEADERS], "wb"))
        self._others = 0

    def add_image(self, name: str, path: Path, hole: range, stack: str, places: list[int]) -> None:
        """`hole` is the bytes that samples fill, and `places` has each frame's in the stack."""
        with open(path, "rb") as file:
            head = file.read(hole.start)
            file.seek(hole.stop)
            tail = file.read()
        self._check(self._headers.tell() + len(head) + len(tail))
        self._headers.write(head + tail)
        self._add_line(name, len(head), len(tail), stack, places)

    def add_other(self, name: str, path: Path) -> None:
        others, self._others = self.kept[OTHERS], self._others + 1
        start = others.tell()
        self._check(start + path.stat().st_size)
        if path.is_dir():
            self._add_line(name)
            return
        with open(path, "rb") as file:
            shutil.copyfileobj(file, others, WRITE_BYTES)
        self._add_line(name, others.tell() - start)

    def finish(self) -> None:
        self._headers.close()

    def _check(self, size: int) -> None:
        if size > limits.ATTACHMENT_BYTES or self._others > _MOST_OTHERS:
            raise UnsupportedError(
                "it holds too much besides uncompressed pixel data for one archive; add --recursive"
            )

    def _add_line(self, *fields: object) -> None:
        self.kept[FILES].write(json.dumps(fields, separators=(",", ":")).encode() + b"\n")


class Piece(NamedTuple):
    stream: BinaryIO
    start: int
    length: int

    def read(self) -> bytes:
        self.stream.seek(self.start)
        return self.stream.read(self.length)


class Member(NamedTuple):
    name: str
    head: Piece
    """What comes before an image's samples, or all of a file that is carried."""
    tail: Piece
    stack: str = ""
    places: tuple[int, ...] = ()


class _Listed:
    """The stored files."""

    def __init__(self, files: BinaryIO, packed: BinaryIO, others: BinaryIO) -> None:
        self.folders, self.others = list[str](), list[Member]()
        self.images: dict[str, list[Member]] = defaultdict(list)
        """By the name of their variable."""
        headers, ends, seen = scratch_file(), Counter[BinaryIO](), set()
        weakref.finalize(self, headers.close)

        def piece(stream: BinaryIO, length: int) -> Piece:
            checks.check_stored(isinstance(length, int) and length >= 0, _WHAT)
            ends[stream] += length
            return Piece(stream, ends[stream] - length, length)

        while line := files.readline(_LINE_BYTES):
            name, *fields = json.loads(line)
            checks.check_stored(names.is_inside(name) and name not in seen, _WHAT)
            seen.add(name)
            if len(fields) > 1:
                head, tail, stack, places = fields
                member = Member(name, piece(headers, head), piece(headers, tail), stack, (*places,))
                checks.check_stored(places, _WHAT)
                self.images[stack].append(member)
            elif fields:
                self.others.append(Member(name, piece(others, fields[0]), piece(others, 0)))
            else:
                self.folders.append(name)
        checks.check_stored(len(self.others) + len(self.folders) <= _MOST_OTHERS, _WHAT)
        checks.check_stored(ends[others] == others.seek(0, io.SEEK_END), _WHAT)
        _unpack(packed, headers, ends[headers])


_listed = parsed_once(_Listed)


class Members:
    """The stored files, checked against the variables of a source."""

    def __init__(self, source: Source) -> None:
        files, packed, others = (attachment(source, key) for key in (FILES, HEADERS, OTHERS))
        if files is None or packed is None or others is None:
            raise DamagedError(f"the DICOM headers are lost; {checks.SAMPLES_HINT}")
        listed = _listed(files, packed, others)
        self.folders, self.others, self.images = listed.folders, listed.others, listed.images
        self.layouts = {
            index: self._layout(source, variable)
            for index, variable in enumerate(source.description.variables)
            if variable.name in self.images
        }
        """By the index of each variable that holds samples."""
        stacks = [source.description.variables[index].name for index in self.layouts]
        known = {*stacks, *map(spare_bits_name, self.images)}
        checks.check_stored(known >= {each.name for each in source.description.variables}, _WHAT)

    def _layout(self, source: Source, variable: Variable) -> Layout:
        layout = Layout(*source.description.metadata["layouts"][variable.name])
        shape = stack_shape(variable, layout)
        colours = (len(variable.colour),) * bool(variable.colour)
        checks.check_stored(
            variable.full_shape + colours == shape + layout.shape
            and variable.dtype == layout.dtype
            and layout.allocated in (1, 8 * layout.dtype.itemsize)
            and 0 <= layout.shift <= layout.allocated - layout.stored < layout.allocated,
            "layout of the pixel data",
        )
        places = sorted(place for each in self.images[variable.name] for place in each.places)
        is_all = len(places) == math.prod(shape) and places == list(range(len(places)))
        checks.check_stored(is_all, _WHAT)
        return layout


def _lzma(stream: BinaryIO, mode: str) -> lzma.LZMAFile:
    return lzma.LZMAFile(stream, mode, format=lzma.FORMAT_RAW, filters=_FILTERS)


def _unpack(packed: BinaryIO, headers: BinaryIO, size: int) -> None:
    checks.check_stored(size <= limits.ATTACHMENT_BYTES, _WHAT)
    with _lzma(packed, "rb") as stream:
        while content := stream.read(min(WRITE_BYTES, size - headers.tell())):
            headers.write(content)
    checks.check_stored(headers.tell() == size, _WHAT)
