"""A source as an MRC file, whose header states the statistics of the samples that follow it."""

import math
from pathlib import Path

import numpy as np

from tensorzip.core.dataset import Source, Variable
from tensorzip.core.geometry import Geometry
from tensorzip.errors import OutputError
from tensorzip.formats.common import checks, skeleton
from tensorzip.formats.common.content import created, created_for_editing
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.sinks import write_samples
from tensorzip.formats.common.tally import Tally
from tensorzip.formats.mrc import cell
from tensorzip.formats.mrc.header import RGB, SIZE, Header
from tensorzip.formats.mrc.reader import IMAGE, is_stack_name

_TYPES = ("u2", "i1", "i2", "f2", "f4")
_SPACE_GROUPS = {2: 0, 3: 1, 4: 401}
"""By the number of axes: an image, a volume, and a stack of volumes."""
_COUNTS_AT = 128
_SYMMETRY_RECORDS = (b"CCP4", b"MRCO")


def geometry(source: Source) -> Geometry | None:
    stored = skeleton.load(source)
    return cell.geometry(_stored_header(stored, source)) if stored else None


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    variable, tally = source.description.variables[0], Tally(source)
    stored = skeleton.load(tally if source.altered else source)
    if stored and stored.fits and not source.altered:
        with created(path) as stream:
            stored.restore(stream)
        return []
    header, notes = (
        (_stored_header(stored, source), []) if stored else _new_header(source, is_stack_name(path))
    )
    with created_for_editing(path) as file:
        if stored and stored.fits:
            stored.restore(file)
        else:
            extended = stored.read(SIZE, header.data_offset - SIZE) if stored else b""
            file.write(bytes(SIZE) + _of_kept_sections(extended, header, variable, notes))
            write_samples(file, tally, header.dtype)
        header.set(("dmin", "dmax", "dmean"), (tally.least, tally.greatest, tally.mean))
        if header.is_stamped:
            header.fields["rms"] = tally.deviation
        file.seek(0)
        file.write(header.fields.tobytes())
    return notes


def _stored_header(stored: skeleton.Skeleton, source: Source) -> Header:
    """The header, corrected for a partial decode."""
    header, variable = Header.parse(stored.read(0, SIZE)), source.description.variables[0]
    checks.check_stored(
        (header.shape, checks.native(header.dtype)) == (variable.full_shape, variable.dtype)
        and (header.mode == RGB) == (variable.colour == "RGB")
        and header.data_offset <= stored.held,
        "MRC header",
    )
    if variable.region:
        cell.apply_region(header, variable)
        _set_sizes(header, variable)
    return header


def _set_sizes(header: Header, variable: Variable) -> None:
    *sections, rows, columns = variable.shape
    header.set(("nx", "ny", "nz"), (columns, rows, math.prod(sections)))


def _new_header(source: Source, is_stack: bool) -> tuple[Header, list[str]]:
    variable = source.description.variables[0]
    shape, count = variable.shape, len(variable.shape)
    if variable.colour or count not in _SPACE_GROUPS:
        raise OutputError("MRC holds 2 to 4 axes, and no colour; write .tif or .npy instead")
    dtype, notes = checks.nearest_type(variable.dtype, _TYPES, "MRC")
    header = Header.new(dtype)
    _set_sizes(header, variable)
    is_flat = count == 2 or (count == 3 and (is_stack or IMAGE in variable.axes))
    header.set(("mx", "my", "mz"), (shape[-1], shape[-2], 1 if is_flat else shape[-3]))
    header.fields["ispg"] = _SPACE_GROUPS[2 if is_flat else count]
    if source.description.format == "mrc":
        notes.append("the MRC header is lost, so the file has no cell or origin")
    return header, notes + cell.place(header, source.carried_geometry)


def _of_kept_sections(
    extended: bytes, header: Header, variable: Variable, notes: list[str]
) -> bytes:
    """The extended header, with only the records of a region's sections, such as their tilts."""
    full = variable.full_shape[:-2]
    if not extended or variable.shape[:-2] == full:
        return extended
    size, count = _record_size(extended, header), math.prod(full)
    if not 0 < size * count <= len(extended):
        is_symmetry = header.fields["exttyp"] in _SYMMETRY_RECORDS or header.fields["ispg"] > 0
        notes += ["the extended header still describes all sections"] * (not is_symmetry)
        return extended
    records = np.frombuffer(extended, "u1", size * count).reshape(*full, size)
    return records[np.ix_(*variable.region[:-2])].tobytes().ljust(len(extended), b"\0")


def _record_size(extended: bytes, header: Header) -> int:
    """The bytes for each section, or 0 if the extended header is of no known kind."""
    integers, reals = header.unnamed(_COUNTS_AT, "i2", 2).tolist()
    own = int.from_bytes(extended[:4], "little" if header.order == "<" else "big")
    sizes = {b"SERI": integers, b"AGAR": 4 * (integers + reals), b"FEI1": own, b"FEI2": own}
    return sizes.get(header.fields["exttyp"].item(), 0)
