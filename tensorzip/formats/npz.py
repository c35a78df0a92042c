"""NumPy's .npz archives."""

import functools
import io
import math
import shutil
import struct
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

from tensorzip.core.dataset import BoxReader, Description, Source, Variable
from tensorzip.core.regions import Box, Shape
from tensorzip.errors import InputError, listing
from tensorzip.formats import npy, opaque
from tensorzip.formats.common import cf, checks, selection
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import WRITE_BYTES, attachment
from tensorzip.formats.common.sources import (
    CHUNK_ROW_BYTES,
    FileSource,
    SlabStream,
    scratch_file,
    streamed,
)
from tensorzip.storage.file_array import FileArray

_LOCAL_HEADER = struct.Struct("<26xHH")
_WHOLE = "the archive's small arrays still describe the whole volume"


def read(path: Path, options: ReadOptions) -> FileSource:
    with ExitStack() as cleanup, checks.reading("the .npz archive"):
        archive = cleanup.enter_context(zipfile.ZipFile(path))
        members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
        headers = {name: _header(archive, member) for name, member in members.items()}
        arrays = [
            cf.Array(name, h[0], h[2], samples=_probe(archive, members[name], h[0]))
            for name, h in headers.items()
            if h
        ]
        if not options.variables and (why := _obstacle(archive, arrays)):
            for member in archive.infolist():
                _check_crc(archive, member)
            return opaque.carried(path, why)
        if not all(_is_inside(member.filename) for member in members.values()):
            raise InputError("an array's name leads outside the archive; leave out --variable")
        choice = selection.choose(arrays, options)
        variables, samples, big_endian, own_headers = [], [], [], {}
        for name, exact in choice.variables.items():
            header = headers[name]
            assert header is not None
            shape, fortran, dtype, start = header
            variable = replace(npy.describe(shape, fortran, dtype), name=name, exact=exact)
            variables.append(variable)
            samples.append(_samples(archive, members[name], variable, dtype, start))
            big_endian += [name] * checks.is_big_endian(dtype)
            with archive.open(members[name]) as file:
                if (own := file.read(start)) != npy.usual_header(variable, dtype):
                    own_headers[members[name].filename] = own.decode("latin-1")
        others = cleanup.enter_context(scratch_file())
        layout: list[list[str | int | None]] = []
        for name, member in members.items():
            if name in choice.variables:
                layout.append([member.filename, None])
            elif name not in choice.dropped:
                layout.append([member.filename, member.file_size])
                with archive.open(member) as file:
                    shutil.copyfileobj(file, others)
        has_others = len(layout) > len(variables)
        metadata = checks.without_defaults(
            deflate=any(member.compress_type for member in members.values()),
            big_endian=big_endian,
            headers=own_headers,
            members=has_others and layout,
            comment=archive.comment.decode("latin-1"),
        )
        description = Description("npz", tuple(variables), metadata)
        kept = {"others": others} if has_others else {}
        return FileSource(description, samples, kept, choice.notes, cleanup.pop_all())


@dataclass(frozen=True)
class _Loaded:
    archive: zipfile.ZipFile
    member: zipfile.ZipInfo

    def __getitem__(self, box: Box) -> np.ndarray:
        with self.archive.open(self.member) as file:
            return np.lib.format.read_array(file)[box]


def _probe(archive: zipfile.ZipFile, member: zipfile.ZipInfo, shape: Shape) -> BoxReader | None:
    """A member is read whole to tell whether it is a grid, so volumes and huge ones are not."""
    is_small = sum(side > 1 for side in shape) <= 2 and member.file_size <= CHUNK_ROW_BYTES
    return _Loaded(archive, member) if is_small else None


def _obstacle(archive: zipfile.ZipFile, arrays: list[cf.Array]) -> str:
    """Why the archive cannot be taken apart, or nothing if it can."""
    names = archive.namelist()
    if len({name.removesuffix(".npy") for name in names}) < len(names):
        return "two of its members share a name"
    if not all(map(_is_inside, names)):
        return "the name of a member leads outside it"
    if names and not any(name.endswith(".npy") for name in names) and not arrays:
        return "it is a zip of other files; unpack it to compress any images or arrays in it"
    has_data = any(checks.fits_variable(array.shape, array.dtype) for array in arrays)
    return "" if has_data else "it holds no array of real numbers"


