"""The files of a group, and the arrays that they belong to, found without the library."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tensorzip.core import limits
from tensorzip.errors import InputError
from tensorzip.formats.common import checks, names
from tensorzip.formats.hdf import zarr_store
from tensorzip.formats.hdf.chunking import Allowance

TREE_HINT = "add --recursive, which takes the store in parts"
MOST_KEPT_BYTES, MOST_KEPT_FILES = limits.ATTACHMENT_BYTES // 2, 1 << 20
"""One archive holds this much besides the chunks of its variables."""


@dataclass
class Listing:
    """Names are paths from the root, whose own name is empty. Links are followed."""

    root: Path
    groups: list[str] = field(default_factory=list)
    arrays: dict[str, list[str]] = field(default_factory=dict)
    """Each array has its documents and chunks."""
    others: list[str] = field(default_factory=list)
    """These files belong to no array."""
    empty_folders: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)
    """They are this program's own outputs, and so no part of the store."""

    @classmethod
    def of(cls, root: Path) -> "Listing":
        listing = cls(root)
        listing._walk("", (os.path.realpath(root),), None)
        return listing

    @property
    def files(self) -> list[str]:
        return [*self.others, *(name for parts in self.arrays.values() for name in parts)]

    def _walk(self, name: str, linked: tuple[str, ...], array: "_Array | None") -> None:
        """`linked` has the root and each folder that a link on the way here has led to."""
        folder = self.root / name
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        is_node = any(entry.name in names.ZARR_DOCUMENTS for entry in entries)
        if is_node and array is None and "/." not in f"/{name}":
            if zarr_store.is_array(folder):
                array = self.arrays.setdefault(name, []), zarr_store.parts_of(folder)
            else:
                self.groups.append(name)
        if not entries and not (array and array[1](folder)):
            self.empty_folders.append(name)
        for entry in entries:
            child = f"{name}/{entry.name}".lstrip("/")
            self.links += [child] * entry.is_symlink()
            if entry.is_dir():
                if not entry.name.startswith(names.STAGING_PREFIX):
                    self._walk(child, _followed(entry, child, linked), array)
            elif not entry.is_file():
                raise InputError(
                    f"{child} is a link to a file that is absent; fetch or restore it"
                    if entry.is_symlink()
                    else f"{child} is not a regular file; {TREE_HINT}"
                )
            elif entry.name.endswith(names.ARCHIVE_SUFFIX):
                self.archives.append(child)
            else:
                (array[0] if array and array[1](Path(entry)) else self.others).append(child)


_Array = tuple[list[str], Callable[[Path], bool]]
"""The list of an array's parts, and the test of whether a path is one."""


def _followed(entry: os.DirEntry[str], name: str, linked: tuple[str, ...]) -> tuple[str, ...]:
    if not entry.is_symlink():
        return linked
    if (real := os.path.realpath(entry)) in linked:
        raise InputError(f"the link {name} leads in a circle; {TREE_HINT}")
    return (*linked, real)


def paths(root: Path) -> list[Path]:
    return [root / name for name in Listing.of(root).files]


def is_one_input(root: Path) -> bool:
    """Whether a tree may take an array or a group whole. Otherwise it takes the parts."""
    allowance = Allowance()
    if zarr_store.is_array(root):
        return zarr_store.comes_back_the_same(root, allowance)
    with suppress(InputError, *zarr_store.FAULTS):
        listing = Listing.of(root)
        kept = list(listing.others)
        for name, parts in listing.arrays.items():
            array = zarr_store.array_of(name, zarr_store.documents_in(root / name))
            if not checks.fits_variable(array.shape, array.dtype):
                kept += parts
            elif not zarr_store.comes_back_the_same(root / name, allowance):
                return False
        is_small = len(listing.arrays) <= limits.VARIABLES and can_be_kept(root, kept)
        return is_small and bool(listing.arrays) and not listing.links
    return False


def can_be_kept(root: Path, files: list[str]) -> bool:
    sizes = (os.path.getsize(root / name) for name in files)
    return len(files) <= MOST_KEPT_FILES and sum(sizes) <= MOST_KEPT_BYTES
