"""NRRD, attached or detached.

pynrrd parses headers and formats their values. Its writer drops comments and non-ASCII text, and
it holds whole volumes in memory, so header lines and samples are copied here instead.
"""

import bz2
import gzip
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from tensorzip.core.dataset import BoxReader, Description, Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.errors import InputError, OutputError
from tensorzip.formats.common import checks
from tensorzip.formats.common.geometry import region_grid, unit_named
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.outside import check_inside
from tensorzip.formats.common.sinks import attachment_bytes, interleaved, write_samples
from tensorzip.formats.common.sources import (
    FileSource,
    SlabStream,
    colour_axis,
    from_frames,
    streamed,
)
from tensorzip.storage.file_array import FileArray

_ENCODINGS = {"gz": "gzip", "bz2": "bzip2", "txt": "ascii", "text": "ascii"}
_DATA_SUFFIXES = {"raw": ".raw", "gzip": ".raw.gz", "bzip2": ".raw.bz2", "ascii": ".txt"}
# The writer states these afresh, so that a stored header cannot point at another file.
_LAYOUT_FIELDS = {
    "type", "dimension", "sizes", "endian", "encoding", "datafile", "lineskip", "byteskip",
}  # fmt: skip
_TYPES = {"float32": "float", "float64": "double"}
_COLOURS = {("RGB-color", 3): "RGB", ("RGBA-color", 4): "RGBA"}
_SPACE_KINDS = ("domain", "space")
_TO_RAS = {
    "right-anterior-superior": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "left-posterior-superior": (-1, -1, 1),
}
_SPACE_NAMES = {"".join(word[0] for word in name.split("-")): name for name in _TO_RAS}
_GZIP_LEVEL = 6


def _read_header(path: Path) -> tuple[dict[str, Any], list[bytes], int]:
    """The parsed fields, the lines after the signature, and where attached samples start."""
    with checks.reading("the NRRD header"), open(path, "rb") as file:
        lines = [file.readline(80)]
        nrrd.read_header(lines)
        while (line := file.readline()).strip():
            if re.match(rb"data ?file: *(LIST|\S*%\S* +-?\d+ +-?\d+)", line):
                raise InputError("the data is in several files; join them with `unu save`")
            lines.append(line.rstrip(b"\r\n"))
        return nrrd.read_header(lines), lines[1:], file.tell()


def _field(line: bytes) -> str:
    """A line's field name. As in pynrrd, non-ASCII bytes are dropped and := counts as a colon."""
    return "".join(line.decode("ascii", "ignore").partition(":")[0].lower().split())


def _is_layout(line: bytes) -> bool:
    return _field(line) in _LAYOUT_FIELDS


def _data_path(path: Path, lines: list[bytes]) -> Path:
    for line in lines:
        if _field(line) == "datafile":
            name = line.partition(b":")[2].lstrip(b"=").strip()
            return path.parent / name.decode(errors="surrogateescape")
    return path


def paths(path: Path) -> list[Path]:
    return list(dict.fromkeys([path, _data_path(path, _read_header(path)[1])]))


def read(path: Path, options: ReadOptions) -> FileSource:
    header, lines, offset = _read_header(path)
    data = _data_path(path, lines)
    notes = [check_inside(data.absolute(), path.parent, options)] if data != path else []
    if not data.is_file():
        raise InputError(f"its data file {data.name} is missing; put it where the header says")
    with checks.reading("the NRRD header"):
        encoding = _ENCODINGS.get(header["encoding"].lower(), header["encoding"].lower())
        if encoding not in _DATA_SUFFIXES:
            raise InputError(f"{encoding} encoding is not read; save it as raw or gzip")
        dtype = _determine_datatype({**header, "encoding": encoding})
        variable = _describe(header, dtype)
        with open(data, "rb") as file:
            file.seek(offset if data == path else 0)
            for _ in range(min(header.get("line skip", header.get("lineskip", 0)), 1 << 20)):
                file.readline()
            offset = file.tell()
        skip = header.get("byte skip", header.get("byteskip", 0))
        samples = _samples(data, offset, skip, encoding, variable, dtype)
    metadata = checks.without_defaults(
        encoding=encoding != "raw" and encoding, big_endian=checks.is_big_endian(dtype)
    )
    fields = b"\n".join(line for line in lines if not _is_layout(line))
    kept = {"header": fields} if fields else {}
    return FileSource(Description("nrrd", (variable,), metadata), [samples], kept, notes)


