"""Writes a group again: whole, or with some of its arrays, or a region of them."""

import posixpath
from pathlib import Path

from tensorzip.core.dataset import Source
from tensorzip.core.geometry import Geometry
from tensorzip.errors import listing
from tensorzip.formats.common import cf, names, support
from tensorzip.formats.common.sinks import main_index
from tensorzip.formats.hdf import structure, zarr, zarr_store
from tensorzip.formats.hdf.chunking import Allowance
from tensorzip.formats.hdf.zarr_groups import files, ome
from tensorzip.formats.hdf.zarr_groups.store import Store


def write(source: Source, path: Path) -> list[str]:
    store, notes = Store(source, path), list[str]()
    variables = source.description.variables
    is_cropped = any(variable.region for variable in variables)
    if is_cropped or store.removed:
        notes += _fit_pyramids(store)
    if is_cropped:
        notes += _cut_kept_arrays(store)
    is_image = source.description.format == names.OME_ZARR
    if source.loss and not is_image and any(variable.axes for variable in variables):
        attributes = store.attributes("")
        attributes[cf.HISTORY] = cf.history(source, attributes.get(cf.HISTORY, ""))
        store.set_attributes("", attributes)
    # Every array is made before any is filled, so that a rehearsal covers them all.
    made, allowance = {}, Allowance()
    for index, variable in enumerate(variables):
        if variable.name not in store.removed:
            texts = zarr_store.texts_in(path / variable.name)
            made[index] = (
                texts,
                zarr.restore(texts, variable, path / variable.name, notes, allowance),
            )
    for index, (texts, array) in made.items():
        zarr.fill(source, index, array, path.parent)
        if zarr_store.texts_in(path / variables[index].name) != texts:
            store.changed.add(variables[index].name)
    store.consolidate()
    return list(dict.fromkeys(notes))


def _fit_pyramids(store: Store) -> list[str]:
    misfits, emptied = set[str](), []
    for group in store.listing.groups:
        attributes = store.attributes(group)
        misfits |= ome.fit_pyramids(group, attributes, store.variables, store.removed)
        emptied += [group or "/"] * any(not each["datasets"] for each in ome.pyramids(attributes))
        store.set_attributes(group, attributes)
    left_out = [name for name in store.arrays if name in misfits]
    for name in left_out:
        store.remove(name)
    notes = [f"left out, as levels that the region is not for: {listing(left_out)}"] * bool(
        left_out
    )
    return notes + [f"these images have no level left: {listing(emptied)}"] * bool(emptied)


def _cut_kept_arrays(store: Store) -> list[str]:
    """A variable's region also applies to the arrays that share a dimension with it."""
    shared = {
        (axis, length): cut
        for each in store.variables.values()
        for axis, length, cut in zip(each.axes, each.full_shape, each.region, strict=False)
        if cut != range(length)
    }
    arrays = [zarr_store.array_of(name, store.documents(name)) for name in store.arrays]
    bounds, uncut = support.bounds_among(arrays), []
    for array in arrays:
        cuts = tuple(map(shared.get, zip(array.axes, array.shape, strict=False)))
        if array.name in store.variables or not any(cuts):
            continue
        if (values := store.values(array.name)) is None:
            uncut.append(array.name)
            continue
        values = structure.reduced(values, cuts, array.leaf in bounds)
        target = zarr.open_array(store.root / array.name, "r+")
        target.resize(values.shape)
        target[...] = values
        store.changed.add(array.name)
    return [f"not read, and so not cut to the region: {listing(uncut)}"] * bool(uncut)


def geometry(source: Source) -> Geometry | None:
    """That of an image's largest variable, as the group that holds it says."""
    if not source.description.variables:
        return None
    variable = source.description.variables[main_index(source)]
    group = posixpath.dirname(variable.name)
    return ome.geometry(group, files.group_attributes(source, group), variable)
