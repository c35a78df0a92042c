"""Reads a group. Its data and its large arrays are variables, and all other files are kept."""

import posixpath
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from tensorzip.core import limits
from tensorzip.core.dataset import Description
from tensorzip.errors import InputError, UnsupportedError, listing
from tensorzip.formats.common import cf, checks, names, selection
from tensorzip.formats.common.options import ReadOptions
from tensorzip.formats.common.sources import FileSource, scratch_file
from tensorzip.formats.hdf import zarr, zarr_store
from tensorzip.formats.hdf.chunking import Allowance
from tensorzip.formats.hdf.zarr_groups import files, ome
from tensorzip.formats.hdf.zarr_groups.listing import TREE_HINT, Listing, can_be_kept


def read(path: Path, options: ReadOptions) -> FileSource:
    store = Listing.of(path)
    notes = zarr.check_links([Path(name) for name in store.links], path, options)
    documents = {name: _documents(path, name) for name in store.arrays}
    arrays, opened = _arrays(store, documents, notes)
    choice = selection.choose(list(arrays.values()), options)
    limits.check(len(choice.variables), limits.VARIABLES, "arrays", TREE_HINT)
    variables = [
        zarr.describe(arrays[n], opened[n], exact) for n, exact in choice.variables.items()
    ]
    changes, allowance = dict[str, list[str]](), Allowance()
    for variable in variables:
        for change in zarr.changes(documents[variable.name], variable, allowance):
            changes.setdefault(change, []).append(variable.name)
    notes += [*choice.notes, *(f"{listing(each)}: {change}" for change, each in changes.items())]
    if store.archives and not options.slices_only:
        notes.append(f"left out, as compressed already: {listing(store.archives)}")
    hollow = [name for name in arrays if name in choice.variables or name in choice.dropped]
    with ExitStack() as cleanup:
        kept = cleanup.enter_context(scratch_file())
        files.pack(kept, path, hollow, _kept_files(store, set(hollow)), store.empty_folders)
        is_image = any(array.is_image for array in arrays.values())
        description = Description(
            names.OME_ZARR if is_image else names.ZARR_GROUP, tuple(variables)
        )
        samples = [zarr.samples_of(opened[variable.name], variable) for variable in variables]
        source = FileSource(description, samples, {files.NAME: kept}, notes, cleanup.pop_all())
    source.is_one_quantity = is_image
    return source


def _documents(root: Path, name: str) -> dict[str, Any]:
    with checks.reading(f"the Zarr metadata of {name or 'the group'}"):
        documents = zarr_store.documents_in(root / name)
        zarr_store.attributes_of(documents).keys()  # They are an object, or this fails.
        return documents


def _arrays(
    store: Listing, documents: dict[str, Any], notes: list[str]
) -> tuple[dict[str, cf.Array], dict[str, Any]]:
    """Every array as the choice of data sees it, and the library's object for the numeric ones."""
    groups = {name: zarr_store.attributes_of(_documents(store.root, name)) for name in store.groups}
    annotations = {n for n, own in groups.items() if ome.is_annotation(n or store.root.name, own)}
    images = {
        level: ome.axes_of(pyramid)
        for name, attributes in groups.items()
        for pyramid in ome.pyramids(attributes)
        for level in ome.levels(name, pyramid)
    }
    arrays, opened, unread = {}, {}, {}
    for name, own in documents.items():
        with checks.reading(f"the Zarr metadata of {name}"):
            array = zarr_store.array_of(name, own)
        if checks.fits_variable(array.shape, array.dtype):
            try:
                opened[name] = zarr.open_to_read(store.root / name, own)
                array = zarr.with_samples(array, opened[name])
            except InputError as error:
                unread[name] = checks.reason(error.__cause__ or error).partition(";")[0]
                array = replace(array, dtype=zarr_store.OTHER_TYPE)
        above = (each.as_posix().removesuffix(".") for each in PurePosixPath(name).parents)
        is_code = array.is_code or not annotations.isdisjoint(above)
        axes = listed if len(listed := images.get(name, ())) == len(array.shape) else ()
        arrays[name] = replace(
            array, axes=array.axes or axes, is_code=is_code, is_image=name in images and not is_code
        )
    if unread:
        cause = next(iter(unread.values()))
        notes.append(f"kept as they are, since they are not read ({cause}): {listing(unread)}")
    return arrays, opened


def _kept_files(store: Listing, hollow: set[str]) -> list[str]:
    kept = [*store.others]
    for name, parts in store.arrays.items():
        documents = [posixpath.join(name, each) for each in zarr_store.DOCUMENTS]
        kept += filter(documents.__contains__, parts) if name in hollow else parts
    if not can_be_kept(store.root, kept):
        raise UnsupportedError(f"the group holds much besides arrays of numbers; {TREE_HINT}")
    return kept
