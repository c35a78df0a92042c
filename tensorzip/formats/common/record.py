"""What a format is to the rest of the program. The registry has one record for each."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from tensorzip.core.dataset import Description, Source
from tensorzip.core.geometry import Geometry
from tensorzip.formats.common.options import ReadOptions, WriteOptions


class OpenedSource(Source):
    """A source that a reader returns. Closing it releases everything in `cleanup`."""

    cleanup: ExitStack

    def close(self) -> None:
        self.cleanup.close()


class Functions(NamedTuple):
    """A format's code. Each optional function goes with the ability of `Format` that names it."""

    read: Callable[[Path, ReadOptions], OpenedSource]
    write: Callable[[Source, Path, WriteOptions], list[str]]
    """It returns notes for the user, as `write_stream` does."""
    write_stream: Callable[[Source, BinaryIO], list[str]] | None = None
    paths: Callable[[Path], list[Path]] | None = None
    geometry: Callable[[Source], Geometry | None] | None = None
    recognises: Callable[[Path], bool] | None = None
    adapt: Callable[[Source, "Format", list[str]], Source] | None = None
    """It readies a source for another format, with its `carried_geometry`, and adds to the notes.

    Only a format whose geometry or scale may not fit a `Geometry` or a `Variable` has it.
    """


class Format(NamedTuple):
    """All but `functions` can be looked at without the format's library, which may be absent."""

    name: str
    """A .tzp stores this name."""
    functions: Callable[[], Functions]
    """It imports the format's modules, and with them its library."""
    suffixes: tuple[str, ...]
    """The first is the default."""
    magic: tuple[tuple[int, bytes], ...] = ()
    """A file has any one of these runs of bytes, each at its offset."""
    may_be_gzipped: bool = False
    """The magic bytes also count inside a gzip stream."""
    shares_suffixes: bool = False
    """Other kinds of file have its suffixes too, and `recognises` tells them apart."""
    usual_ratio: int = 1
    """The samples usually take this many times the file's bytes."""
    several_files: bool = False
    """An input may consist of several files, which `paths` lists."""
    streams: bool = False
    """`write_stream` writes it to a pipe."""
    several_variables: bool = False
    has_main_variable: bool = False
    """Its largest variable stands for the others, such as thumbnails, in a conversion."""
    scale: Literal["kept", "applied", "ignored"] = "ignored"
    """What its writer does with a variable's scale and offset."""
    spatial_axes: bool = False
    """Its fastest axes are x, y and z, in that order."""
    gives_geometry: bool = False
    """`geometry` tells where the samples of a source in this format lie."""
    takes_geometry: bool = False
    """Its writer stores the geometry that a conversion carries."""
    has_metadata: bool = False
    """It holds metadata that a user would miss after a conversion."""
    includes: tuple[str, ...] = ()
    """Files of these formats are also files of this one, so its writer takes them as they are."""
    choose_suffix: Callable[[Description, WriteOptions], str] | None = None
    """It names the default output, where the source's own suffix may not do."""