def _describe(header: dict[str, Any], dtype: np.dtype) -> Variable:
    sizes = [int(size) for size in header["sizes"]]
    kinds = header.get("kinds") or [""] * len(sizes)
    colour = _COLOURS.get((kinds[0], sizes[0]), "") if len(sizes) > 2 else ""
    spatial = _spatial_axes(header, len(sizes))
    axes = [
        "xyz"[spatial.index(axis)] if axis in spatial else kind.strip("?") or "t"
        for axis, kind in enumerate(kinds)
    ]
    first = 1 if colour else 0
    shape = tuple(sizes[first:][::-1])
    distinct = len(set(axes)) == len(sizes)
    return Variable(
        shape,
        checks.checked_dtype(shape, dtype),
        tuple(axes[first:][::-1]) if distinct else (),
        fastest_first=True,
        transposed=True,
        colour=colour,
        exact=any(key.startswith("Segment0_") for key in header),  # 3D Slicer's label maps
    )


def _spatial_axes(header: dict[str, Any], count: int) -> list[int]:
    if "space directions" in header:
        return np.flatnonzero(np.isfinite(header["space directions"]).all(axis=1))[:3].tolist()
    kinds = header.get("kinds") or ["space"] * count
    return [axis for axis, kind in enumerate(kinds) if kind in (*_SPACE_KINDS, "???")][:3]


def _samples(
    data: Path, offset: int, skip: int, encoding: str, variable: Variable, dtype: np.dtype
) -> BoxReader | SlabStream:
    shape = variable.shape + colour_axis(variable)
    if encoding == "raw":
        start = offset + skip if skip >= 0 else max(offset, data.stat().st_size - variable.nbytes)
        checks.check_length(data, start, shape, dtype)
        return FileArray(data, shape, dtype, start)
    if skip < 0:
        raise InputError(f"byte skip -1 is not valid with {encoding}; save it as raw or gzip")

    @contextmanager
    def unpacked() -> Iterator[Any]:
        with open(data, "rb") as file:
            file.seek(offset)
            with (gzip if encoding == "gzip" else bz2).open(file) as stream:
                yield stream

    def numbers() -> Iterator[np.ndarray]:
        with checks.reading("the NRRD text"), open(data, "rb") as file:
            file.seek(offset + skip)
            while (values := np.fromfile(file, dtype, 1 << 20, sep=" ")).size:
                yield values
        raise InputError(checks.CUT_SHORT)

    return from_frames(numbers) if encoding == "ascii" else streamed(unpacked, skip, dtype)


def _stored_lines(source: Source) -> list[bytes]:
    """The descriptive lines of the header, corrected for any crop or downsampling."""
    lines = (attachment_bytes(source, "header") or b"").splitlines()
    blank = any(not line.decode("ascii", "ignore").strip() for line in lines)
    checks.check_stored(not blank and not any(map(_is_layout, lines)), "NRRD header")
    variable = source.description.variables[0]
    header = _parse(lines)
    if not variable.region:
        return lines
    changed = _region_fields(header, variable)
    gone = {_field(name.encode()) for name in changed}
    lines = [line for line in lines if _field(line) not in gone or b":=" in line]
    return lines + [f"{name}: {text}".encode() for name, text in changed.items()]


def _parse(lines: list[bytes]) -> dict[str, Any]:
    return nrrd.read_header([b"NRRD0005", *lines])


def _region_fields(header: dict[str, Any], variable: Variable) -> dict[str, str]:
    colour = list(colour_axis(variable))
    centre, step = region_grid(variable)
    centre, step = np.r_[[0] * len(colour), centre], np.r_[[1] * len(colour), step]
    fields = {}
    if "space directions" in header:
        directions = header["space directions"]
        fields["space directions"] = nrrd.format_optional_matrix(directions * step[:, None])
        origin = header.get("space origin", 0) + centre @ np.nan_to_num(directions)
        fields["space origin"] = nrrd.format_vector(origin)
    for name in ("spacings", "thicknesses"):
        if name in header:
            fields[name] = nrrd.format_number_list(header[name] * step)
    low, high = (header.get(f"axis {end}", header.get(f"axis{end}")) for end in ("mins", "maxs"))
    if low is not None:
        sizes = np.array([*colour, *variable.shape[::-1]])
        full = np.array([*colour, *variable.full_shape[::-1]])
        # An axis spans its samples' centres if they are nodes, and else their whole cells.
        cell = np.array([kind != "node" for kind in header.get("centerings", [""] * len(full))])
        pitch = header.get("spacings", np.full(len(full), np.nan))
        if high is not None:
            pitch = (high - low) / np.maximum(full - 1 + cell, 1)
        low = low + np.nan_to_num(pitch) * (centre - cell * (step - 1) / 2)
        fields["axis mins"] = nrrd.format_number_list(low)
        if high is not None:
            fields["axis maxs"] = nrrd.format_number_list(low + pitch * step * (sizes - 1 + cell))
    return fields


