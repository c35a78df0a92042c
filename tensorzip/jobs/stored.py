"""What a .tzp says about itself without being decoded: how it was made, and whether it is whole."""

from dataclasses import replace

from tensorzip.container.reader import Container
from tensorzip.core.dataset import Description, Source
from tensorzip.core.settings import Settings
from tensorzip.errors import DamagedError, OutputError
from tensorzip.formats.common import checks
from tensorzip.formats.common.options import ReadOptions

_VARIABLE = "--variable"


def label_of(settings: Settings, read: ReadOptions) -> str:
    """The flags that decide an encode's bytes. A variable's name may be any text, so it is last."""
    values = {
        "--dims": read.dims and ",".join(map(str, read.dims)),
        "--shape": read.shape and ",".join(map(str, read.shape)),
        "--dtype": read.dtype,
        "--endian": read.endian != ReadOptions.endian and read.endian,
        "--offset": read.offset,
    }
    flags = [f"{flag} {value}" for flag, value in values.items() if value]
    flags += [f"{_VARIABLE} {name}" for name in read.variables]
    return " ".join(filter(None, [str(settings), "" if read.audio else "--no-audio", *flags]))


def mark(source: Source, digest: str, loose: bool) -> None:
    """Add what the commands keep beside a format's own metadata."""
    marks = checks.without_defaults(digest=digest, loose=loose)
    source.description = replace(
        source.description, metadata={**source.description.metadata, **marks}
    )


def is_loose(description: Description) -> bool:
    """Whether an archive's files belong in the folder that holds it, and not in one of its name."""
    return description.metadata.get("loose") is True


def check_made_from(container: Container, name: str, digest: str) -> None:
    description = container.description
    if description.name != name:
        raise OutputError("its source had another name")
    if "digest" not in description.metadata:
        raise OutputError("it has no record of its source's content")
    if description.metadata["digest"] != digest:
        raise OutputError("the source has changed")


def options_for_original(container: Container, given: ReadOptions) -> ReadOptions:
    """Read the original as the encoder did, wherever the user does not say otherwise."""
    description = container.description
    variables, is_whole = given.variables or _picked(container), description.metadata.get("whole")
    options = replace(given, variables=variables, audio=False, slices_only=not is_whole)
    if description.format != "raw" or given.dims or given.shape or not description.variables:
        return options
    stored = description.variables[0]
    return replace(
        options,
        dims=stored.shape[::-1] if stored.fastest_first else None,
        shape=None if stored.fastest_first else stored.shape,
        dtype=given.dtype or stored.dtype.name,
        endian="big" if description.metadata.get("big_endian") else given.endian,
        offset=given.offset or max(0, description.size - stored.nbytes),
    )


def _picked(container: Container) -> tuple[str, ...]:
    """The values of --variable that make a reader choose the arrays which the archive holds."""
    variables = container.description.variables
    if any(each.name for each in variables):
        return tuple(each.name for each in variables if not each.exact)
    # In version 1, a Zarr group's array or a TIFF series has its name only in the label.
    name = container.header.settings.partition(f"{_VARIABLE} ")[2]
    return (name,) if name else ()


def check_checksums(container: Container) -> None:
    try:
        for key in container.keys():  # noqa: SIM118  It is no mapping.
            container.read(key)
    except DamagedError as error:
        raise DamagedError(
            f"it is damaged ({error}); tensorzip verify says what is lost"
        ) from error
