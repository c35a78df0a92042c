"""A header in a .hdr file with its samples in an .img file, and perhaps SPM's .mat beside them."""

from pathlib import Path

from tensorzip.core.dataset import Description, Source
from tensorzip.errors import InputError, UnsupportedError
from tensorzip.formats.common import checks, names, skeleton
from tensorzip.formats.common.content import Content, created
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.outside import check_inside
from tensorzip.formats.common.sinks import HEADER_BYTES, attachment_bytes, write_samples
from tensorzip.formats.common.sources import FileSource
from tensorzip.formats.common.tally import Tally
from tensorzip.formats.nifti import analyze, stored
from tensorzip.formats.nifti import header as headers

_HDR, _IMG, _MAT, _GZ = ".hdr", ".img", ".mat", ".gz"
_LARGEST_MATRIX_BYTES = 1 << 20
"""SPM's files are far smaller. A larger one is something else, and an input of its own."""


def recognises(path: Path) -> bool:
    """ENVI, Radiance, disk images and some DICOM files have these suffixes too."""
    header = _files(path)[_HDR]
    return header.is_file() and Content.of(header).head(4) in headers.STARTS


def paths(path: Path) -> list[Path]:
    return list(_files(path).values())


def _files(path: Path) -> dict[str, Path]:
    """The pair that either file's name stands for. One that is missing is listed all the same."""
    is_packed, files = _suffix(path.name).endswith(_GZ), {}
    for kind in (_HDR, _IMG, _MAT):
        both = [_beside(path, kind, packed) for packed in (is_packed, not is_packed)]
        files[kind] = next((each for each in both if each.is_file()), both[0])
    if not files[_MAT].is_file() or files[_MAT].stat().st_size > _LARGEST_MATRIX_BYTES:
        del files[_MAT]
    return files


def stray_file(written: Path, target: Path) -> Path | None:
    """A file beside `target` that readers would take for a part of the pair, once it is there."""
    is_packed = _suffix(target.name).endswith(_GZ)
    header = headers.parse(_whole(Content.of(_files(written)[_HDR])), is_pair=True)
    for kind, old in _files(target).items():
        first_choice = _beside(written, kind, is_packed)
        is_hidden = first_choice.exists() or written.with_name(old.name).exists()
        if old.is_file() and not is_hidden and (kind != _MAT or headers.is_analyze(header)):
            return old
    return None


def _suffix(name: str) -> str:
    return names.matching_suffix(name, names.PAIR_SUFFIXES)


def _beside(path: Path, kind: str, is_packed: bool) -> Path:
    """The file of one kind, with a suffix in the letter case of the given one's."""
    own, suffix = _suffix(path.name), kind + _GZ * is_packed
    stem, given = path.name[: -len(own)], path.name[-len(own) :]
    if suffix == own:
        return path
    return path.with_name(stem + (suffix.upper() if given[:4].isupper() else suffix))


def read(path: Path, options: ReadOptions) -> FileSource:
    files = _files(path)
    if not files[_IMG].is_file():
        raise InputError(f"its data file {files[_IMG].name} is missing; put it beside the header")
    others = (each.absolute() for each in files.values() if each != path)
    notes = [check_inside(each, path.parent, options) for each in others]
    # Samples may start with any bytes, so only the name tells whether they are packed.
    contents = {kind: Content(each, names.packing_of(each.name)) for kind, each in files.items()}
    kept = {stored.HEADER: _whole(Content.of(files[_HDR]))}
    with checks.reading("the header"):
        header = headers.parse(kept[stored.HEADER], is_pair=True)
        offset = int(header["vox_offset"])
    if offset < 0:
        raise UnsupportedError("each slice has a header of its own; use --recursive to carry it")
    if why := headers.obstacle(header, contents[_IMG], offset):
        raise UnsupportedError(f"{why}, so it cannot be compressed; use --recursive to carry it")
    gzipped = [kind for kind, content in contents.items() if content.packing != "raw"]
    metadata = checks.without_defaults(gzipped=gzipped)
    if _MAT in files:
        kept[stored.MATRIX] = _whole(contents[_MAT])
        if headers.is_analyze(header):
            metadata |= analyze.matrix_metadata(kept[stored.MATRIX])
    description = Description(stored.PAIR, (headers.variable_of(header),), metadata)
    source = contents[_IMG].source(description, offset, headers.sample_type(header)[1])
    source.kept, source.notes = {**kept, **source.kept}, notes
    return source


def _whole(content: Content) -> bytes:
    with checks.reading(content.path.name), content.open() as stream:
        if content.size() > HEADER_BYTES:
            raise ValueError("it is too large for a header")
        return stream.read()


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    description = source.description
    own = stored.load(source) if description.format == stored.PAIR else None
    is_changed = source.altered or bool(description.variables[0].region)
    tally = Tally(source) if own and headers.is_analyze(own.header) and is_changed else None
    whole = skeleton.load(tally or source) if own else None
    notes: list[str] = []
    if own and whole and whole.fits:
        header, rest, matrix = own.header, own.rest, attachment_bytes(source, stored.MATRIX)
    elif own and headers.is_analyze(own.header):
        assert own.place.affine is not None
        header, rest, matrix = own.header, own.rest, analyze.matrix_file(own.place.affine)
        header.set_data_offset(0)
    else:
        (header, rest, notes), matrix = stored.as_nifti(source, is_single=False), None
    with created(_output(description, path, _IMG)) as stream:
        if whole and whole.fits:
            whole.restore(stream)
        else:
            write_samples(stream, tally or source, headers.sample_type(header)[1])
    if tally:
        analyze.state_extremes(header, tally.least, tally.greatest)
    for kind, content in ((_HDR, header.binaryblock + rest), (_MAT, matrix)):
        if content is not None:
            with created(_output(description, path, kind)) as stream:
                stream.write(content)
    return notes


def _output(description: Description, path: Path, kind: str) -> Path:
    """Under the source's own suffix each file is packed as it was, and else as `path` is."""
    suffix = _suffix(path.name)
    checks.check_stored(suffix, "name of the pair")
    is_own = description.format == stored.PAIR and suffix == _suffix(description.name)
    if is_own and not suffix.startswith(kind):
        return _beside(path, kind, kind in description.metadata.get("gzipped", ()))
    return _beside(path, kind, suffix.endswith(_GZ))
