"""What --force may delete: the output that it names, and the parts of that output."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from tensorzip import formats
from tensorzip.errors import OutputError, TensorzipError
from tensorzip.formats.common import names


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def check_companion(path: Path, header: Path) -> None:
    """A data file that the user has not named is replaced only along with its own header."""
    with suppress(TensorzipError, OSError):
        if path.resolve() in map(Path.resolve, formats.source_paths(header)):
            return
    raise OutputError(
        f"{path} exists, and is no part of an earlier {header.name}; name another output"
    )


def check_neighbours(new: Path, target: Path) -> None:
    """A file that is not replaced must not change how the output reads, as an old affine would."""
    if stray := formats.stray_file(new, target):
        raise OutputError(
            f"{stray} would be read as a part of the new {target.name}; "
            "move it away, or name another output"
        )


def check_folder(new: Path, old: Path) -> None:
    """A folder is replaced only where all that is in it is part of an earlier such output."""
    if not is_folder(new):
        raise OutputError(f"{old} is a folder; use --output-dir to write in it")
    is_chunk = _chunks_of(old, new) if names.is_zarr(new) else lambda path: False
    for path in old.rglob("*"):
        part = path.relative_to(old)
        is_replaced = is_folder(new / part) if is_folder(path) else (new / part).is_file()
        if not (is_replaced or is_chunk(path)):
            raise OutputError(
                f"replacing the folder {old} would delete {part}; "
                "remove the folder yourself, or name another output"
            )


def _chunks_of(old: Path, new: Path) -> Callable[[Path], bool]:
    """The test for the parts of those Zarr arrays that the new output has too."""
    from tensorzip.formats.hdf import zarr_store

    @cache
    def test_in(folder: Path) -> Callable[[Path], bool]:
        if zarr_store.is_array(folder) and names.is_zarr(new / folder.relative_to(old)):
            return zarr_store.parts_of(folder)
        return (lambda path: False) if folder == old else test_in(folder.parent)

    return lambda path: test_in(path.parent)(path)
