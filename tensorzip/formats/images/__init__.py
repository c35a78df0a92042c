"""Pictures: a single one, or a folder or glob of them as a stack."""

from dataclasses import replace
from pathlib import Path

from tensorzip.core.dataset import Source
from tensorzip.core.geometry import Geometry
from tensorzip.formats import opaque
from tensorzip.formats.common import names
from tensorzip.formats.common.options import ReadOptions, WriteOptions
from tensorzip.formats.common.sinks import main_index
from tensorzip.formats.common.sources import FileSource
from tensorzip.formats.images import folder, frames, members, picture
from tensorzip.formats.images.folder import is_stack
from tensorzip.formats.images.listing import paths

__all__ = ["geometry", "is_stack", "paths", "read", "write"]


def read(path: Path, options: ReadOptions) -> FileSource:
    if not path.is_file():
        return folder.read(path, options)
    source = picture.read(path)
    if picture.SHELL in source.kept:
        return source
    return replace(opaque.read(path, options), notes=["this kind of picture is kept as it is"])


def write(source: Source, path: Path, options: WriteOptions) -> list[str]:
    is_single = path.suffix.lower() in names.PICTURE_SUFFIXES
    if members.are_stored(source):
        is_folder = not is_single or path.name == source.description.name
        if is_folder:
            return members.write(source, path, options)
        return members.write_single(source, path)
    return picture.write(source, path) if is_single else frames.write(source, path, options)


def geometry(source: Source) -> Geometry | None:
    metadata = source.description.metadata
    if "resolution" not in metadata and "spacing" not in metadata:
        return None
    from tensorzip.formats.tiff import tags

    return tags.geometry_of(metadata, source.description.variables[main_index(source)])
