"""All that xarray shows of a .tzp but the samples of its variables, before any CF decoding.

For a format that xarray reads, the format's writer makes a file without those samples, and xarray
reads that. Dimensions, attributes and small arrays then cannot differ from the decoded file's.
"""

import io
import json
import posixpath
import tempfile
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from tensorzip import formats
from tensorzip.core import extras
from tensorzip.core.dataset import Source
from tensorzip.errors import ArgumentError, InputError, TensorzipWarning, listing
from tensorzip.formats import detection, npy, opaque, registry
from tensorzip.formats.common import checks
from tensorzip.formats.common.arrays import scaled
from tensorzip.formats.common.sinks import Hollow, attachment_bytes
from tensorzip.formats.common.sources import OpenFile
from tensorzip.formats.convert import geometry_of
from tensorzip.formats.hdf import structure, zarr_store
from tensorzip.formats.hdf.values import Packer
from tensorzip.formats.video.properties import Properties
from tensorzip.integrations.real_values import rescales_of
from tensorzip.integrations.spacing import spacings

_HDF_FORMATS = (registry.NETCDF, registry.HDF5)
_INDEX = "tensorzip_variable"
_DECODERS = (
    "mask_and_scale", "decode_times", "decode_timedelta", "decode_coords", "concat_characters",
)  # fmt: skip
"""`open_groups` ignores `decode_cf=False`, so each is turned off by name."""


class _UnreadError(InputError):
    """xarray would refuse the decoded file too."""


@dataclass
class Outline:
    """One group."""

    variables: dict[Any, xarray.Variable] = field(default_factory=dict)
    indices: dict[Any, int] = field(default_factory=dict)
    """For each of the `variables` that lacks its samples, which variable of the .tzp has them."""
    rescales: dict[Any, np.ndarray] = field(default_factory=dict)
    """For a variable whose slices differ in slope, which no attribute can express."""
    attributes: dict[Any, Any] = field(default_factory=dict)
    encoding: dict[Any, Any] = field(default_factory=dict)


def outlines_of(source: Source, root: str, with_children: bool) -> dict[str, Outline]:
    """The groups by their paths from `root`, which is "/" among them."""
    try:
        found = _by_format(source, root, with_children)
    except _UnreadError as error:
        if not source.description.variables:
            raise
        warnings.warn(f"{error}, so only its large arrays are shown", TensorzipWarning, 2)
        found = _plain(source)
    if root not in found:
        raise ArgumentError(
            f"no group is named {root}; there are {listing(f'/{n}' for n in found)}"
        )
    prefix = f"{root}/" if root else ""
    inside = (name for name in found if with_children and name.startswith(prefix) and name)
    return {"/": found[root]} | {f"/{name.removeprefix(prefix)}": found[name] for name in inside}


def _by_format(source: Source, root: str, with_children: bool) -> dict[str, Outline]:
    description = source.description
    origin = registry.origin_of(description)
    if description.is_opaque:
        return _carried(source, root, with_children)
    if origin in _HDF_FORMATS:
        return _hdf(source, root, with_children)
    if origin is registry.ZARR_GROUP and all(each.axes for each in description.variables):
        return _zarr(source, root, with_children)
    return _plain(source)


def _indices(source: Source) -> dict[str, int]:
    return {each.name: index for index, each in enumerate(source.description.variables)}


def _zarr(source: Source, root: str, with_children: bool) -> dict[str, Outline]:
    with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder:
        path = Path(folder, "outline.zarr")
        formats.write_source(Hollow(source), path)
        for document in (*path.rglob(".zarray"), *path.rglob("zarr.json")):
            with checks.reading("the stored Zarr metadata"):
                codecs = zarr_store.inexact_codecs(json.loads(document.read_bytes()))
            if any("pickle" in name for name in codecs):
                raise InputError("it has pickles, which can run code; use tensorzip.open")
        return _read(path, "zarr", _indices(source), root, with_children, consolidated=False)


def _hdf(source: Source, root: str, with_children: bool) -> dict[str, Outline]:
    indices = _indices(source)
    source.attachments()  # They may have to be downloaded, which no lock should wait for.
    extras.require("netCDF4", "netcdf", "xarray")
    with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder, OpenFile.lock:
        path = Path(folder, "outline.h5")
        with NETCDF4_PYTHON_LOCK:  # Another thread may be reading a netCDF file.
            formats.write_source(Hollow(source), path)
            if _has_hdf5_names(source):
                _prepare_hdf5(path, indices)
                indices = {}
        return _read(path, "netcdf4", indices, root, with_children)


def _has_hdf5_names(source: Source) -> bool:
    tree = json.loads(attachment_bytes(source, "structure") or "{}")
    return source.description.format == "hdf5" or tree.get("model") == structure.BEYOND_NETCDF


