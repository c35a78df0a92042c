"""The record of each format, to be looked up by its name or a suffix.

To add a format, write its module, and list a record here with a function that imports it.
"""

import re

from tensorzip.core import dataset
from tensorzip.core.dataset import Description
from tensorzip.formats import video
from tensorzip.formats.common import names
from tensorzip.formats.common.options import WriteOptions
from tensorzip.formats.common.record import Format, Functions

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"


def _npy() -> Functions:
    from tensorzip.formats import npy

    return Functions(npy.read, npy.write, npy.write_stream)


NPY = Format("npy", _npy, (".npy",), magic=((0, b"\x93NUMPY"),), streams=True, scale="applied")


def _npz() -> Functions:
    from tensorzip.formats import npz

    return Functions(npz.read, npz.write)


NPZ = Format(
    "npz", _npz, (".npz",), magic=((0, b"PK\x03\x04"),), several_variables=True, scale="applied"
)


def _raw() -> Functions:
    from tensorzip.formats import raw

    return Functions(raw.read, raw.write, raw.write_stream)


RAW = Format("raw", _raw, (".raw", ".bin", ".dat", ".f32", ".f64", ".yuv"), streams=True)


def _nifti() -> Functions:
    from tensorzip.formats.nifti import single, stored

    return Functions(single.read, single.write, geometry=stored.geometry)


NIFTI = Format(
    "nifti",
    _nifti,
    (".nii.gz", ".nii"),
    magic=((344, b"n+1\0"), (4, b"n+2\0")),
    may_be_gzipped=True,
    scale="kept",
    spatial_axes=True,
    gives_geometry=True,
    takes_geometry=True,
    has_metadata=True,
    includes=("pair",),
)


def _pair() -> Functions:
    from tensorzip.formats.nifti import pair, stored

    return Functions(
        pair.read,
        pair.write,
        paths=pair.paths,
        geometry=stored.geometry,
        recognises=pair.recognises,
    )


PAIR = Format(
    "pair",
    _pair,
    names.PAIR_SUFFIXES,
    shares_suffixes=True,
    several_files=True,
    scale="kept",
    spatial_axes=True,
    gives_geometry=True,
    takes_geometry=True,
    has_metadata=True,
    includes=("nifti",),
)


def _mgh() -> Functions:
    from tensorzip.formats import mgh

    return Functions(mgh.read, mgh.write, geometry=mgh.geometry)


MGH = Format(
    "mgh",
    _mgh,
    (".mgz", ".mgh", ".mgh.gz"),
    scale="applied",
    spatial_axes=True,
    gives_geometry=True,
    takes_geometry=True,
    has_metadata=True,
)


def _mrc() -> Functions:
    from tensorzip.formats.mrc import reader, writer

    return Functions(
        reader.read, writer.write, geometry=writer.geometry, recognises=reader.recognises
    )


MRC = Format(
    "mrc",
    _mrc,
    tuple(
        suffix + packing
        for suffix in (".mrc", ".map", ".mrcs", ".rec", ".st", ".ali", ".ccp4")
        for packing in ("", ".gz", ".bz2")
    ),
    magic=((208, b"MAP "), (208, b"MAP\0")),
    may_be_gzipped=True,
    shares_suffixes=True,
    scale="applied",
    spatial_axes=True,
    gives_geometry=True,
    takes_geometry=True,
    has_metadata=True,
)


def _nrrd() -> Functions:
    from tensorzip.formats.nrrd import reader, space, writer

    return Functions(reader.read, writer.write, paths=reader.paths, geometry=space.geometry)


NRRD = Format(
    "nrrd",
    _nrrd,
    (".nrrd", ".nhdr"),
    magic=((0, b"NRRD000"),),
    several_files=True,
    scale="applied",
    spatial_axes=True,
    gives_geometry=True,
    takes_geometry=True,
    has_metadata=True,
)


def _tiff() -> Functions:
    from tensorzip.formats.tiff import reader, tags, writer

    return Functions(reader.read, writer.write, geometry=tags.geometry)


TIFF = Format(
    "tiff",
    _tiff,
    names.TIFF_SUFFIXES,
    magic=((0, b"II*\0"), (0, b"MM\0*"), (0, b"II+\0"), (0, b"MM\0+")),
    has_main_variable=True,
    scale="applied",
    spatial_axes=True,
    gives_geometry=True,
    takes_geometry=True,
    has_metadata=True,
)


def _hdf5() -> Functions:
    from tensorzip.formats.hdf import hdf5_files, hdf5_reader, hdf5_writer

    return Functions(hdf5_reader.read, hdf5_writer.write, paths=hdf5_files.paths)