def geometry(source: Source) -> Geometry | None:
    header, variable = _parse(_stored_lines(source)), source.description.variables[0]
    spatial = _spatial_axes(header, len(variable.shape + colour_axis(variable)))
    padding = (1.0,) * (3 - len(spatial))
    if "space directions" not in header:
        if "spacings" not in header or not spatial:
            return None
        unit = unit_named(header["units"][spatial[0]]) if "units" in header else ""
        return Geometry((*np.abs(header["spacings"][spatial]).tolist(), *padding), unit)
    directions = header["space directions"][spatial]
    unit = unit_named(header.get("space units", [""])[0])
    space = header.get("space", "").lower()
    signs = _TO_RAS.get(_SPACE_NAMES.get(space, space))
    if signs is None or directions.shape != (3, 3):
        return Geometry((*np.linalg.norm(directions, axis=1).tolist(), *padding), unit)
    affine = np.eye(4)
    affine[:3] = np.c_[directions.T, header.get("space origin", np.zeros(3))] * np.c_[list(signs)]
    return Geometry.from_affine(affine, unit or "mm")


def _new_lines(variable: Variable, place: Geometry | None) -> list[bytes]:
    count, first = len(variable.shape), len(colour_axis(variable))
    spatial = min(count, 3)
    colour = [f"{variable.colour}-color" if "R" in variable.colour else "vector"] * first
    fields = {"kinds": " ".join(colour + ["domain"] * spatial + ["list"] * (count - spatial))}
    if place and place.affine is not None:
        # ITK and 3D Slicer work in this space.
        space = "left-posterior-superior"
        affine = place.affine[:3] * np.c_[list(_TO_RAS[space])]
        directions = np.full((first + count, 3), math.nan)
        directions[first : first + spatial] = affine.T[:spatial]
        fields["space"] = space
        fields["space directions"] = nrrd.format_optional_matrix(directions)
        fields["space origin"] = nrrd.format_vector(affine[:, 3])
        if place.unit:
            fields["space units"] = " ".join([f'"{place.unit}"'] * 3)
    elif place:
        spacings = [math.nan] * first + [*place.spacing[:spatial]] + [math.nan] * (count - spatial)
        fields["spacings"] = nrrd.format_number_list(np.array(spacings))
        if place.unit:
            fields["units"] = " ".join('""' if s != s else f'"{place.unit}"' for s in spacings)
    return [f"{name}: {text}".encode() for name, text in fields.items()]


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    variable, metadata = source.description.variables[0], source.description.metadata
    encoding = metadata.get("encoding", "raw")
    data_suffix = _DATA_SUFFIXES[encoding]
    order = "big" if metadata.get("big_endian") else "little"
    dtype = checks.widened(variable.dtype)
    sizes = (variable.shape + colour_axis(variable))[::-1]
    layout = (
        f"NRRD0005\ntype: {_TYPES.get(dtype.name, dtype.name)}\ndimension: {len(sizes)}\n"
        f"sizes: {' '.join(map(str, sizes))}\nendian: {order}\nencoding: {encoding}"
    )
    own = source.description.format == "nrrd"
    lines = _stored_lines(source) if own else _new_lines(variable, source.carried_geometry)
    with ExitStack() as files:
        stream: Any = files.enter_context(open(path, "wb"))
        stream.write(b"\n".join([layout.encode(), *lines, b""]))
        if path.suffix.lower() == ".nhdr":
            data = path.with_suffix(data_suffix)
            if not data.name.isprintable():
                raise OutputError("a detached header cannot name such a file; rename the output")
            stream.write(f"data file: ./{data.name}\n".encode())
            stream = files.enter_context(open(data, "wb"))
        else:
            stream.write(b"\n")
        if encoding == "gzip":
            stream = files.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, stream, mtime=0))
        elif encoding == "bzip2":
            stream = files.enter_context(bz2.open(stream, "wb"))
        if encoding == "ascii":
            for slab in interleaved(source):
                np.savetxt(
                    stream, slab.reshape(-1, sizes[0]), "%.17g" if dtype.kind == "f" else "%d"
                )
        else:
            write_samples(stream, source, checks.with_byte_order(dtype, order == "big"))
    per_sample = variable.region and any(line.startswith(b"DWMRI_gradient") for line in lines)
    return ["the diffusion gradients still describe the whole volume"] if per_sample else []
