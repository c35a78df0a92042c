"""What --force may delete: the output that it names, and the parts of that output."""

import functools
import json
import re
from contextlib import suppress
from pathlib import Path

from tensorzip import formats
from tensorzip.errors import OutputError, TensorzipError
from tensorzip.formats.common import names

_ZARR_METADATA = (*names.ZARR_DOCUMENTS, ".zattrs", ".zmetadata")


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


def check_folder(new: Path, old: Path) -> None:
    """A folder is replaced only where all that is in it is part of an earlier such output."""
    if not is_folder(new):
        raise OutputError(f"{old} is a folder; use --output-dir to write in it")
    both_zarr, grid_of = names.is_zarr(new) and names.is_zarr(old), functools.cache(_chunk_grid)
    for path in old.rglob("*"):
        part = path.relative_to(old)
        if is_folder(new / part) if is_folder(path) else (new / part).is_file():
            continue
        # Only what lies in an array that the new store has too can be left over from it.
        arrays = (above for above in part.parents if both_zarr and names.is_zarr(new / above))
        array = next(arrays, None)
        if array is None or not _is_of_array(path, old / array, grid_of(old / array)):
            raise OutputError(
                f"replacing the folder {old} would delete {part}; "
                "remove the folder yourself, or name another output"
            )


def _chunk_grid(array: Path) -> tuple[list[str], list[int]] | None:
    """What the keys of a Zarr array's chunks start with, and how many chunks each axis has."""
    try:
        if (array / "zarr.json").exists():
            document = json.loads((array / "zarr.json").read_bytes())
            chunks = document["chunk_grid"]["configuration"]["chunk_shape"]
            prefix = [] if document["chunk_key_encoding"]["name"] == "v2" else ["c"]
        else:
            document = json.loads((array / ".zarray").read_bytes())
            chunks, prefix = document["chunks"], []
        return prefix, [-(-n // side) for n, side in zip(document["shape"], chunks, strict=True)]
    except (OSError, ValueError, LookupError, TypeError, ZeroDivisionError):
        return None


def _is_of_array(path: Path, array: Path, grid: tuple[list[str], list[int]] | None) -> bool:
    key = path.relative_to(array).as_posix()
    if grid is None or key in _ZARR_METADATA:
        return key in _ZARR_METADATA
    (prefix, counts), words = grid, re.split("[./]", key)
    indices = words[len(prefix) :]
    return (
        words[: len(prefix)] == prefix
        and (len(indices) < len(counts) if is_folder(path) else len(indices) == len(counts))
        and all(
            i.isdecimal() and i == str(int(i)) and int(i) < n
            for i, n in zip(indices, counts, strict=False)
        )
    )