def _check_crc(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """zipfile tests the checksum on reaching a member's end."""
    with archive.open(member) as file:
        while file.read(WRITE_BYTES):
            pass


def _is_inside(name: str) -> bool:
    """Whether unzipping a member of this name would stay in the folder."""
    path = PurePosixPath(name.replace("\\", "/"))
    return not path.is_absolute() and ".." not in path.parts and name[1:3] not in (":/", ":\\")


def _header(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo
) -> tuple[tuple[int, ...], bool, np.dtype, int] | None:
    """A member's header and where its samples start, or None unless it is one array."""
    with archive.open(member) as file:
        if not (member.filename.endswith(".npy") and file.peek(6).startswith(MAGIC_PREFIX)):  # type: ignore[attr-defined]
            return None
        shape, fortran, dtype = npy.read_header(file)
        has_more = member.file_size > file.tell() + math.prod(shape) * dtype.itemsize
        return None if has_more else (shape, fortran, dtype, file.tell())


def _samples(
    archive: zipfile.ZipFile,
    member: zipfile.ZipInfo,
    variable: Variable,
    dtype: np.dtype,
    start: int,
) -> BoxReader | SlabStream:
    if member.file_size < start + variable.nbytes:
        raise InputError(checks.CUT_SHORT)
    if member.compress_type != zipfile.ZIP_STORED:
        return streamed(functools.partial(archive.open, member), start, dtype)
    _check_crc(archive, member)
    path = str(archive.filename)
    with open(path, "rb") as file:
        file.seek(member.header_offset)
        name_and_extra = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
        return FileArray(path, variable.shape, dtype, file.tell() + name_and_extra + start)


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    description, notes = source.description, []
    metadata = description.metadata
    pending = [f"{v.name or f'arr_{i}'}.npy" for i, v in enumerate(description.variables)]
    layout = metadata.get("members") or [[name, None] for name in pending]
    others = attachment(source, "others")
    if others is None and "members" in metadata:
        notes.append("the archive's small arrays are lost")
    elif others and any(variable.region for variable in description.variables):
        notes.append(_WHOLE)
    checks.check_stored(len(dict(layout)) == len(layout), "list of arrays")
    method = zipfile.ZIP_DEFLATED if metadata.get("deflate") else zipfile.ZIP_STORED
    written = 0
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.comment = metadata.get("comment", "").encode("latin-1")
        for name, size in layout:
            checks.check_stored(_is_inside(name), "name of an array")
            if size is None and name in pending[written : written + 1]:
                big_endian = name.removesuffix(".npy") in metadata.get("big_endian", ())
                header = metadata.get("headers", {}).get(name, "").encode("latin-1")
                with archive.open(name, "w", force_zip64=True) as file:
                    npy.write_variable(file, source, written, big_endian, header)
                written += 1
            elif size is not None and others is not None:
                with archive.open(name, "w", force_zip64=True) as file:
                    _copy(others, file, size)
    checks.check_stored(written == len(pending), "list of arrays")
    return notes


def small_arrays(source: Source, notes: list[str]) -> list[tuple[str, np.ndarray]]:
    """The members that are arrays of numbers but no variables. A note names the other members."""
    others, arrays, left_out = attachment(source, "others"), [], []
    for name, size in source.description.metadata.get("members", ()):
        if size is None:
            continue
        content = io.BytesIO()
        if others is not None:
            _copy(others, content, size)
        if (array := _numbers(content)) is not None and name.endswith(".npy"):
            arrays.append((name.removesuffix(".npy"), array))
        else:
            left_out.append(name)
    notes += [f"left out, as not arrays of numbers: {listing(left_out)}"] * bool(left_out)
    if arrays and any(variable.region for variable in source.description.variables):
        notes.append(_WHOLE)
    return arrays


def _numbers(content: io.BytesIO) -> np.ndarray | None:
    """The header is checked against the bytes that are there, before any memory is taken."""
    if not content.getvalue().startswith(MAGIC_PREFIX):
        return None
    content.seek(0)
    shape, fortran, dtype = npy.read_header(content)
    samples = content.read()
    if not checks.is_numeric(dtype) or len(samples) != math.prod(shape) * dtype.itemsize:
        return None
    array = np.ndarray(shape, dtype, samples, order="F" if fortran else "C")
    return array.astype(checks.native(dtype))


def _copy(source: IO[bytes], target: IO[bytes], size: int) -> None:
    while size > 0:
        piece = source.read(min(size, WRITE_BYTES))
        checks.check_stored(piece, "size of an array")
        size -= target.write(piece)