HDF5 = Format(
    "hdf5",
    _hdf5,
    (".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".mat"),
    magic=((0, _HDF5_MAGIC), (512, _HDF5_MAGIC)),
    several_files=True,
    several_variables=True,
    scale="kept",
    takes_geometry=True,
    has_metadata=True,
    includes=("netcdf", *names.ZARR_GROUP_FORMATS),
)


def _netcdf() -> Functions:
    from tensorzip.formats.hdf import netcdf

    return Functions(netcdf.read, netcdf.write, paths=netcdf.paths)


NETCDF = Format(
    "netcdf",
    _netcdf,
    (".nc", ".nc4", ".cdf", ".netcdf"),
    magic=((0, b"CDF\x01"), (0, b"CDF\x02"), (0, b"CDF\x05")),
    several_files=True,
    several_variables=True,
    scale="kept",
    takes_geometry=True,
    has_metadata=True,
    includes=names.ZARR_GROUP_FORMATS,
)


def _zarr() -> Functions:
    from tensorzip.formats.hdf import zarr_kinds

    return Functions(zarr_kinds.read, zarr_kinds.write, paths=zarr_kinds.paths)


ZARR = Format(
    "zarr",
    _zarr,
    (".zarr",),
    several_files=True,
    several_variables=True,
    scale="kept",
    takes_geometry=True,
    has_metadata=True,
    includes=("hdf5", "netcdf", *names.ZARR_GROUP_FORMATS),
)


def _ome_zarr() -> Functions:
    from tensorzip.formats.hdf.zarr_groups import writer

    return _zarr()._replace(geometry=writer.geometry)


# The suffix stands for Zarr, whose reader tells which kind a store is.
ZARR_GROUP = ZARR._replace(name=names.ZARR_GROUP, suffixes=(), choose_suffix=lambda *_: ".zarr")
OME_ZARR = ZARR_GROUP._replace(
    name=names.OME_ZARR, functions=_ome_zarr, has_main_variable=True, gives_geometry=True
)


def _dicom() -> Functions:
    from tensorzip.formats.dicom import conversion, listing, reader, writer

    return Functions(
        reader.read,
        writer.write,
        paths=listing.paths,
        geometry=conversion.geometry,
        adapt=conversion.adapted,
    )


def _dicom_suffix(description: Description, options: WriteOptions) -> str:
    own = names.matching_suffix(description.name, names.DICOM_SUFFIXES)
    return (own or ".dcm") if description.metadata.get("file") else ""


DICOM = Format(
    "dicom",
    _dicom,
    names.DICOM_SUFFIXES,
    several_files=True,
    has_main_variable=True,
    spatial_axes=True,
    gives_geometry=True,
    has_metadata=True,
    choose_suffix=_dicom_suffix,
)


def _images() -> Functions:
    from tensorzip.formats import images

    return Functions(images.read, images.write, paths=images.paths, geometry=images.geometry)


def _preview() -> Functions:
    from tensorzip.formats.images import preview

    return _images()._replace(write=preview.write)


PREVIEW = Format("preview", _preview, (), scale="kept", spatial_axes=True)
"""Pictures of 8 bits, of samples that they cannot hold. They are read as any others are."""


def _picture_suffix(description: Description, options: WriteOptions) -> str:
    """Slices come back as a folder, and a single picture as its own kind."""
    suffix = description.metadata.get("suffix")
    return suffix if suffix in names.PICTURE_SUFFIXES else ""


IMAGES = Format(
    "images",
    _images,
    names.PICTURE_SUFFIXES,
    several_files=True,
    spatial_axes=True,
    gives_geometry=True,
    has_main_variable=True,
    choose_suffix=_picture_suffix,
)

VIDEO = Format(
    "video",
    lambda: Functions(video.read, video.write, video.write_stream),
    (
        ".mkv", ".264", ".265", ".3g2", ".3gp", ".apng", ".asf", ".avi", ".dv", ".flv", ".gif",
        ".h264", ".h265", ".hevc", ".ivf", ".m2ts", ".m2v", ".m4v", ".mj2", ".mjpeg", ".mjpg",
        ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv", ".ts", ".vob", ".webm",
        ".wmv", ".y4m",
    ),
    usual_ratio=50,
    streams=True,
    spatial_axes=True,
    choose_suffix=video.default_suffix,
)  # fmt: skip


def _opaque() -> Functions:
    from tensorzip.formats import opaque

    return Functions(opaque.read, opaque.write, opaque.write_stream)


def _own_suffix(description: Description, options: WriteOptions) -> str:
    """A stored name may be hostile, so only a plain ending of it is used."""
    found = re.search(
        r"(?<=.)(\.\w{1,12})?\.(gz|bz2|xz|zst)\Z|(?<=.)\.\w{1,12}\Z", description.name
    )
    return found[0] if found else ""


OPAQUE = Format(dataset.OPAQUE, _opaque, (), streams=True, choose_suffix=_own_suffix)

FORMATS = (
    NPY,
    NPZ,
    RAW,
    NRRD,
    DICOM,
    TIFF,
    NETCDF,
    HDF5,
    NIFTI,
    PAIR,
    MGH,
    MRC,
    ZARR,
    ZARR_GROUP,
    OME_ZARR,
    IMAGES,
    VIDEO,
    OPAQUE,
)
"""Where the magic bytes of two formats match, the earlier one holds."""


def origin_of(description: Description) -> Format:
    """The format that a source came from. Bare arrays, or an unknown name, count as NumPy's."""
    plain = NPZ if len(description.variables) > 1 else NPY
    return next((each for each in FORMATS if each.name == description.format), plain)


def by_suffix(name: str) -> Format | None:
    return next((each for each in FORMATS if names.matching_suffix(name, each.suffixes)), None)