def _prepare_hdf5(path: Path, indices: dict[str, int]) -> None:
    """Mark each variable, as links give it other names, and cut the links to other files."""
    h5py = extras.require("h5py", "hdf5", "HDF5")
    with h5py.File(path, "r+") as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        for name, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                del file[name]
        for name in links:
            if getattr(file.get(name), "dtype", np.dtype(int)).str[1:] == "f2":
                # The netCDF library takes these for strings, and crashes the process.
                raise _UnreadError("xarray does not read the 16-bit floats of an HDF5 file")
        for name, index in indices.items():
            file[name].attrs[_INDEX] = index


def _carried(source: Source, root: str, with_children: bool) -> dict[str, Outline]:
    """Such a file has nothing that was worth compressing, and is read whole."""
    kind = registry.by_suffix(source.description.name)
    if kind is registry.NPY:
        array = xarray.DataArray(npy.carried_array(source))
        return {"": Outline({"data": array.variable})}
    if kind not in _HDF_FORMATS:
        raise InputError("this file was carried as it is, and holds no arrays; decode it")
    with tempfile.TemporaryDirectory(prefix="tensorzip-") as folder, OpenFile.lock:
        path = Path(folder, "carried.nc")
        with open(path, "wb") as file:
            opaque.write_stream(source, file)
        if detection.by_content(path) is registry.HDF5:
            _prepare_hdf5(path, {})
        return _read(path, "netcdf4", {}, root, with_children)


def _read(
    path: Path, engine: str, indices: dict[str, int], root: str, with_children: bool, **options: Any
) -> dict[str, Outline]:
    """`indices` has the variables that are known by their names, and not by a mark."""
    options |= {"engine": engine} | dict.fromkeys(_DECODERS, False)
    try:
        if root or with_children:
            datasets = xarray.open_groups(path, **options)
        else:
            datasets = {"/": xarray.open_dataset(path, **options)}
    except (OSError, RuntimeError, KeyError, AttributeError) as error:
        raise _UnreadError(
            f"xarray does not read the file that this was made from ({checks.reason(error)})"
        ) from error
    try:
        groups = {name.strip("/"): dataset for name, dataset in datasets.items()}
        return {name: _outline(dataset, name, indices) for name, dataset in groups.items()}
    finally:
        for dataset in datasets.values():
            dataset.close()


def _outline(dataset: xarray.Dataset, group: str, indices: dict[str, int]) -> Outline:
    outline = Outline(attributes=dataset.attrs, encoding=dict(dataset.encoding))
    outline.encoding.pop("source", None)
    for name, found in dataset.variables.items():
        variable = outline.variables[name] = found.to_base_variable()
        variable.encoding.pop("source", None)
        index = variable.attrs.pop(_INDEX, indices.get(posixpath.join(group, str(name))))
        if index is None:
            variable.load()
        else:
            outline.indices[name] = int(index)
    return outline


def _plain(source: Source) -> dict[str, Outline]:
    """The names and attributes of a conversion to netCDF, and coordinates where there are any."""
    tree = structure.plain_tree(source, Packer(io.BytesIO()))
    outlines = {node["name"]: Outline() for node in tree["groups"]}
    coordinates: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for index, node in enumerate(tree["arrays"]):
        variable, alone = source.description.variables[index], Hollow(source, index)
        geometry = alone.carried_geometry = geometry_of(alone)
        group, _, name = node["name"].rpartition("/")
        if (rescales := rescales_of(alone)) is not None:
            variable, outlines[group].rescales[name] = scaled(variable), rescales
        attributes = structure.plain_attributes(alone, variable)
        if source.description.format == registry.VIDEO.name:
            rate = Properties.from_metadata(source.description.metadata).rate
            attributes["frame_rate"] = float(rate)
        blank = np.broadcast_to(np.zeros((), variable.dtype), node["shape"])
        outlines[group].variables[name] = xarray.Variable(node["dimensions"], blank, attributes)
        outlines[group].indices[name] = index
        steps = spacings(variable, geometry)[:: -1 if variable.transposed else 1]
        for axis, step, length in zip(node["dimensions"], steps, node["shape"], strict=False):
            units = checks.without_defaults(units=geometry and geometry.unit)
            positions = step and xarray.Variable(axis, np.arange(length) * step, units)
            coordinates[group, axis].append(positions)
        if variable.colour:
            axis = node["dimensions"][-1]
            coordinates[group, axis].append(xarray.Variable(axis, list(variable.colour)))
    for (group, axis), (first, *others) in coordinates.items():
        if first is not None and all(map(first.identical, others)):
            outlines[group].variables.setdefault(axis, first)
    return outlines
