"""NIfTI in one file."""

from pathlib import Path

from tensorzip.core.dataset import Description, Source
from tensorzip.formats import opaque
from tensorzip.formats.common import checks, skeleton
from tensorzip.formats.common.content import Content, created
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import write_samples
from tensorzip.formats.common.sources import FileSource
from tensorzip.formats.nifti import header as headers
from tensorzip.formats.nifti import stored


def read(path: Path, options: ReadOptions) -> FileSource:
    content = Content.of(path)
    with checks.reading("the NIfTI header"), content.open() as stream:
        header = headers.parse(stream.read(headers.LONGEST))
        offset = headers.data_offset(header)
    if why := headers.obstacle(header, content, offset):
        return opaque.carried(path, why)
    description = Description(stored.SINGLE, (headers.variable_of(header),))
    return content.source(description, offset, headers.sample_type(header)[1])


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    is_own = source.description.format == stored.SINGLE
    with created(path) as stream:
        if is_own and (whole := skeleton.load(source)) and whole.fits:
            whole.restore(stream)
            return []
        header, rest, notes = stored.as_nifti(source, is_single=True)
        stream.write(header.binaryblock + rest)
        write_samples(stream, source, headers.sample_type(header)[1])
    return notes
